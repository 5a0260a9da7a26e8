"""How many faults that are planted in passing histories the checks find, and how many false alarms they raise.

.venv/bin/python -m benchmarks.planting FOLDER... [--seed 1] [--each 3]

The folders hold histories of correct consumers, as `benchmarks.detection --keep FOLDER --runs 0` leaves them.
"""

import argparse
import sys
from collections import Counter
from pathlib import Path
from random import Random

from conformance.checks import properties
from conformance.checks.case import Case
from conformance.checks.judge import judge
from conformance.history.file import HISTORY_FILE
from tests.support.planting import PLANTERS, planted

CHECKS = {
    "bounded-duplicates": properties.bounded_duplicates,
    "no-loss": properties.no_loss,
    "key-order": properties.key_order,
}
TARGETS = {"bounded-duplicates": 0.99, "no-loss": 1.0, "key-order": 1.0}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--each", type=int, default=3, help="faults of each kind in each history")
    options = parser.parse_args()
    random, tried, found, verdicts = Random(options.seed), Counter(), Counter(), Counter()
    for file in sorted(file for folder in options.folders for file in folder.rglob(HISTORY_FILE)):
        # Calibration is no scenario, and its history is never judged.
        if file.parent.name.startswith("calibration"):
            continue
        case = Case.load(file)
        verdicts[verdict := judge(case, {}).verdict] += 1
        for name in PLANTERS if verdict == "pass" else ():
            for spoilt in planted(case, name, random, options.each):
                tried[name] += 1
                found[name] += (hit := any(each.property == name for each in CHECKS[name](spoilt)))
                if not hit:
                    print(f"missed: {name} in {file}", file=sys.stderr)
    print(f"Unchanged histories: {', '.join(f'{count:,} {verdict}' for verdict, count in verdicts.items())}.")
    for name, count in tried.items():
        print(f"{name}: found {found[name]:,} of {count:,} ({found[name] / count:.2%}).")
    return bool(verdicts["fail"]) or any(found[name] < TARGETS[name] * tried[name] for name in TARGETS)


if __name__ == "__main__":
    sys.exit(main())

"""How many faults that are planted in passing histories the checks find, and how many false alarms they raise.

.venv/bin/python -m benchmarks.planting FOLDER... [--seed 1] [--each 3]

The folders hold histories of correct consumers, as `benchmarks.detection --keep FOLDER --runs 0` leaves them.
"""

import argparse
import sys
from collections import Counter
from functools import partial
from pathlib import Path
from random import Random

from conformance.checks import properties
from conformance.checks.case import Case
from conformance.checks.judge import judge
from conformance.history.file import HISTORY_FILE
from tests.support import planting

# The planter, the check that has to find its fault, and the target. A single write more is not always a fault.
KINDS = {
    "one write too many": (planting.repeats, properties.bounded_duplicates, 0.99),
    "one write more": (partial(planting.repeats, single=True), properties.bounded_duplicates, 0),
    "loss": (planting.losses, properties.no_loss, 1),
    "reordering": (planting.reorderings, properties.key_order, 1),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--each", type=int, default=2, help="faults of each kind in each history")
    options = parser.parse_args()
    random, tried, found, verdicts = Random(options.seed), Counter(), Counter(), Counter()
    for file in sorted(file for folder in options.folders for file in folder.rglob(HISTORY_FILE)):
        # Calibration is no scenario, and its history is never judged.
        if file.parent.name.startswith("calibration"):
            continue
        case = Case.load(file)
        verdicts[verdict := judge(case, {}).verdict] += 1
        for kind, (planter, check, _) in KINDS.items() if verdict == "pass" else ():
            for spoilt in planting.planted(case, planter, random, options.each):
                tried[kind] += 1
                found[kind] += (hit := any(each.property for each in check(spoilt)))
                if not hit:
                    print(f"missed: {kind} in {file}", file=sys.stderr)
    print(f"Unchanged histories: {', '.join(f'{count:,} {verdict}' for verdict, count in verdicts.items())}.")
    for kind, count in tried.items():
        print(f"{kind}: found {found[kind]:,} of {count:,} ({found[kind] / count:.2%}).")
    return bool(verdicts["fail"]) or any(found[kind] < KINDS[kind][2] * tried[kind] for kind in KINDS)


if __name__ == "__main__":
    sys.exit(main())

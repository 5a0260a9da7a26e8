"""The detection matrix: how often each defect is caught as meant, and whether a correct consumer is flagged.

.venv/bin/python -m benchmarks.detection [--runs 5] [--only TEXT] [--jobs 6] [--busy]
"""

import argparse
import os
import shutil
import sys
import tempfile
import traceback
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

from conformance.checks.results import Judgement
from tests.support.busy import spinning
from tests.support.catalogue import DEFECTS, IMPATIENT, LEGAL
from tests.support.harness import TRANSPORTS, Brokers, Trial, broken


class Cell(NamedTuple):
    """Without an expected property, the consumer is correct and must not be flagged."""

    variant: str
    scenarios: tuple[str, ...]
    expected: str | None
    settings: tuple[str, ...]
    transport: str

    @property
    def row(self):
        scenarios = self.scenarios[0] if len(self.scenarios) == 1 else f"{len(self.scenarios)} scenarios"
        settings = " ".join(setting for setting in self.settings if not setting.startswith("timing."))
        columns = [f"`{self.variant or 'reference'}`", settings.replace("claims.", ""), scenarios]
        return " | ".join([*columns, self.expected or "not flagged"])


def cells():
    for d in DEFECTS:
        yield from (
            Cell(d.variant, (d.scenario,), d.property, IMPATIENT + d.settings, t) for t in d.transports
        )
    for legal in LEGAL:
        yield from (Cell(legal.variant, legal.scenarios, None, legal.settings, t) for t in legal.transports)


def measure(cell, broker, runs, keep):
    """Returns how many verdicts were right, of how many. The histories of wrong ones are kept, or all in `keep`."""
    right = total = 0
    folder = Path(tempfile.mkdtemp(prefix=f"detection-{cell.transport}-{cell.variant}-", dir=keep))
    trial = Trial(
        Brokers({cell.transport: broker}), cell.transport, f"reference:{cell.variant}", folder, cell.settings
    )
    for seed in range(runs):
        for scenario in cell.scenarios:
            try:
                with closing(trial.reseeded(seed)) as reseeded:
                    judgement, text = reseeded.play(scenario)
            except Exception:
                judgement, text = Judgement(verdict="inconclusive"), traceback.format_exc()
            if judgement.verdict == "skipped" and not cell.expected:
                continue
            total += 1
            if cell.expected in broken(judgement) if cell.expected else judgement.verdict == "pass":
                right += 1
            else:
                print(f"WRONG {cell.transport} {cell.variant} {scenario}: {text}\n", file=sys.stderr)
    trial.close()
    print(f"{right}/{total} {cell.transport} {cell.row}", file=sys.stderr)
    if right == total and not keep:
        shutil.rmtree(folder)
    return right, total


def print_table(counts):
    def tally(among):
        return sum(counts[c][0] for c in among), sum(counts[c][1] for c in among)

    print(f"| consumer | config | scenario | verdict | {' | '.join(TRANSPORTS)} |")
    print("|---" * (4 + len(TRANSPORTS)) + "|")
    for row in dict.fromkeys(c.row for c in counts):
        # Two entries of the catalogue can read alike.
        columns = ([c for c in counts if (c.row, c.transport) == (row, t)] for t in TRANSPORTS)
        print(f"| {row} | {' | '.join('{}/{}'.format(*tally(each)) if each else '' for each in columns)} |")
    for title, defective in (("Defects caught", True), ("Correct consumers passed", False)):
        print(
            "\n{}: {:,} of {:,}.".format(title, *tally([c for c in counts if bool(c.expected) == defective]))
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5, help="of each defect")
    parser.add_argument("--legal-runs", type=int, default=1, help="of each correct consumer's scenarios")
    parser.add_argument("--only", action="append", help="cells whose 'transport row' has this text")
    parser.add_argument("--jobs", type=int, default=6)
    parser.add_argument("--busy", action="store_true", help="keep a process spinning for each core")
    parser.add_argument("--keep", help="a folder in which all histories stay")
    options = parser.parse_args()
    chosen = [c for c in cells() if any(text in f"{c.transport} {c.row}" for text in options.only or [""])]
    chosen = [c for c in chosen if (options.runs if c.expected else options.legal_runs)]
    with (
        spinning(os.cpu_count() * options.busy),
        closing(Brokers()) as brokers,
        ProcessPoolExecutor(options.jobs, get_context("spawn")) as pool,
    ):
        futures = {
            c: pool.submit(
                measure,
                c,
                brokers[c.transport],
                options.runs if c.expected else options.legal_runs,
                options.keep,
            )
            for c in sorted(chosen, key=lambda c: -len(c.scenarios) - 9 * ("broker_" in c.scenarios[0]))
        }
        counts = {c: futures[c].result() for c in chosen}
    print_table(counts)
    return any(right < total for right, total in counts.values())


if __name__ == "__main__":
    sys.exit(main())

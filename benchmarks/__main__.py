"""python -m benchmarks SUITE... [--only TEXT] [--ours-only] [--quick] [--calibrate]"""

import argparse
import importlib
import sys
import time

from benchmarks import calibrate, run, tables
from benchmarks.cases import Measure, Race
from benchmarks.data import Unavailable


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m benchmarks", description="Time spreg and its peers."
    )
    parser.add_argument("suites", nargs="+", choices=[*tables.SUITES, "all"])
    parser.add_argument("--only", default="", metavar="TEXT", help="cases whose name holds TEXT")
    parser.add_argument("--quick", action="store_true", help="small cases only")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument(
        "--ours-only", action="store_true", help="time spreg beside the stored peers; save nothing"
    )
    mode.add_argument("--calibrate", action="store_true", help="find the peers' settings anew")
    return parser.parse_args()


def row_of(case: Race | Measure, stored: tables.Row, ours_only: bool) -> tables.Row:
    if isinstance(case, Measure):
        return run.measure(case)
    row = run.race(case, ours_only)
    if ours_only:
        row |= {column: stored.get(column, {}) for column in ("peers", "defaults")}
    return row


def run_suite(suite: str, options: argparse.Namespace) -> None:
    cases = importlib.import_module(f"benchmarks.suites.{suite}").CASES
    stored, rows = {row["name"]: row for row in tables.load(suite)}, []
    for case in cases:
        if options.only not in case.name or (options.quick and not case.quick):
            continue
        start = time.perf_counter()
        try:
            if not options.calibrate:
                rows.append(row_of(case, stored.get(case.name, {}), options.ours_only))
            elif isinstance(case, Race):
                calibrate.settings(case, redo=True)
        except Unavailable as reason:
            print(f"{case.name}: skipped, {reason}", file=sys.stderr)
            continue
        print(f"{case.name}: done in {time.perf_counter() - start:.0f} s", file=sys.stderr)
        if not (options.ours_only or options.calibrate):
            # Saved case by case, beside the cases not run now, so that stopping loses nothing.
            stored[case.name] = rows[-1]
            tables.save(suite, [stored[each.name] for each in cases if each.name in stored])
    if rows:
        print(f"\n## {suite}\n\n{tables.markdown(rows)}", flush=True)


if __name__ == "__main__":
    options = parse()
    for suite in tables.SUITES if "all" in options.suites else options.suites:
        run_suite(suite, options)

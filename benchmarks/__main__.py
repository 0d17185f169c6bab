"""Measure the benchmarks and print them as Markdown tables.

Exit status: 0 done, 1 a target was missed or answers differ, 2 a program did not build or run.
"""

import argparse
import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from benchmarks.judge import Row, judge
from benchmarks.measure import Measurement, measure_groups
from benchmarks.programs import BenchmarkError, Counted, Eidola, Program, UnavailableError
from benchmarks.projection import COLUMNS
from benchmarks.rows import all_rows


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="ROW", help="a name, or a pattern like 'star*'")
    parser.add_argument("--list", action="store_true", help="name the rows, and run nothing")
    parser.add_argument("--small", action="store_true", help="a quick trial, without the targets")
    parser.add_argument("--runs", type=int, default=3, help="of each program (default: 3)")
    options = parser.parse_args()
    if options.runs < 1:
        parser.error("--runs must be at least 1")

    rows = all_rows(full_size=not options.small)
    patterns = options.names or ["*"]
    for pattern in patterns:
        if not any(fnmatchcase(row.name, pattern) for row in rows):
            parser.error(f"no row matches {pattern!r}: see --list")
    rows = [row for row in rows if any(fnmatchcase(row.name, pattern) for pattern in patterns)]
    if options.list:
        _print_table(("Row", "Figure", "Target"), ((r.name, r.meaning, _target(r)) for r in rows))
        return 0

    try:
        with tempfile.TemporaryDirectory(prefix="eidola-benchmarks-") as scratch:
            commands, skipped = _prepare(rows, Path(scratch))
            groups = measure_groups(list(commands.values()), options.runs)
    except BenchmarkError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    # Rows may share a measurement, which is printed once.
    measured = {id(own): (p, own) for group in groups for p, own in group.items()}.values()
    _print_programs((p, own) for p, own in measured if not isinstance(p, Counted))
    print()
    times_s = {program.label: own.wall_s for program, own in measured}
    if counted := [
        (p.label, *own.counts.cells(times_s[replace(p.run, ranks=1).label]))
        for p, own in measured
        if isinstance(p, Counted)
    ]:
        _print_table(("Program", *COLUMNS), counted)
        print()
    by_row = dict(zip(commands, groups, strict=True))
    return int(_print_rows(rows, by_row, skipped, full_size=not options.small))


def _prepare(
    rows: Sequence[Row], scratch: Path
) -> tuple[dict[str, dict[Program, list[str]]], dict[str, str]]:
    """Return each row's commands, and why each skipped row is skipped."""
    commands, skipped = {}, {}
    for row in rows:
        try:
            commands[row.name] = {program: program.prepare(scratch) for program in row.programs}
        except UnavailableError as reason:
            skipped[row.name] = str(reason)
    return commands, skipped


def _print_programs(measured: Iterable[tuple[Program, Measurement]]) -> None:
    lines = []
    for program, own in measured:
        each = ", ".join(f"{run.wall_s:.2f}" for run in own.runs)
        told = ("", "")
        if isinstance(program, Eidola):
            told = (f"{own.own_wall_s:.3f}", f"{own.runs[0].answer['events']:,}")
        lines.append((program.label, f"{own.wall_s:.2f}", each, f"{own.peak_mib:.0f}", *told))
    _print_table(("Program", "Median (s)", "Runs (s)", "Peak (MiB)", "wall_s", "Events"), lines)


def _print_rows(
    rows: Sequence[Row],
    measured: Mapping[str, Mapping[Program, Measurement]],
    skipped: Mapping[str, str],
    *,
    full_size: bool,
) -> bool:
    """Return whether any row failed."""
    lines, failed = [], False
    for row in rows:
        if row.name in skipped:
            lines.append((row.name, "", _target(row), f"skipped: {skipped[row.name]}"))
            continue
        own = [measured[row.name][program] for program in row.programs]
        verdict = judge(row, own, full_size=full_size)
        failed |= verdict.failed
        figure = f"{row.figure(*own):.2f} {row.meaning}"
        lines.append((row.name, figure, _target(row), verdict.text))
    _print_table(("Row", "Figure", "Target", "Verdict"), lines)
    return failed


def _target(row: Row) -> str:
    return str(row.target or "none")


def _print_table(header: Sequence[str], lines: Iterable[Sequence[str]]) -> None:
    table = [header, *lines]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    table.insert(1, ["-" * width for width in widths])
    for line in table:
        print("|", " | ".join(map(str.ljust, line, widths)), "|")


if __name__ == "__main__":
    sys.exit(main())

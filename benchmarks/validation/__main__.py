"""Simulate published runs of nccl-tests on the presets, and rewrite docs/validation.md.

Exit status: 0 done, 1 a target was missed, 2 the data cannot be read.
"""

import argparse
import subprocess
import sys
from pathlib import Path

from benchmarks.validation.comparing import compare, misses
from benchmarks.validation.fitting import fit_presets
from benchmarks.validation.page import write_page
from benchmarks.validation.plots import write_plots
from benchmarks.validation.sweeps import read_sweeps

DOCS = Path(__file__).parents[2] / "docs"


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.validation", description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of sweeps.csv and points.csv")
    parser.add_argument("--fit", action="store_true", help="first fit the files in topologies/")
    parser.add_argument("-o", "--output", type=Path, default=DOCS, help="a folder; docs by default")
    options = parser.parse_args()
    try:
        sweeps = read_sweeps(options.data)
    except (OSError, KeyError, ValueError) as error:
        print(f"error: cannot read the sweeps in {options.data}: {error!r}", file=sys.stderr)
        return 2
    if options.fit:
        fit_presets(sweeps)
        again = [sys.executable, "-m", "benchmarks.validation", options.data, "-o", options.output]
        return subprocess.run(again, check=False).returncode  # this process keeps the old files

    comparisons = [comparison for sweep in sweeps for comparison in compare(sweep)]
    (options.output / "plots").mkdir(parents=True, exist_ok=True)
    write_plots(comparisons, options.output / "plots")
    write_page(comparisons, options.output / "validation.md")
    print(f"Wrote {options.output / 'validation.md'}")
    missed = misses(comparisons)
    for miss in missed:
        print(f"missed: {miss}")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())

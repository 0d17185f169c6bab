"""eidola run"""

import argparse
import json
import os
import sys
from pathlib import Path

from eidola_par.cli.printing import print_out
from eidola_par.cli.progress import ProgressBar
from eidola_par.errors import InputError
from eidola_par.team import Team

HELP = "Simulate a scenario and write the results to an HDF5 file."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("scenario", metavar="SCENARIO", type=Path, help="a YAML or JSON file")
    parser.add_argument(
        "-o", "--output", metavar="OUT.h5", help="by default <scenario name>.h5, in this folder"
    )
    parser.add_argument(
        "--set",
        metavar="KEY=VALUE",
        action="append",
        default=[],
        help="override a key of the scenario, such as machine.gpus=64; may be repeated",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object, not a summary")


def command(options: argparse.Namespace, team: Team) -> None:
    # Imported here, so that --help and a mistyped command need not wait for NumPy.
    from eidola_par.results.reader import open_results
    from eidola_par.runtime.run import execute
    from eidola_par.scenario.load import override_from_text

    def warn(warning: str) -> None:
        if team.rank == 0:
            print(f"warning: {warning}", file=sys.stderr, flush=True)

    def show() -> None:
        with open_results(output) as results:
            summary = results.summary()
            print_out(json.dumps(summary) if options.json else f"{results}\nWrote {output}")

    if options.output is not None and not os.path.basename(options.output):  # noqa: PTH119
        raise InputError(f"-o {options.output!r} names no file", fix="For example: -o results.h5")
    output = Path(options.output or f"{options.scenario.stem}.h5")
    overrides = [override_from_text(argument) for argument in options.set]
    with ProgressBar(sys.stderr if team.rank == 0 else None) as bar:
        execute(options.scenario, overrides, output, team, warn=warn, progress=bar.update)
    team.on_root(show)

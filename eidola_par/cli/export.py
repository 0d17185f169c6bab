"""eidola export"""

import argparse
import json
from pathlib import Path

from eidola_par.cli.printing import print_out
from eidola_par.team import Team

HELP = "Write what a run recorded in another format."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("results", metavar="OUT.h5", type=Path, help="the results of a run")
    parser.add_argument(
        "--profile",
        metavar="FILE.csv",
        type=Path,
        required=True,
        help="its writes, for eidolons to replay; the run needs record.profile: true",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def command(options: argparse.Namespace, team: Team) -> None:
    from eidola_par.results.profile_export import export_profile

    def export() -> None:
        count = export_profile(options.results, options.profile)
        told = f"Wrote {count:,} writes to {options.profile}"
        print_out(json.dumps({"writes": count}) if options.json else told)

    team.on_root(export)

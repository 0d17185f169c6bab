"""eidola plan"""

import argparse
import json
import sys
from pathlib import Path

from eidola_par.cli.overriding import add_set_flag
from eidola_par.cli.printing import print_out, print_warning
from eidola_par.cli.progress import StepProgress
from eidola_par.errors import InputError
from eidola_par.team import Team

HELP = "Rank the ways to split an llm workload over its machine."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("scenario", metavar="SCENARIO", type=Path, help="a YAML or JSON file")
    parser.add_argument(
        "--simulate",
        metavar="N",
        type=int,
        help="how many promising splits to simulate; by default from 8 of a small job to 2",
    )
    parser.add_argument(
        "--keep",
        choices=("tp", "pp", "dp", "ep", "interleave", "micro"),
        action="append",
        default=[],
        help="leave this as the scenario has it; may be repeated",
    )
    add_set_flag(
        parser, "override a key of the scenario, such as machine.nodes=64; may be repeated"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object, not a table")


def command(options: argparse.Namespace, team: Team) -> None:
    # Imported here, so that --help and a mistyped command need not wait for NumPy.
    from eidola_par.runtime.run import load_together
    from eidola_par.scenario.load import override_from_text
    from eidola_par.studies.plan import table as plan_table
    from eidola_par.studies.plan.ranking import Plan

    if (options.simulate or 0) < 0:
        raise InputError(f"{options.simulate} is below the least, 0", file="--simulate")
    overrides = [override_from_text(argument) for argument in options.set]
    scenario = load_together(options.scenario, overrides, team)
    plan = Plan(scenario, team, options.keep)
    with StepProgress(sys.stderr if team.rank == 0 else None) as progress:
        plan.simulate(options.simulate, progress.update)

    def show() -> None:
        for warning in plan.warnings:
            print_warning(warning)
        print_out(
            json.dumps(plan_table.as_data(plan)) if options.json else plan_table.as_text(plan)
        )

    team.on_root(show)

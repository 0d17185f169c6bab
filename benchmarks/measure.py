"""Timing whole processes."""

import json
import os
import shlex
import statistics
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.programs import BenchmarkError, Program
from benchmarks.projection import Counts

LONG_S = 30

_RSS_UNIT_BYTES = 1 if sys.platform == "darwin" else 1024
_OVERSUBSCRIBING = {  # Open MPI otherwise refuses more ranks than cores
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
}


@dataclass(frozen=True, slots=True)
class Run:
    wall_s: float
    peak_bytes: int  # of the largest process, by the operating system's count
    answer: dict[str, Any]


@dataclass(frozen=True, slots=True)
class Measurement:
    runs: Sequence[Run]

    @property
    def wall_s(self) -> float:
        return statistics.median(run.wall_s for run in self.runs)

    @property
    def own_wall_s(self) -> float:
        """By eidola's own clock, which leaves out starting Python and MPI."""
        return statistics.median(float(run.answer["wall_s"]) for run in self.runs)

    def event_s(self, start_up_s: float = 0) -> float:
        return (self.wall_s - start_up_s) / int(self.runs[0].answer["events"])

    @property
    def counts(self) -> Counts:
        return Counts(**self.runs[0].answer["counts"])

    @property
    def peak_mib(self) -> float:
        return max(run.peak_bytes for run in self.runs) / 2**20


def measure_groups(
    groups: Sequence[Mapping[Program, list[str]]], rounds: int
) -> list[dict[Program, Measurement]]:
    """Measure each group's programs side by side, since a machine's speed drifts within minutes.

    A group that lies within an earlier one takes its runs. So does any program that runs long.
    """
    measured: list[dict[Program, Measurement]] = []
    long: dict[Program, Measurement] = {}
    for commands in groups:
        found = next((each for each in measured if commands.keys() <= each.keys()), None)
        if found is None:
            found = _in_turn({p: c for p, c in commands.items() if p not in long}, rounds)
            long |= {program: own for program, own in found.items() if own.wall_s > LONG_S}
            found |= {program: long[program] for program in commands if program in long}
        measured.append(found)
    return measured


def _in_turn(commands: Mapping[Program, list[str]], rounds: int) -> dict[Program, Measurement]:
    """So that a change in the machine's load falls on all of them."""
    runs: dict[Program, list[Run]] = {program: [] for program in commands}
    for index in range(rounds):
        for program, command in commands.items():
            if index < (program.max_runs or rounds):
                print(f"round {index + 1} of {rounds}: {program.label}", file=sys.stderr)
                runs[program].append(_run(command))
    return {program: Measurement(own) for program, own in runs.items()}


def _run(command: list[str]) -> Run:
    env = _OVERSUBSCRIBING | dict(os.environ)
    env.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    if "-o" in command:  # or this run would pay for freeing the last one's file
        Path(command[command.index("-o") + 1]).unlink(missing_ok=True)
    began = time.perf_counter()
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, env=env
    ) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)  # Popen.wait would discard the usage
        wall_s = time.perf_counter() - began
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise BenchmarkError(f"{shlex.join(command)} exited with status {process.returncode}")
    return Run(wall_s, usage.ru_maxrss * _RSS_UNIT_BYTES, json.loads(output))

"""When a run writes checkpoints, and how one goes on from a checkpoint."""

import os
import shlex
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from math import inf
from pathlib import Path
from typing import Any

from eidola_par._core.constants import NEVER
from eidola_par.errors import InputError, StoppedError
from eidola_par.mpi.comm import MpiComm
from eidola_par.programs.users_imports import first_change, gather_reads
from eidola_par.programs.users_programs import hash_of_calls, recording
from eidola_par.results.destination import Destination
from eidola_par.results.layout import CHECKPOINT_FORMAT
from eidola_par.runtime.checkpoint import snapshots
from eidola_par.runtime.checkpoint.file import CheckpointReader, CheckpointWriter
from eidola_par.runtime.driver import Progress
from eidola_par.runtime.execution import Execution
from eidola_par.scenario.contents import content_of, files_in
from eidola_par.scenario.load import Scenario, load_scenario
from eidola_par.version import VERSION

_OUTPUTS = (".h5", ".ckpt", ".html", ".out", ".err", ".log")  # may appear in a trace's folder
_LOOK_S = 1.0  # between pauses in which idle ranks, which take no part in rounds, can ask to stop


@dataclass(frozen=True, slots=True, kw_only=True)
class Saving:
    path: Path
    name: str  # of the results, by default
    output: Path | None = None  # if the user named the results
    stop_at_ps: int = NEVER
    every_s: float = inf
    is_asked_to_stop: Callable[[], bool] = bool  # on any rank

    def check(self, inputs: Sequence[Path], output: Path | None) -> None:
        """Find out before the run whether a checkpoint could be written."""
        if output and os.path.realpath(output) == os.path.realpath(self.path):
            raise InputError("is named for both the results and the checkpoint", file=self.path)
        Destination(self.path, CHECKPOINT_FORMAT).check(inputs)

    def output_from_folder(self) -> str | None:
        if self.output is None:
            return None
        output = self.output.parent.resolve() / self.output.name
        return os.path.relpath(output, self.path.parent.resolve())


@dataclass(frozen=True, slots=True)
class Checkpoint:
    path: Path
    header: dict[str, Any]
    reader: CheckpointReader | None  # on rank 0
    allowed: Sequence[Path] | None  # Python files, and scenarios that name some; None for any

    @property
    def is_usable(self) -> bool:
        return bool(self.header["is_usable"])

    @property
    def time_ps(self) -> int:
        """From which the run goes on."""
        return int(self.header["time_ps"]) if self.is_usable else 0

    @property
    def name(self) -> str:
        return Path(self.header["name"]).name

    def output(self) -> Path | None:
        """The results that the stopped run's user named. Unseen, they may not lie just anywhere."""
        stem = self.path.stem
        is_named = self.path.name.endswith(".h5.ckpt") and stem != f"{self.name}.h5"
        if not (named := self.header.get("output", is_named and stem)):
            return None
        folder = self.path.parent.resolve()
        output = Path(os.path.normpath(folder / named))
        shown = os.path.relpath(output)
        if not {folder, Path.cwd()} & set(output.parents):
            raise InputError(
                f"its run was to write {shown!r}, outside its own folder and the current one",
                file=self.path,
                fix=f"Name the results file, as in: -o {shlex.quote(shown)}",
            )
        return Path(shown)

    def check_allowed(self, python_files: Sequence[Path]) -> None:
        """A checkpoint cannot be read by eye, so it runs no file that its user has not named."""
        if self.allowed is None:
            return
        named: set[Path] = set()
        for path in self.allowed:
            named.add(real := Path(os.path.realpath(path)))
            if real not in python_files and path.suffix != ".py":
                named.update(load_scenario(path).python_files())
        if others := [repr(str(file)) for file in python_files if file not in named]:
            command = shlex.join(resume_command(self.path, python_files))
            raise InputError(
                f"would run the Python code in {' and '.join(others)}, with your rights",
                file=self.path,
                fix=f"If you trust that code, allow it: {command}",
            )

    def warnings(self) -> list[str]:
        """The first run's. The resolved scenario has every default, and would earn more."""
        rerun = (
            f"{self.path} was written by another version of eidola-par "
            f"({self.header['eidola_version']}), whose state differs; "
            "its scenario is run from the start"
        )
        return [*self.header["warnings"], *[rerun] * (not self.is_usable)]


def resume_command(path: Path, python_files: Iterable[os.PathLike[str]]) -> list[str]:
    allowing = (word for file in python_files for word in ("--allow", os.fspath(file)))
    return ["eidola", "resume", str(path), *allowing]


@contextmanager
def open_checkpoint(
    path: Path, mpi: MpiComm, allowed: Sequence[Path] | None = ()
) -> Iterator[Checkpoint]:
    reader = mpi.on_root(lambda: CheckpointReader(path))

    def header() -> dict[str, Any]:
        assert reader is not None
        return reader.header | {"is_usable": reader.header["state"] == snapshots.state_version()}

    try:
        yield Checkpoint(path, mpi.from_root(header), reader, allowed)
    finally:
        if reader:
            reader.close()


class Checkpointer:
    """Runs a scenario's main execution. All ranks make one together, before the set-up."""

    def __init__(
        self, scenario: Scenario, mpi: MpiComm, saving: Saving | None, origin: Checkpoint | None
    ) -> None:
        self._scenario, self._mpi, self._saving, self._origin = scenario, mpi, saving, origin
        self._due_at = time.monotonic() + (saving.every_s if saving else inf)
        self._state = mpi.from_root(snapshots.state_version)  # now: the code may be updated later
        self._python_files = scenario.python_files()
        self._inputs = mpi.from_root(self._hash_inputs)
        self._programs = ""
        if origin:
            mpi.on_root(lambda: origin.check_allowed(self._python_files))
            mpi.on_root(lambda: self._refuse_change(origin))

    @contextmanager
    def lowering(self) -> Iterator[None]:
        """Around the set-up. A saved state fits only the programs that it was saved from."""
        calls: set[bytes] = set()
        with recording(calls):
            yield
        self._programs, origin = hash_of_calls(calls, self._mpi), self._origin
        if origin and origin.is_usable and origin.header["programs"] != self._programs:
            raise InputError(
                f"the code in {' or '.join(map(str, self._python_files))} now does something "
                "other than when the checkpoint was written",
                file=origin.path,
                fix="Put back what it depends on, such as an environment variable or a file that "
                "compiled code reads, or run the scenario from the start.",
            )

    def run(self, execution: Execution, progress: Progress, warnings: Sequence[str]) -> None:
        """Raises StoppedError once it has written the checkpoint from which to go on."""
        mpi, saving, origin = self._mpi, self._saving, self._origin
        if origin and origin.is_usable:
            snapshots.restore(execution, mpi, origin.reader, origin.path)
        if saving is None:
            execution.run(progress)
            return

        saved_ps = origin.time_ps if origin else 0
        has_idle = len(execution.network.arrays.components) == 0
        look_s = _LOOK_S if mpi.combine(has_idle, max) else inf

        def is_due(time_ps: int) -> bool:
            return time_ps > saved_ps and time.monotonic() >= self._due_at

        def wants_pause(time_ps: int, done: float) -> bool:
            progress(time_ps, done)
            return saving.is_asked_to_stop() or is_due(time_ps) or time.monotonic() >= looks_at

        while True:
            looks_at = time.monotonic() + look_s
            execution.run(wants_pause, saving.stop_at_ps)
            next_ps = mpi.combine(execution.engine.next_ps, min)
            if next_ps == NEVER and execution.time_ps <= saving.stop_at_ps:
                return
            has_ended = next_ps >= saving.stop_at_ps
            if not mpi.combine(has_ended or saving.is_asked_to_stop() or is_due(next_ps), max):
                continue
            saved_ps = max(min(next_ps, saving.stop_at_ps), saved_ps)
            self._save(execution, saving, saved_ps, warnings)
            if mpi.combine(saving.is_asked_to_stop(), max) or has_ended:
                raise StoppedError(saved_ps, self._python_files)
            self._due_at = time.monotonic() + saving.every_s

    def _refuse_change(self, origin: Checkpoint) -> None:
        was, reads = origin.header["inputs"], origin.header.get("python_reads")
        changed = next((name for name in was if self._inputs.get(name) != was[name]), "")
        if changed := changed or (reads and first_change(self._python_files, reads)):
            raise InputError(
                f"{changed} has changed or gone since the checkpoint was written",
                file=origin.path,
                fix="Put the file back as it was, or run the scenario from the start.",
            )
        added = [name for name in self._inputs if name not in was and not name.endswith(_OUTPUTS)]
        if added and origin.is_usable:
            raise InputError(
                f"{added[0]} has been added to the inputs since the checkpoint was written",
                file=origin.path,
                fix="Move the file elsewhere, or run the scenario from the start.",
            )

    def _hash_inputs(self) -> dict[str, str]:
        """A machine file is in the resolved scenario already, and a folder may hold checkpoints."""
        named = set(self._scenario.input_files()) - {self._scenario.machine_file}
        files = {file.resolve() for path in named for file in files_in(path)}
        files -= {each.path.resolve() for each in (self._saving, self._origin) if each}
        return {str(file): content_of(file) for file in sorted(files) if file.suffix != ".partial"}

    def _save(
        self, execution: Execution, saving: Saving, time_ps: int, warnings: Sequence[str]
    ) -> None:
        mpi, destination = self._mpi, Destination(saving.path, CHECKPOINT_FORMAT)
        header = {
            "eidola_version": VERSION,
            "scenario": self._scenario.resolved,
            "name": saving.name,
            "output": saving.output_from_folder(),
            "inputs": self._inputs,
            "python_reads": gather_reads(self._python_files, mpi),
            "programs": self._programs,
            "warnings": list(warnings),
            "time_ps": time_ps,
            "state": self._state,
            "totals": snapshots.totals(execution, mpi),
        }
        try:
            writer = mpi.on_root(lambda: CheckpointWriter(destination, header))
            snapshots.save(execution, mpi, writer)
            mpi.on_root(lambda: writer.commit() if writer else None)
        finally:
            destination.discard()

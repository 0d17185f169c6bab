"""Runs the points of a grid that are not finished yet, on groups of ranks."""

import gc
import operator
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, cast

from eidola_par.errors import EidolaError, InputError
from eidola_par.mpi.comm import MpiComm
from eidola_par.mpi.meeting import meet
from eidola_par.programs.users_imports import opened_files
from eidola_par.results.sweep_points import DONE, FAILED, MISSING, SweepPoint, label_of
from eidola_par.runtime.run import execute
from eidola_par.scenario.load import load_scenario
from eidola_par.studies.sweeps.fingerprint import fingerprint
from eidola_par.studies.sweeps.grid import GridPoint, ParameterGrid
from eidola_par.studies.sweeps.point_store import PointStore
from eidola_par.studies.sweeps.work_queue import WorkQueue

if TYPE_CHECKING:
    from mpi4py import MPI

# Gets a function that tells how many points have ended, in fractions, and the number of all.
SweepProgress = Callable[[Callable[[], float], int], None]


class GridSweep:
    """The points of a grid that `share` picks. All ranks must create the sweep together."""

    def __init__(
        self, source: Path, grid: ParameterGrid, output: Path, mpi: MpiComm, share: slice
    ) -> None:
        self._source, self._grid, self._mpi = source, grid, mpi
        self.store = PointStore(output)
        inputs = {source}
        self._python_files: dict[str, list[Path]] = {}  # by fingerprint
        own = [self._checked(point, inputs) for point in grid.points[share][mpi.rank :: mpi.size]]
        checked = [point for part in mpi.allgather(own) for point in part]
        self.points = sorted(checked, key=lambda point: point.number)
        self.inputs = set().union(*mpi.allgather(inputs))
        self._python_files = mpi.combine(self._python_files, operator.or_)
        if len(self.points) == len(grid.points) and not any(point.run for point in self.points):
            raise InputError(self.points[0].error)  # a slip in the command, not a failed point

    def named_points(self) -> list[SweepPoint]:
        """On one rank: the points, with the names that the store has for their runs."""
        return self.store.for_present_code(self.points, self._python_files)

    def known_inputs(self) -> set[Path]:
        """On one rank: the inputs, with the files that the points' Python code has read so far."""
        self.named_points()
        return self.inputs | self.store.files_read

    def waiting_points(self, warn: Callable[[str], None]) -> list[SweepPoint]:
        """On one rank: return the points to run, once each, with those that were tried last."""
        named = self.named_points()
        points, earlier = self.store.look_up(named)
        was = {label_of(point): point.run for point in earlier if point.status == DONE}
        waiting = {point.run: point for point in points if point.run and point.status != DONE}
        causes = {
            run: "the scenario, a file that it names or the version of eidola has changed"
            for run, point in waiting.items()
            if was.get(label_of(point), run) != run
        }
        causes |= {point.run: point.error for point in named if point.run and point.error}
        for cause, count in Counter(causes.values()).items():
            warn(f"{count:,} of the points in {self.store.output} must run again: {cause}")
        if refused := [point for point in points if not point.run]:
            warn(
                f"{len(refused):,} of the points cannot run, the first with "
                f"{label_of(refused[0])}: {refused[0].error.splitlines()[0]}"
            )
        return sorted(
            waiting.values(),
            key=lambda point: point.status == FAILED or self.store.has_status_file(point.run),
        )

    def run(self, points: Sequence[SweepPoint], groups: int, progress: SweepProgress) -> None:
        """A point's failure is recorded. Only a failure to record is raised, on all ranks."""
        mpi = self._mpi
        number = mpi.rank * groups // mpi.size
        queue = WorkQueue(self.store, mpi, len(points), groups, number)
        all_points = len(self.points)

        def show(share_of_own: float = 0.0) -> None:
            before = all_points - len(points)
            progress(lambda: before + queue.count_ended() + share_of_own, all_points)

        stop = None
        with _split(mpi, number) as group, _older_objects_frozen():
            try:
                while (index := group.from_root(queue.take)) is not None:
                    show()
                    self._run_point(points[index], group, show)
                    group.on_root(partial(queue.ended, index))
            except EidolaError as error:
                stop = error
        meet(mpi.comm, meanwhile=show)
        mpi.on_root(queue.remove)
        self.inputs = mpi.combine(self.inputs, operator.or_)
        for failures in mpi.gather(self.store.failures):
            self.store.failures |= failures
        if stop := next(filter(None, mpi.allgather(stop)), None):
            raise InputError(str(stop), fix=self.store.recovery_advice())

    def merge(self) -> list[SweepPoint]:
        """On one rank: write the output, and return its points."""
        return self.store.merge(str(self._source), self._grid.axes, self.named_points())

    def _checked(self, point: GridPoint, inputs: set[Path]) -> SweepPoint:
        checked = SweepPoint(number=point.number, values=point.values, status=MISSING)
        try:
            scenario = load_scenario(self._source, point.overrides)
            inputs.update(scenario.input_files())
            run = fingerprint(scenario)
            if files := scenario.python_files():
                self._python_files[run] = files
            return replace(checked, run=run)
        except EidolaError as error:
            return replace(checked, status=FAILED, exit_status=error.exit_status, error=str(error))

    def _run_point(self, point: SweepPoint, group: MpiComm, show: Callable[[float], None]) -> None:
        wanted, store = self._grid.points[point.number], self.store

        def refuse_change() -> None:
            if self._checked(wanted, set()).run != point.run.partition("-")[0]:
                cause = "it, or a file that it names, changed during the sweep"
                raise InputError(cause, file=self._source, fix="Run the sweep again.")

        group.on_root(lambda: store.begin(point.run))
        _reset_peak_memory()
        try:
            group.on_root(refuse_change)
            execute(
                self._source,
                wanted.overrides,
                store.results_file(point.run),
                group,
                warn=lambda warning: None,  # the results hold them
                progress=lambda time_ps, done: show(done),
            )
        except EidolaError as caught:
            error = caught.with_traceback(None)
            group.on_root(lambda: store.fail(point.run, error))
        else:
            group.on_root(lambda: store.finish(point.run))
        self.inputs |= opened_files()


def count_groups(ranks: int, points: int, ranks_per_point: int | None) -> int:
    """By default there are as many groups as can be kept busy, since points are independent."""
    if ranks_per_point is None:
        return max(1, min(ranks, points))
    if ranks % ranks_per_point:
        raise InputError(
            f"--ranks-per-point {ranks_per_point} does not divide the number of ranks, {ranks}",
            fix=f"Launch a multiple of it, as in: mpiexec -n {ranks_per_point} eidola sweep ...",
        )
    return ranks // ranks_per_point


@contextmanager
def _split(mpi: MpiComm, group: int) -> Iterator[MpiComm]:
    comm = mpi.comm.Split(group, mpi.rank) if mpi.comm else None
    yield MpiComm(cast("MPI.Intracomm | None", comm))
    if comm:
        comm.Free()


@contextmanager
def _older_objects_frozen() -> Iterator[None]:
    """Keep the collection of one point's garbage from walking through all the modules."""
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()


def _reset_peak_memory() -> None:
    """Keep a point from reporting the peak memory of a larger one before it."""
    gc.collect()
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")

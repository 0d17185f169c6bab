"""Where a sweep's points are kept, so that a kill or a full disk loses none.

Each finished point is a results file of its own, named by its fingerprint, in the folder
``OUT.h5.points``. A merge writes a new ``OUT.h5`` from the old one and those files, and removes
them only when the new one is in place.
"""

import json
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py

from eidola_par.errors import EidolaError, InputError
from eidola_par.results.destination import Destination
from eidola_par.results.reader import open_results
from eidola_par.results.sweep_file import SweepFile
from eidola_par.results.sweep_points import DONE, FAILED, MISSING, SweepPoint
from eidola_par.results.sweep_writer import write_sweep

_NOT_RUN = "it has not run yet"
_CUT_SHORT = "it has not ended: it still runs, or was killed for time or memory"


class PointStore:
    def __init__(self, output: Path) -> None:
        self.output = output
        self.folder = output.with_name(f"{output.name}.points")

    def results_file(self, run: str) -> Path:
        return self.folder / f"{run}.h5"

    def look_up(self, points: Sequence[SweepPoint]) -> tuple[list[SweepPoint], list[SweepPoint]]:
        """Return these points as they stand now, and the points of the last merge."""
        with self._merged() as merged:
            loose = self._loose_summaries([point.run for point in points])
            return self._updated(points, merged, loose), merged.points if merged else []

    def begin(self, run: str) -> None:
        """Leave a note that outlives a kill, so that the next sweep tries other points first."""
        self._note(run, MISSING, 0, _CUT_SHORT)

    def finish(self, run: str) -> None:
        with suppress(OSError):  # the results outrank the note
            self._note_file(run).unlink()

    def fail(self, run: str, error: EidolaError) -> None:
        self._note(run, FAILED, error.exit_status, str(error))

    def has_note(self, run: str) -> bool:
        return self._note_file(run).exists()

    def warnings(self, points: Sequence[SweepPoint]) -> dict[str, list[SweepPoint]]:
        """Return each warning of these merged points, with the points that gave it."""
        found: dict[str, list[SweepPoint]] = {}
        with closing(SweepFile(self.output)) as merged:
            for point in points:
                if point.status == DONE:
                    for warning in merged.group(point.run)["warnings"].asstr()[()]:
                        found.setdefault(warning, []).append(point)
        return found

    def merge(
        self, source: str, axes: Sequence[Sequence[str]], points: Sequence[SweepPoint]
    ) -> list[SweepPoint]:
        """Write the output, and return the points as it has them."""
        destination, before = Destination(self.output), self._version()
        try:
            with self._merged() as merged:
                loose = self._loose_summaries([path.stem for path in self.folder.glob("*.h5")])
                points = self._updated(points, merged, loose)
                stream, runs = destination.open(), self._runs(merged, loose, destination)
                try:
                    write_sweep(stream, source, axes, points, runs)
                except (OSError, LookupError, ValueError, RuntimeError) as error:
                    destination.raise_failed_write()
                    cause = f"cannot be merged, as it or a point is damaged: {error}"
                    raise InputError(cause, file=self.output) from None
            if self._version() != before:
                raise InputError("another sweep wrote it during this merge", file=self.output)
            destination.commit()
        except InputError as error:
            raise InputError(str(error), fix=self.way_on()) from None
        finally:
            destination.discard()
        with suppress(OSError):  # what stays behind is in no later sweep's way
            self._tidy(points, list(loose))
        return points

    def way_on(self) -> str:
        """What to tell a user whose sweep could not write."""
        return f"No finished point is lost. Keep {self.folder}, and run the same command again."

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Make the folder, and report what goes wrong in it."""
        try:
            self.folder.mkdir(exist_ok=True)
            yield
        except OSError as error:
            raise InputError(f"cannot be written: {error.strerror}", file=self.folder) from None

    @contextmanager
    def _merged(self) -> Iterator[SweepFile | None]:
        with ExitStack() as stack:
            merged = None
            if self.output.exists() and self.output.stat().st_size:
                try:
                    merged = stack.enter_context(closing(SweepFile(self.output)))
                except InputError as error:
                    fix = "A sweep adds to its output. Choose another -o, or remove this file."
                    raise InputError(str(error), fix=fix) from None
            yield merged

    def _loose_summaries(self, runs: Sequence[str]) -> dict[str, dict[str, Any]]:
        summaries = {}
        for run in filter(None, runs):
            with suppress(InputError), open_results(self.results_file(run)) as results:
                summaries[run] = results.summary()
        return summaries

    def _updated(
        self, points: Sequence[SweepPoint], merged: SweepFile | None, loose: Mapping[str, Any]
    ) -> list[SweepPoint]:
        stored = set(merged.runs if merged else ())
        earlier = {point.run: point for point in (merged.points if merged else ())}

        def now(point: SweepPoint) -> SweepPoint:
            run = point.run
            if not run:
                return point
            if run in loose:
                return replace(point, status=DONE, summary=loose[run])
            if merged and run in stored:
                return replace(point, status=DONE, summary=merged.summary(run))
            with suppress(OSError, ValueError, TypeError):
                return replace(point, **json.loads(self._note_file(run).read_bytes()))
            if run in earlier:
                return replace(earlier[run], number=point.number, values=point.values)
            return replace(point, error=_NOT_RUN)

        return [now(point) for point in points]

    def _runs(
        self, merged: SweepFile | None, loose: Mapping[str, Any], destination: Destination
    ) -> Iterator[tuple[str, Any, Mapping[str, Any]]]:
        for run, summary in loose.items():
            with self.results_file(run).open("rb") as stream, h5py.File(stream, "r") as file:
                yield run, file["/"], summary
            destination.raise_failed_write()
        if merged:
            for run in merged.runs:
                if run not in loose:
                    yield run, merged.group(run), merged.summary(run)
                    destination.raise_failed_write()

    def _tidy(self, points: Sequence[SweepPoint], merged_runs: Sequence[str]) -> None:
        """Other sweeps may be running into the folder, so their drafts stay."""
        with suppress(OSError):  # some file systems cannot sync a folder
            parent = os.open(self.output.resolve().parent, os.O_RDONLY)
            try:
                os.fsync(parent)  # the rename must reach the disk before the removals do
            finally:
                os.close(parent)
        ended = {point.run for point in points if point.status != MISSING}
        finished = {point.run for point in points if point.status == DONE}.union(merged_runs)
        is_whole = all(point.status != MISSING for point in points)
        for path in self.folder.iterdir():
            run, _, kind = path.name.partition(".")
            if kind == "turns":
                if is_whole:
                    shutil.rmtree(path, ignore_errors=True)
            elif run in finished or (run in ended and kind == "json"):
                path.unlink(missing_ok=True)
        self.folder.rmdir()

    def _note(self, run: str, status: str, exit_status: int, error: str) -> None:
        note = {"status": status, "exit_status": exit_status, "error": error}
        with self.writing():  # a torn note only loses its message
            self._note_file(run).write_text(json.dumps(note))

    def _note_file(self, run: str) -> Path:
        return self.folder / f"{run}.json"

    def _version(self) -> tuple[int, int] | None:
        with suppress(OSError):
            status = self.output.stat()
            return status.st_ino, status.st_mtime_ns
        return None

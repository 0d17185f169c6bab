"""A whole run: read, check the output, simulate, write."""

import io
import operator
import os
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from eidola_par.errors import EidolaWarning, InputError
from eidola_par.limits import MAX_TOTAL
from eidola_par.mpi.comm import MpiComm
from eidola_par.programs.users_imports import forget_imports, gather_reads, opened_files
from eidola_par.results.destination import Destination
from eidola_par.results.layout import FORMAT
from eidola_par.results.outcome import Outcome
from eidola_par.results.writer import write_results
from eidola_par.runtime.driver import Progress
from eidola_par.runtime.launch import join_world
from eidola_par.runtime.setup.memory_limit import refuse_if_too_large
from eidola_par.runtime.setup.partition import Partition
from eidola_par.runtime.simulation import Simulation
from eidola_par.runtime.sparse_runs import SparseRunError
from eidola_par.scenario.load import (
    Override,
    Scenario,
    ScenarioSource,
    load_scenario,
    override_from_value,
)

if TYPE_CHECKING:
    from eidola_par.results.reader import Results
    from eidola_par.runtime.checkpoint.checkpointer import Checkpoint, Saving


def run(
    scenario: ScenarioSource,
    *,
    output: str | os.PathLike[str] | None = None,
    overrides: Mapping[str, object] | None = None,
) -> "Results":
    """Simulate a scenario, given as a path or as a mapping.

    `overrides` maps dotted keys to values, as ``--set`` does. Results stay in memory unless
    `output` names a file. Under ``mpiexec`` every rank makes this call, and every rank gets the
    results or the same error: `InputError` for bad input, `DeadlockError` for a stalled system.
    """
    from eidola_par.results.reader import Results, open_own

    mpi = join_world()
    changes = [override_from_value(key, value) for key, value in (overrides or {}).items()]
    path = None if output is None else Path(output)
    noted: list[str] = []
    opened: list[Results] = []

    def open_draft(draft: Path) -> None:
        assert path is not None
        opened.append(open_own(draft, path))

    with mpi.aborting_on_bugs():
        content = execute(scenario, changes, path, mpi, warn=noted.append, open_draft=open_draft)
        if path is None:
            stream = io.BytesIO(mpi.from_root(lambda: content))
            opened.append(Results(stream, "results", is_new=True))
    for warning in noted if mpi.rank == 0 else ():
        warnings.warn(warning, EidolaWarning, stacklevel=2)
    return opened[0]


def execute(
    source: ScenarioSource,
    overrides: Sequence[Override],
    output: Path | None,
    mpi: MpiComm,
    *,
    warn: Callable[[str], None],
    progress: Progress = lambda time_ps, done: None,
    saving: "Saving | None" = None,
    origin: "Checkpoint | None" = None,
    open_draft: Callable[[Path], object] | None = None,
) -> bytes:
    """Run a scenario into `output`. Without one, return the file's content on rank 0.

    `open_draft` is for a caller that reads the results, as in `write_results`.
    """
    began = time.perf_counter()
    forget_imports()
    scenario = load_together(source, overrides, mpi)
    reading_s = time.perf_counter() - began
    if mpi.rank == 0:  # the only one that needs HDF5, while the others import the workload's code
        import_module("eidola_par.results.hdf5_file")
    began = time.perf_counter() - reading_s  # `wall_s` leaves that import out, as start-up
    inputs = scenario.input_files() + ([] if isinstance(source, Mapping) else [Path(source)])
    destination, checkpointer = Destination(output, FORMAT), None
    mpi.on_root(lambda: destination.check([*inputs, origin.path] if origin else inputs))
    if saving:
        mpi.on_root(lambda: saving.check(inputs, output))
    if saving or origin:
        from eidola_par.runtime.checkpoint.checkpointer import Checkpointer

        scenario = replace(scenario, source=str(origin.path)) if origin else scenario
        checkpointer = Checkpointer(scenario, mpi, saving, origin)

    with checkpointer.lowering() if checkpointer else nullcontext():
        partition = Partition(scenario, mpi)
        simulation = Simulation(scenario, partition)
    if scenario.python_files():  # only now has that code run
        opened = list(mpi.combine(opened_files(), operator.or_))
        mpi.on_root(lambda: destination.check(opened))
        if saving:
            mpi.on_root(lambda: saving.check(opened, output))
    refuse_if_too_large(simulation.jobs, mpi, scenario.source, is_resumed=origin is not None)
    if origin:
        simulation.warnings = origin.warnings()
    early = len(simulation.warnings)
    for warning in simulation.warnings:
        warn(warning)
    outcome = None
    with suppress(SparseRunError):
        outcome = simulation.run(progress, checkpointer, may_start_again=checkpointer is None)
    if outcome is None:
        del simulation
        partition = Partition(scenario, mpi, partition.topology, 0 * partition.owners)
        simulation = Simulation(scenario, partition)
        outcome = simulation.run(progress)
    for warning in simulation.warnings[early:]:
        warn(warning)
    del simulation, partition  # writing needs memory too
    outcome = replace(outcome, python_reads=gather_reads(scenario.python_files(), mpi))
    _refuse_overflow(outcome, mpi, scenario.source)
    outcome = replace(outcome, resumed_at_ps=origin.time_ps if origin else None)
    return write_results(outcome, destination, mpi, began, open_draft)


def load_together(source: ScenarioSource, overrides: Sequence[Override], mpi: MpiComm) -> Scenario:
    def load_to_send() -> Scenario | None:
        scenario = load_scenario(source, overrides)
        return None if scenario.holds_function() else scenario

    return mpi.from_root(load_to_send) or mpi.together(lambda: load_scenario(source, overrides))


def _refuse_overflow(outcome: Outcome, mpi: MpiComm, source: str) -> None:
    """The core keeps each GPU's sent bytes from wrapping, and their sum bounds other counters."""
    columns = {
        "bytes of payload": outcome.tables["gpus"]["sent_bytes"],
        "packet hops": outcome.tables["links"]["packets"],
    }
    for name, column in columns.items():
        total = sum(mpi.allgather(sum(column.tolist())))
        if total > MAX_TOTAL:
            raise InputError(
                f"the run has {total:,} {name} in all, past the limit of {MAX_TOTAL:,}",
                file=source,
                fix="Simulate a part of the workload.",
            )

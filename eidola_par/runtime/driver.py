"""Drives the core to the end of a run, alone or in step with other ranks."""

from collections.abc import Callable
from dataclasses import asdict, dataclass

from eidola_par._core.arrays import NetworkArrays
from eidola_par._core.engine.engine import Engine
from eidola_par._core.flows.forecast import Forecast
from eidola_par.mpi.comm import MpiComm
from eidola_par.runtime.setup.exchange import choose_exchange

# Gets the simulated time in picoseconds and the share of the work that is done. A true answer
# pauses the run.
Progress = Callable[[int, float], object]


@dataclass(frozen=True, slots=True, kw_only=True)
class SyncCounters:
    rounds: int = 0
    chain_events: int = 0
    messages: int = 0
    null_messages: int = 0
    sent_bytes: int = 0
    blocked_s: float = 0.0
    working_s: float = 0.0

    def __add__(self, other: "SyncCounters") -> "SyncCounters":
        return SyncCounters(**{k: v + getattr(other, k) for k, v in asdict(self).items()})


def drive(
    engine: Engine,
    fabric: NetworkArrays,
    mpi: MpiComm,
    share_done: Callable[[], float],
    progress: Progress,
    until_ps: int,
    most_rounds: int,
    forecast: Forecast | None,
) -> SyncCounters:
    """`share_done` tells how far this rank has come. A RunError leaves no rank waiting."""

    def run_alone() -> SyncCounters:
        before = engine.events
        engine.run_alone(lambda time_ps: progress(time_ps, share_done()), until_ps)
        return SyncCounters(chain_events=engine.events - before)

    if mpi.comm is None:
        return run_alone()

    from eidola_par._core.parallel.flow_synchronizer import FlowSynchronizer  # these load MPI
    from eidola_par._core.parallel.synchronizer import Synchronizer

    # A communicator of their own keeps the ranks' batches apart from a caller's messages, and
    # leaves out the ranks that have no component.
    is_idle = len(fabric.components) == 0
    comm = mpi.comm.Split(is_idle, mpi.rank)
    try:
        if is_idle:
            return SyncCounters()
        if comm.size == 1:
            return run_alone()
        numbers = {rank: number for number, rank in enumerate(comm.allgather(mpi.rank))}
        neighbours = [(numbers[rank], lookahead) for rank, lookahead in fabric.neighbours]
        batches = choose_exchange(comm, [rank for rank, _ in neighbours])
        synchronizer = (
            FlowSynchronizer(engine, batches, neighbours, forecast)
            if forecast
            else Synchronizer(engine, batches, neighbours)
        )
        synchronizer.run(share_done, progress, until_ps, most_rounds)
    finally:
        comm.Free()
    return SyncCounters(
        rounds=synchronizer.rounds + synchronizer.recess_batches,
        chain_events=batches.chain_events,
        messages=batches.messages,
        null_messages=synchronizer.null_messages,
        sent_bytes=batches.sent_bytes,
        blocked_s=batches.calls.waiter.blocked_s,
        working_s=synchronizer.working_s,
    )

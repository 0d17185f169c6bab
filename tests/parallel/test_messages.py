"""MpiComm's collectives, on values below and above the size of a piece."""

import operator
import random
import time

import pytest
from harness import run_marked

from eidola_par.mpi import meeting, messages
from eidola_par.mpi.comm import MpiComm
from eidola_par.runtime.launch import join_world

PIECE_BYTES = 300


def narrow_team():
    """Its MPI refuses a call that carries more than a piece, as a real one does past 2 GiB."""
    world = join_world().comm

    def carried(value):
        if isinstance(value, list):
            return sum(map(carried, value))
        return len(value) if isinstance(value, bytes | memoryview) else 0

    class Narrow:
        rank, size = world.rank, world.size

        def __getattr__(self, name):
            def call(*arguments, **keys):
                result = getattr(world, name)(*arguments, **keys)
                assert max(map(carried, [*arguments, result])) <= PIECE_BYTES
                return result

            return call

    return MpiComm(Narrow())


@pytest.mark.mpi(min_size=2)
@pytest.mark.parametrize("seed", range(12))
def test_every_collective_sends_in_pieces(seed, monkeypatch):
    monkeypatch.setattr(messages, "PIECE_BYTES", PIECE_BYTES)
    mpi, luck = narrow_team(), random.Random(seed)
    rank, ranks = mpi.rank, range(mpi.size)
    sizes = [0, 40, 85, PIECE_BYTES - 18, 1000, 20_000]  # a pickle adds 18 B to long bytes
    table = [[luck.randbytes(luck.choice(sizes)) for _ in ranks] for _ in ranks]
    firsts = [row[0] for row in table]
    assert mpi.from_root(lambda: table[rank]) == table[0]
    assert mpi.scatter(None if rank else firsts) == firsts[rank]
    assert mpi.gather(firsts[rank]) == ([] if rank else firsts)
    assert mpi.allgather(firsts[rank]) == firsts
    assert mpi.exchange(table[rank]) == [row[rank] for row in table]
    assert mpi.combine(firsts[rank], operator.add) == b"".join(firsts)


@pytest.mark.mpi(min_size=2)
@pytest.mark.parametrize("children", [1, 2, 32])
def test_no_rank_leaves_a_meeting_before_the_last_has_come(children, monkeypatch):
    monkeypatch.setattr(meeting, "CHILDREN", children)
    world = join_world().comm
    for last in range(world.size):
        time.sleep(0.01 * (world.rank == last))
        came = time.monotonic()
        assert meeting.meet(world, world.rank == last)
        left = time.monotonic()
        assert left > max(world.allgather(came))
        assert not meeting.meet(world)


@pytest.mark.parametrize("ranks", [2, 5])
def test_under_mpiexec(ranks):
    run_marked(__file__, ranks=ranks)

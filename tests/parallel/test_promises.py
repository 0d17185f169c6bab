"""In a run of flows, ranks promise as far as their programs can foresee, and no further."""

import random

import numpy as np
import pytest
from harness import pattern, run_marked
from random_cases import simulate
from random_steps import random_machine, random_pipeline
from ranks_agree import assert_same
from task_runs import BYTE_PS, US, mesh, run_tasks

from eidola_par import DeadlockError, InputError
from eidola_par.machine.generators.table import build_topology
from eidola_par.runtime.launch import join_world
from eidola_par.scenario.load import load_scenario

pytestmark = pytest.mark.filterwarnings("ignore::eidola_par.EidolaWarning")


@pytest.fixture
def mpi():
    return join_world()


def in_blocks(rng, topology, ranks):
    """Runs of GPUs go to the ranks in order, or at random."""
    block = rng.choice([1, 2, 4, 4])
    ranks_of = [rng.randrange(ranks) for _ in range(topology.components)]
    if rng.random() < 0.7:
        ranks_of[: topology.gpus // block] = sorted(ranks_of[: topology.gpus // block])
    return np.repeat(ranks_of, block)[: topology.components]


@pytest.mark.mpi
@pytest.mark.parametrize("seed", range(8))
def test_random_pipelines_give_one_answer(mpi, seed):
    loaded = load_scenario(random_pipeline(1_000 * mpi.size + seed))
    owners = in_blocks(random.Random(seed), build_topology(loaded.machine), mpi.size)
    try:
        split = simulate(loaded, mpi, owners=owners if seed % 2 else None)
    except DeadlockError:
        with pytest.raises(DeadlockError):
            simulate(loaded)
    else:
        assert_same(split, lambda: simulate(loaded), mpi)


def random_tasks(seed, gpus):
    """Every GPU takes its part in one list of steps, so that none can wait for ever."""

    def write(writer, gpu):
        rng, last = random.Random(seed), []
        for tag in range(300):
            first, size = rng.randrange(gpus - 3), rng.choice([10**3, 10**6, 10**7])
            members = rng.sample(range(first, first + 4), rng.choice([2, 2, 2, 2, 3]))
            stream, times_ps = rng.choice([0, 0, 1]), rng.choices([0, US, 900 * US], k=3)
            if gpu not in members:
                continue
            for _ in range(5):
                last = [writer.kernel(times_ps[members.index(gpu)] // 5, 0.5, stream=0)]
            if len(members) == 3:
                group = writer.group(tuple(sorted(members)))
                writer.call("all_reduce", size, group, stream=2 * stream, after=last)
            elif gpu == members[0]:
                writer.send(size, members[1], tag=tag, stream=stream, after=last)
            else:
                writer.receive(size, members[0], tag=tag, stream=0)

    return write


@pytest.mark.mpi
@pytest.mark.parametrize("seed", range(4))
def test_random_tasks_give_one_answer(mpi, seed):
    rng = random.Random(1_000 * mpi.size + seed)
    machine, write = random_machine(rng, 16), random_tasks(rng.random(), 16)
    machine |= rng.choice([{}, {}, {"buffer": "1 MiB"}])
    loaded = load_scenario({"version": 1, "machine": machine, "workload": pattern("ring")})
    owners = in_blocks(rng, build_topology(loaded.machine), mpi.size)
    split = run_tasks(write, machine, mpi=mpi, owners=owners, reuse="always")
    assert_same(split, lambda: run_tasks(write, machine, reuse="always"), mpi)


def relay(gpus, laps, kernels, last_ps=0):
    """In each lap a GPU takes a message from the one before, computes, and sends one on."""

    def write(writer, gpu):
        for _ in range(laps):
            if gpu:
                writer.receive(10**6, gpu - 1, stream=0)
            for _ in range(kernels):
                writer.kernel((100 + gpu) * US, 0, stream=0)
            if gpu + 1 < gpus:
                writer.send(10**6, gpu + 1, stream=0)
        for _ in range(3 * (gpu == 1)):
            writer.kernel(last_ps, 0, stream=0)

    return write


@pytest.mark.mpi(min_size=2)
def test_a_ranks_exchanges_follow_its_own_sends_and_not_the_others_or_its_kernels(mpi):
    """A message takes one to join, one to land, and one to learn that it is not answered."""
    laps, owners = 400, np.arange(mpi.size)
    results = run_tasks(
        relay(mpi.size, laps, 50), mesh(mpi.size), mpi=mpi, owners=owners, reuse="always"
    )
    ranks = results.table("ranks")
    messages = laps * np.where((owners == 0) | (owners == mpi.size - 1), 1, 2)
    assert (ranks["rounds"] < 3 * messages + 400).all()


@pytest.mark.mpi(min_size=3)
def test_promises_do_not_creep_round_a_circle_of_long_sends(mpi):
    """Short sends make the epoch short, and the long ones then share ports for 60,000 epochs.

    Rounds alone would take one for each epoch with an event, and up to 260 to find the end.
    """

    def write(writer, gpu):
        for size_bytes, count in ((10**4, 100), (10**8, 1)):
            for tag in range(count):
                for step in (1, 2):
                    writer.send(size_bytes, (gpu + step) % mpi.size, tag=tag, stream=step)
                    writer.receive(size_bytes, (gpu - step) % mpi.size, tag=tag, stream=2 + step)

    star = mesh(mpi.size) | {"topology": "star"}
    results = run_tasks(write, star, mpi=mpi, reuse="always")
    assert results.time_ps > 2 * 10**8 * BYTE_PS
    assert results.table("ranks")["rounds"].max() < 100 * 8 + 260


@pytest.mark.mpi(min_size=2)
def test_all_learn_of_an_error_on_a_rank_that_others_wait_to_meet(mpi):
    write, owners = relay(mpi.size, 200, 50, last_ps=2**60), np.arange(mpi.size)
    with pytest.raises(InputError, match="limit"):
        run_tasks(write, mesh(mpi.size), mpi=mpi, owners=owners, reuse="always")


@pytest.mark.parametrize(
    ("ranks", "choice"), [(2, "-krandom"), (4, "-knot random"), (6, "--share=0.2")]
)
def test_under_mpiexec(ranks, choice):
    run_marked(__file__, choice, ranks=ranks)

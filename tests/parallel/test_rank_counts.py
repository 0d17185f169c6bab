"""One answer on any number of ranks. `test_under_mpiexec` launches the marked tests."""

import json
import random

import numpy as np
import pytest
from harness import eidola, pattern, profile, run_marked, scenario
from peer_kernels import PEER_SCENARIOS, REDUCING
from random_cases import random_case, run_case, run_programs, simulate
from random_fabrics import random_fabric
from ranks_agree import assert_same

import eidola_par
from eidola_par.machine.generators.table import build_topology
from eidola_par.programs.program import Program
from eidola_par.runtime.launch import join_world
from eidola_par.scenario.load import load_scenario


@pytest.fixture
def mpi():
    return join_world()


@pytest.fixture
def _relayed_if_odd(seed, monkeypatch):
    if seed % 2:
        monkeypatch.setattr("eidola_par.runtime.setup.exchange.LEAST_SAVING", 0)
        monkeypatch.setattr("eidola_par.runtime.setup.exchange.RADIX", 2 + seed % 3)
        monkeypatch.setattr(
            "eidola_par.runtime.setup.exchange.EVENTS_FOR_A_MESSAGE", 90 * (seed % 4 == 1)
        )


def shared_profile(mpi, folder, rows):
    return mpi.from_root(lambda: profile(folder, rows))


@pytest.mark.mpi
@pytest.mark.parametrize("seed", range(16))
@pytest.mark.usefixtures("_relayed_if_odd")
def test_random_machines_under_random_partitions(mpi, seed):
    case = random_case(1_000 * mpi.size + seed)
    rng = np.random.default_rng(case.seed)
    owners = rng.integers(mpi.size, size=len(case.ports))
    burst = int(rng.choice([1, 1_000, 2**20]))
    assert_same(run_case(case, burst, mpi, owners), lambda: run_case(case, burst), mpi)


@pytest.mark.mpi
@pytest.mark.parametrize("name", ["all_to_all", "ring", "incast", "permutation"])
@pytest.mark.parametrize("topology", ["star", "ring", "full-mesh", "leaf-spine"])
def test_patterns_under_the_partitioner(mpi, topology, name):
    rng = random.Random(f"{mpi.size} {topology} {name}")
    shape = {"gpus_per_leaf": rng.randint(1, 5), "spines": rng.randint(1, 3)}
    loaded = load_scenario(
        scenario(
            pattern(name, f"{rng.randint(1, 99_999)} B", steps=rng.randint(1, 3)),
            topology,
            gpus=rng.randint(2, 13),
            burst=rng.choice(["packet", "16 KiB", "auto"]),
            seed=rng.randrange(2**32),
            **(shape if topology == "leaf-spine" else {}),
        )
    )
    split = simulate(loaded, mpi)
    assert split.payload_bytes > 0
    assert_same(split, lambda: simulate(loaded), mpi)


@pytest.mark.mpi
@pytest.mark.parametrize("detailed", ["all", [0], [1, 4]])
@pytest.mark.parametrize(
    "shape",
    [
        {"kind": "gemv_allreduce", "m": 600, "k": 512},
        {"kind": "gemm_alltoall", "m": 500, "n": 200, "k": 64, "tile": 64},
        {"kind": "embedding_alltoall", "batch": 60, "tables": 9, "dim": 64},
        {"kind": "kernel", "kernel": lambda wg, gpu, n: wg.put(gpu ^ 1, 5_000 * wg.index)},
    ],
)
def test_kernels_with_jitter(mpi, shape, detailed):
    rng = random.Random(f"{mpi.size} {shape['kind']} {detailed}")
    keys = {"workgroups": 6, "wait": rng.choice(["spin", "backoff", "monitor"])}
    source = scenario(
        shape | keys | {"detailed": detailed},
        rng.choice(["star", "ring", "full-mesh"]),
        gpus=6,
        seed=rng.randrange(2**32),
        jitter={"launch": "2 us", "compute": "30%"},
    )
    source["simulation"]["polls"] = rng.choice(["counted", "explicit"])
    source["record"] = {"profile": True, "timeline": True}
    assert_same(eidola_par.run(source), lambda: simulate(load_scenario(source)), mpi)


@pytest.mark.mpi
@pytest.mark.parametrize("source", [*PEER_SCENARIOS.values(), REDUCING])
def test_kernels_that_reach_into_other_gpus(mpi, source):
    loaded = load_scenario(source | {"record": {"profile": True, "timeline": True}})
    components = build_topology(loaded.machine).components
    owners = np.random.default_rng(mpi.size).integers(mpi.size, size=components)
    assert_same(simulate(loaded, mpi=mpi, owners=owners), lambda: simulate(loaded), mpi)


@pytest.mark.mpi
@pytest.mark.parametrize("seed", range(16))
@pytest.mark.usefixtures("_relayed_if_odd")
def test_buffers_routing_and_faults_under_random_partitions(mpi, seed):
    loaded = load_scenario(random_fabric(1_000 * mpi.size + seed))
    components = build_topology(loaded.machine).components
    owners = np.random.default_rng(seed).integers(mpi.size, size=components)

    def outcome(**arguments):
        try:
            return simulate(loaded, **arguments)
        except eidola_par.DeadlockError as error:
            return str(error)

    split = outcome(mpi=mpi, owners=owners if seed % 3 else None)
    if isinstance(split, str):
        assert split == outcome()
    else:
        assert_same(split, lambda: simulate(loaded), mpi)


@pytest.mark.mpi
def test_jobs_that_share_a_machine(mpi):
    source = scenario(None, "torus", 20, seed=mpi.size, buffer="16 KiB")
    workloads = [pattern("all_to_all"), {"kind": "gemv_allreduce", "m": 99, "k": 64}]
    source["jobs"] = [{"gpus": 7, "placement": "random", "workload": each} for each in workloads]
    loaded = load_scenario(source)
    assert_same(simulate(loaded, mpi), lambda: simulate(loaded), mpi)


@pytest.mark.mpi
def test_more_ranks_than_gpus_and_a_write_past_4_gib(mpi):
    loaded = load_scenario(scenario(pattern("ring", "4294967297 B"), "full-mesh", 2))
    assert_same(simulate(loaded, mpi), lambda: simulate(loaded), mpi)


@pytest.mark.mpi
@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.usefixtures("_relayed_if_odd")
def test_batches_that_outgrow_their_inbox_again_and_again(mpi, tmp_path, seed):
    rows = [(turn * 10**8, 0, 1, 8) for turn in range(4) for _ in range(40 * 3**turn)]
    loaded = load_scenario(scenario(shared_profile(mpi, tmp_path, rows), "full-mesh", 2))
    split = simulate(loaded, mpi)
    assert split.payload_bytes == 8 * len(rows)
    assert_same(split, lambda: simulate(loaded), mpi)


@pytest.mark.mpi
def test_the_longest_chain_is_all_of_a_rally_and_one_ranks_share_of_an_exchange(mpi):
    def counts(programs):
        mesh = scenario(pattern("ring"), "full-mesh", 2)
        ranks = run_programs(mesh, programs, mpi, owners=np.arange(2)).table("ranks")
        return ranks["chain_events"].max(), ranks["events"].sum()

    def player(gpu, waits_first):
        program = Program()
        with program.loop(100) as turn:
            program.wait(0, turn + waits_first)
            program.signal(1 - gpu, 0, turn + 1)
        return gpu, program

    chain, events = counts([player(0, 0), player(1, 1)])
    assert events - 2 <= chain <= events  # both begin at once
    chain, events = counts([player(0, 0), player(1, 0)])
    assert 2 * chain == events


@pytest.mark.mpi
def test_idle_time_is_jumped_over(mpi, tmp_path):
    """Promises alone would take 10 s / 1 us = 10 million rounds."""
    rows = [(i * 10**10, i % 2, 1 - i % 2, 4096) for i in range(1_000)]
    loaded = load_scenario(scenario(shared_profile(mpi, tmp_path, rows), "full-mesh", 2))
    results = simulate(loaded, mpi)
    assert results.time_ps > 9.99e12
    assert 0 < results.null_messages < 100_000


@pytest.mark.mpi
def test_every_rank_learns_of_a_deadlock(mpi, tmp_path):
    rows = [(0, 0, 3, 8, "sent"), (0, 3, 0, 8, "", "never")]
    with pytest.raises(eidola_par.DeadlockError, match="gpu3 waits for the flag 'never'"):
        eidola_par.run(scenario(shared_profile(mpi, tmp_path, rows)))


@pytest.mark.mpi
def test_every_rank_learns_of_an_error_on_one(mpi):
    endless, faulty = Program(), Program()
    with endless.loop(10**12):
        endless.compute(10**6)
    faulty.compute(10**7)
    faulty.put(9, 1, 1)
    with pytest.raises(eidola_par.InputError, match="gpu3 addresses GPU 9"):
        run_programs(scenario(pattern("ring")), [(0, endless), (3, faulty)], mpi)


@pytest.mark.mpi
def test_rank_0_fetches_from_the_others_and_all_learn_of_a_failure(mpi):
    def look_up(number):
        if number == -1 - mpi.rank:
            raise MemoryError
        return 10 * number if number == mpi.rank else None

    fetched = mpi.serve_root(lambda fetch: list(map(fetch, range(mpi.size))), look_up)
    assert fetched == (None if mpi.rank else list(range(0, 10 * mpi.size, 10)))
    for rank in (0, 1):
        with pytest.raises(eidola_par.InputError, match=f"rank {rank} ran out of memory"):
            mpi.serve_root(lambda fetch, rank=rank: fetch(-1 - rank), look_up)


@pytest.mark.parametrize(("ranks", "share"), [(2, 1), (3, 0.5), (4, 0.3), (7, 0.2)])
def test_under_mpiexec(ranks, share):
    run_marked(__file__, f"--share={share}", ranks=ranks)


@pytest.mark.parametrize(("ranks", "messages"), [(5, 4), (14, 3 + 3)])
def test_many_neighbours_take_few_messages_in_a_round(tmp_path, ranks, messages):
    source = scenario(pattern("all_to_all"), "full-mesh", ranks)
    (tmp_path / "mesh.json").write_text(json.dumps(source))
    done = eidola("run", "mesh.json", ranks=ranks, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    with eidola_par.open_results(tmp_path / "mesh.h5") as results:
        counts = results.table("ranks")
        assert counts["messages"].tolist() == (messages * counts["rounds"]).tolist()
        assert results.digest == eidola_par.run(source).digest


@pytest.mark.mpi(min_size=4)
@pytest.mark.parametrize(("gbps", "is_relayed"), [(1, True), (100_000, False)])
def test_large_batches_are_not_relayed(mpi, monkeypatch, gbps, is_relayed):
    """In a lookahead of 1 us, a link carries at most one packet, or thousands."""
    monkeypatch.setattr("eidola_par.runtime.setup.exchange.LEAST_SAVING", 0)
    monkeypatch.setattr("eidola_par.runtime.setup.exchange.RADIX", 2)
    message = pattern("all_to_all", f"{4 * 100 * (1 if is_relayed else 1000)} KiB")
    source = scenario(message, "full-mesh", mpi.size, burst="packet")
    source["machine"]["link"] = source["machine"]["link"] | {"bandwidth": f"{gbps} Gb/s"}
    counts = simulate(load_scenario(source), mpi).table("ranks")
    steps = (mpi.size - 1).bit_length()
    assert (counts["messages"] == steps * counts["rounds"]).all() == is_relayed

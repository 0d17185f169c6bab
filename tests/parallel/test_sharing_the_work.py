"""How the ranks divide a run, and when they leave it to one."""

from types import SimpleNamespace

import numpy as np
import pytest
from harness import pattern, run_marked, scenario
from small_steps import MODEL

import eidola_par
from eidola_par._core.layouts import SIZES
from eidola_par.mpi.comm import MpiComm
from eidola_par.runtime.launch import join_world
from eidola_par.runtime.setup.partition import Partition
from eidola_par.runtime.setup.split_switches import SPLIT
from eidola_par.runtime.sparse_runs import _is_sparse
from eidola_par.scenario.load import load_scenario


def pipeline(nodes, stages, reuse):
    workload = {"kind": "llm", "model": MODEL, "parallel": {"tp": 8, "pp": stages}}
    return {
        "version": 1,
        "machine": {"topology": "dgx-a100", "nodes": nodes},
        "workload": workload | {"batch": {"global": nodes}},
        "simulation": {"reuse": reuse},
    }


def partition_of(source):
    return Partition(load_scenario(source), MpiComm())


def gpu_owners(source, ranks):
    partition = partition_of(source)
    return partition.owners_among(ranks)[: partition.topology.gpus]


@pytest.mark.parametrize(
    ("reuse", "ranks", "unit"),
    [
        ("always", 3, 8),
        ("always", 4, 8),
        ("always", 7, 1),
        *(("never", n, 8) for n in (2, 3, 4, 7)),
    ],
)
def test_each_rank_has_an_even_part_of_each_stage(reuse, unit, ranks):
    owners = gpu_owners(pipeline(32, 4, reuse), ranks)
    for part in (owners, *owners.reshape(4, -1)):
        assert np.ptp(np.bincount(part, minlength=ranks)) <= unit
    assert not np.ptp(owners.reshape(-1, unit), axis=1).any()


@pytest.mark.parametrize(("ranks", "stages"), [(2, [4, 4]), (3, [3, 3, 2]), (11, [1] * 8)])
def test_a_full_pipeline_of_small_stages_is_cut_between_them(ranks, stages):
    source = pipeline(32, 8, "always")
    source["workload"]["batch"]["global"] = 4 * 16
    assert (
        gpu_owners(source, ranks).tolist()
        == np.repeat(range(len(stages)), stages).repeat(32).tolist()
    )


def test_a_clusters_leaves_stay_with_their_nodes_if_they_divide_evenly():
    """The tier above what stays together is split, and so is every other one above that."""

    def kinds(names):
        return {name.rstrip("0123456789") for name in names}

    def cut_links(nodes, ranks):
        machine = {"topology": "dgx-h100", "nodes": nodes}
        partition = partition_of({"version": 1, "machine": machine, "workload": pattern("ring")})
        topology, owners = partition.topology, partition.owners_among(ranks)
        assert np.ptp(np.bincount(owners[: topology.gpus])) <= 8
        names, (near, far) = np.array(topology.names()), topology.ends.T
        return kinds(names[near[owners[near] != owners[far]]]), kinds(names[owners == SPLIT])

    assert cut_links(128, 4) == ({"leaf"}, {"spine"})
    assert cut_links(512, 16) == ({"leaf", "spine"}, {"spine"})
    assert cut_links(96, 2) == ({"nic", "leaf"}, {"leaf"})
    assert cut_links(512, 64) == ({"nic", "leaf", "spine"}, {"leaf", "core"})
    assert cut_links(2816, 64)[1] == {"leaf"}  # the cores would bring too many ports


@pytest.mark.mpi(min_size=2)
def test_a_packet_crosses_once_at_a_split_switch_and_its_ports_divide_evenly():
    """Each packet arrives at the switch and at a GPU. A batch has a header as long as an event."""
    ranks, packets = join_world().size, 16
    gpus = 4 * ranks
    source = scenario(pattern("all_to_all", f"{4 * packets} KiB"), gpus=gpus, burst="packet")
    counts = eidola_par.run(source).table("ranks")
    crossing = counts["sent_bytes"] // SIZES["event"] - counts["messages"]
    assert crossing.tolist() == [4 * (gpus - 4) * packets] * ranks
    assert np.ptp(counts["events"]) == 0


def test_each_rank_has_a_part_of_each_job():
    jobs = [{"gpus": gpus, "workload": pattern("ring")} for gpus in (32, 64)]
    source = {"version": 1, "machine": {"topology": "dgx-a100", "nodes": 16}, "jobs": jobs}
    owners = gpu_owners(source, 4)
    assert np.bincount(owners[:32]).tolist() == [8] * 4
    assert np.bincount(owners[32:96]).tolist() == [16] * 4


@pytest.mark.mpi(min_size=2)
@pytest.mark.parametrize(("nodes", "stages", "batch"), [(32, 2, 64), (16, 16, 128)])
def test_the_stages_of_a_pipeline_do_not_take_turns_on_the_ranks(nodes, stages, batch):
    """Large stages are shared out, and small ones stay whole."""
    overrides = {"workload.batch.global": batch, "workload.model.layers": 16}
    ranks = eidola_par.run(pipeline(nodes, stages, "always"), overrides=overrides).table("ranks")
    assert ranks["events"].sum() > 0.7 * len(ranks["rank"]) * ranks["chain_events"].max()


@pytest.mark.mpi(min_size=2)
def test_idle_time_takes_no_rounds():
    """A step is a wake-up, an arrival at the switch and a landing, and 1,000 idle lookaheads."""
    results = eidola_par.run(scenario(pattern("ring", "1 KiB", steps=100, compute="1 ms"), gpus=2))
    assert results.table("ranks")["rounds"].max() < 100 * 3 + 260


@pytest.mark.mpi(min_size=2)
def test_a_long_run_of_nearly_empty_rounds_is_left_to_one_rank():
    source = scenario(pattern("ring", "1 KiB", steps=500_000), gpus=2)
    results = eidola_par.run(source)
    assert results.time_ps == 500_000 * (2 * 1026 * 20 + 2 * 10**6)
    assert results.table("ranks")["gpus"].tolist() == [2] + [0] * (join_world().size - 1)
    assert "stayed idle" in str(results)


@pytest.mark.mpi(min_size=2)
@pytest.mark.parametrize(("done", "starts_again"), [(0.01, True), (0.9, False)])
def test_the_rank_that_lags_most_tells_whether_starting_again_pays(done, starts_again):
    """The ranks take turns, and their rounds cost as much again as their events."""
    mpi = join_world()
    counters = SimpleNamespace(
        rounds=10**6, messages=0, working_s=1 / mpi.size, chain_events=mpi.size
    )
    execution = SimpleNamespace(
        counters=counters, engine=SimpleNamespace(events=1), share_done=lambda: mpi.rank or done
    )
    assert _is_sparse(execution, mpi, set_up_s=0) == starts_again


@pytest.mark.mpi(min_size=2)
def test_but_not_if_it_would_not_fit_there(monkeypatch):
    monkeypatch.setenv("EIDOLA_MEMORY", "1 MiB")
    results = eidola_par.run(scenario(pattern("ring", "1 KiB", steps=200_000), gpus=2))
    assert results.table("ranks")["rounds"][:2].min() > 200_000
    assert "stayed idle" not in str(results)


def test_under_mpiexec():
    run_marked(__file__, ranks=2)

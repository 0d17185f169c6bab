"""Ports that run ahead of the GPUs, or behind them, lengthen the lookahead and change no result."""

import itertools
import random

import numpy as np
import pytest
from harness import pattern, run_marked, scenario
from random_cases import simulate
from random_fabrics import random_tree
from ranks_agree import assert_same

from eidola_par.mpi.comm import MpiComm
from eidola_par.runtime.launch import join_world
from eidola_par.runtime.setup.leads import find_leads
from eidola_par.runtime.setup.partition import Partition
from eidola_par.runtime.setup.split_switches import SPLIT
from eidola_par.runtime.setup.whole_machine import WholeMachine
from eidola_par.scenario.load import load_scenario

pytestmark = pytest.mark.filterwarnings("ignore::eidola_par.EidolaWarning")

LEAF_SPINE = {"topology": "leaf-spine", "gpus": 16, "gpus_per_leaf": 4, "spines": 4}
LEAF_SPINE["switch"] = {"latency": "1 us"}


def leads_of(source, ranks):
    partition = Partition(load_scenario(source), MpiComm())
    owners = partition.owners_among(ranks)
    return partition, owners, find_leads(partition.topology, partition.schedule, owners)


def on_nodes(nodes, **more):
    machine = {"topology": "dgx-h100", "nodes": nodes, **more}
    return {"version": 1, "machine": machine, "workload": pattern("ring")}


@pytest.mark.parametrize(
    ("source", "ranks", "lookahead_ns"),
    [
        (scenario(pattern("ring"), **LEAF_SPINE), 4, 4 * 1000 + 3 * 1000 - 3 * 1000),
        (on_nodes(64), 2, 2 * 150 + 4 * 300 - 5 * 150),
        (on_nodes(32), 4, (2 * 150 + 4 * 300 - 4 * 150) // 2),
        (on_nodes(512), 16, (2 * 150 + 6 * 300 - 6 * 150) // 2),
    ],
)
def test_the_crossings_of_a_route_share_its_latency(source, ranks, lookahead_ns):
    """Less one bucket for each other link."""
    assert leads_of(source, ranks)[2].lookahead_ps == 1000 * lookahead_ns


@pytest.mark.parametrize(
    ("source", "ranks"),
    [
        (scenario(pattern("ring"), **LEAF_SPINE), 1),
        (scenario(pattern("ring"), buffer="64 KiB", **LEAF_SPINE), 2),
        (scenario(pattern("ring"), "dragonfly", gpus=64), 2),
        (on_nodes(64, switch={"sharp": True}), 2),
        (on_nodes(2), 4),
        (scenario(pattern("ring"), "fat-tree", gpus=16), 2),
    ],
    ids=["one rank", "credits", "no tree", "switches that reduce", "a node is cut", "equal links"],
)
def test_where_ports_have_no_lead(source, ranks):
    assert leads_of(source, ranks)[2] is None


def test_every_link_of_every_route_seems_long_enough():
    with_leads = 0
    for seed in range(40):
        source = random_tree(seed)
        partition, owners, leads = leads_of(source, random.Random(seed).randint(2, 4))
        if leads is None:
            continue
        with_leads += 1
        network, topology = partition.network, partition.topology
        engine = WholeMachine(load_scenario(source), partition).idle_engine(network)
        latencies = network.arrays.links["latency_ps"][network.arrays.ports["link"]]
        bucket_ps = network.arrays.links["latency_ps"].min()
        of_ports = leads.applied_to(network).leads_ps
        ranks = owners[np.where(owners[network.near] == SPLIT, network.far, network.near)]
        for src, dst in itertools.permutations(range(0, topology.gpus, 3), 2):
            ports = engine.ports_between(src, dst)
            assert of_ports[ports[0]] == 0
            seeming = latencies[ports] - np.diff(of_ports[ports], append=0)
            crosses = np.diff(ranks[ports], append=owners[dst]) != 0
            assert (seeming >= np.where(crosses, leads.lookahead_ps, bucket_ps)).all(), seed
    assert with_leads > 25


@pytest.mark.mpi(min_size=2)
@pytest.mark.parametrize("seed", range(12))
def test_random_trees_give_one_answer(seed):
    mpi = join_world()
    loaded = load_scenario(random_tree(1_000 * mpi.size + seed) | {"record": {"timeline": True}})
    assert_same(simulate(loaded, mpi), lambda: simulate(loaded), mpi)


@pytest.mark.mpi(min_size=2)
def test_a_busy_tree_takes_a_round_for_each_long_lookahead():
    mpi = join_world()
    shape = LEAF_SPINE | {"gpus": 4 * mpi.size, "spines": mpi.size}
    loaded = load_scenario(scenario(pattern("all_to_all", "8 MiB"), burst="packet", **shape))
    results = simulate(loaded, mpi)
    windows = results.time_ps / 4_000_000
    assert windows > 300
    assert 0.8 * windows < results.table("ranks")["rounds"].max() < windows + 260


@pytest.mark.parametrize(("ranks", "share"), [(2, 1), (3, 0.5)])
def test_under_mpiexec(ranks, share):
    run_marked(__file__, f"--share={share}", ranks=ranks)

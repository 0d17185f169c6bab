"""Times that follow from the model by arithmetic."""

from fractions import Fraction

import pytest
from harness import LATENCY_PS, PACKET_PS, pattern, profile, scenario, shared

import eidola_par

BURSTS = ["packet", "12 KiB", "1 MiB", "auto"]


@pytest.mark.parametrize(
    ("name", "time_ps"),
    [("all-to-all", 336_478_760), ("ring", 2_906_028_720), ("profile", 2_683_280)],
)
def test_the_reference_scenarios_give_their_known_times(name, time_ps):
    assert eidola_par.run(shared(f"scenarios/{name}.yaml")).time_ps == time_ps


@pytest.mark.parametrize("gpus", [2, 3, 7, 32])
@pytest.mark.parametrize(("bandwidth", "packet_ps"), [("400 Gb/s", 81_960), ("8 GB/s", 512_250)])
def test_all_to_all_keeps_every_link_of_a_star_busy(gpus, bandwidth, packet_ps):
    link = {"bandwidth": bandwidth, "latency": "730 ns"}
    results = eidola_par.run(scenario(pattern("all_to_all", "20 KiB"), gpus=gpus, link=link))
    assert results.time_ps == ((gpus - 1) * 5 + 1) * packet_ps + 2 * 730_000
    assert results.packet_hops == 2 * 5 * gpus * (gpus - 1)


@pytest.mark.parametrize("burst", BURSTS)
@pytest.mark.parametrize(("topology", "links"), [("star", 2), ("ring", 1), ("full-mesh", 1)])
def test_a_ring_step_is_one_pipelined_message_at_any_burst_size(topology, links, burst):
    results = eidola_par.run(scenario(pattern("ring", "256 KiB", steps=9), topology, 5, burst))
    assert results.time_ps == 9 * ((64 + links - 1) * PACKET_PS + links * LATENCY_PS)


@pytest.mark.parametrize("burst", BURSTS)
def test_incast_runs_at_the_rate_of_the_last_link(burst):
    results = eidola_par.run(scenario(pattern("incast"), gpus=8, burst=burst))
    assert results.time_ps == (7 * 16 + 1) * PACKET_PS + 2 * LATENCY_PS


@pytest.mark.parametrize("burst", BURSTS)
@pytest.mark.parametrize(
    ("machine", "dst", "links"),
    [
        ({"topology": "ring"}, 3, 3),
        ({"topology": "ring"}, 6, 2),
        ({"topology": "leaf-spine", "gpus_per_leaf": 3, "spines": 2}, 2, 2),
        ({"topology": "leaf-spine", "gpus_per_leaf": 3, "spines": 2}, 7, 4),
    ],
)
def test_each_further_link_adds_a_packet_and_a_latency(tmp_path, machine, dst, links, burst):
    workload = profile(tmp_path, [(0, 0, dst, 40 * 4096)])
    results = eidola_par.run(scenario(workload, gpus=8, burst=burst, **machine))
    assert results.time_ps == (40 + links - 1) * PACKET_PS + links * LATENCY_PS


def test_one_spine_carries_all_that_leaves_a_leaf(tmp_path):
    workload = profile(tmp_path, [(0, gpu, gpu + 4, 100 * 4096) for gpu in range(4)])
    source = scenario(workload, "leaf-spine", 8, "packet", gpus_per_leaf=4, spines=1)
    assert eidola_par.run(source).time_ps == (400 + 3) * PACKET_PS + 4 * LATENCY_PS


def test_ecmp_keeps_a_pair_on_one_spine_and_spreads_the_pairs():
    source = scenario(pattern("all_to_all", "8 KiB"), "leaf-spine", 64, gpus_per_leaf=32, spines=4)
    loads = []
    for seed in (1, 2):
        links = eidola_par.run(source | {"seed": seed}).table("links")
        up = links["payload_bytes"][(links["src"] == 64) & (links["dst"] > 65)]
        assert not (up % 8192).any()
        assert (up // 8192).tolist() == pytest.approx([256] * 4, abs=4 * 14)  # 4 sigma of 1,024
        loads.append(up.tolist())
    assert loads[0] != loads[1]


def test_rounding_does_not_add_up_over_many_small_writes(tmp_path):
    workload = profile(tmp_path, [(0, 0, 1, 7)] * 10_000)
    link = {"bandwidth": "450 GB/s", "header": "0 B"}
    time_ps = eidola_par.run(scenario(workload, "full-mesh", 2, link=link)).time_ps
    assert abs(time_ps - LATENCY_PS - Fraction(70_000 * 10**12, 450 * 10**9)) < 1


@pytest.mark.parametrize(
    ("bandwidth", "sending_ps"),
    [("400 Gb/s", 20 * 10**9), ("50 GB/s", 20 * 10**9), ("50 GiB/s", 18_626_451_492)],
)
def test_a_gigabyte_takes_what_its_units_say(tmp_path, bandwidth, sending_ps):
    link = {"bandwidth": bandwidth, "header": "0 B"}
    source = scenario(profile(tmp_path, [(0, 0, 1, 10**9)]), "full-mesh", 2, link=link)
    assert eidola_par.run(source).time_ps == sending_ps + LATENCY_PS


@pytest.mark.parametrize("size", [2**31, 2**32 + 1, 13 * 10**9])
def test_sizes_past_32_bits_are_exact(size):
    source = scenario(pattern("ring", f"{size} B"), "full-mesh", link={"header": "0 B"})
    results = eidola_par.run(source)
    assert (results.payload_bytes, results.time_ps) == (4 * size, 20 * size + LATENCY_PS)


def test_a_write_of_no_bytes_costs_only_latency_and_sets_its_flag(tmp_path):
    workload = profile(tmp_path, [(0, 0, 1, 0, "go"), (1_000_000, 1, 0, 0, "", "go")])
    results = eidola_par.run(scenario(workload))
    assert (results.time_ps, results.payload_bytes) == (4 * LATENCY_PS + 1_000_000, 0)


def test_a_single_gpu_lands_its_own_writes_at_once(tmp_path):
    workload = profile(tmp_path, [(5, 0, 0, 99, "go"), (7, 0, 0, 1, "", "go")])
    results = eidola_par.run(scenario(workload, gpus=1))
    assert (results.time_ps, results.payload_bytes, results.packet_hops) == (12, 100, 0)


@pytest.mark.parametrize("gpus", [3, 5, 7])
@pytest.mark.parametrize("topology", ["star", "ring", "full-mesh"])
@pytest.mark.parametrize("name", ["all_to_all", "ring", "incast", "permutation"])
def test_odd_sizes_and_counts_lose_no_byte(name, topology, gpus):
    matrix = eidola_par.run(
        scenario(pattern(name, "1000003 B", steps=3), topology, gpus)
    ).traffic_matrix()
    sent, heard = {
        "all_to_all": ([gpus - 1] * gpus, [gpus - 1] * gpus),
        "incast": ([0] + [1] * (gpus - 1), [gpus - 1] + [0] * (gpus - 1)),
    }.get(name, ([1] * gpus, [1] * gpus))
    assert matrix.sum(axis=1).tolist() == [3_000_009 * count for count in sent]
    assert matrix.sum(axis=0).tolist() == [3_000_009 * count for count in heard]
    assert not matrix.diagonal().any()

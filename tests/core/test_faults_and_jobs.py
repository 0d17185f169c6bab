"""Slow and broken parts, and jobs that share a machine."""

import numpy as np
import pytest
from harness import LATENCY_PS, PACKET_PS, eidola, pattern, profile, scenario
from yaml import safe_dump

import eidola_par
from eidola_par import DeadlockError, EidolaWarning, InputError

MIB = 2**20
LEAVES = {"topology": "leaf-spine", "gpus": 8, "gpus_per_leaf": 4}


def faulty(workload, *faults, **machine):
    return scenario(workload, **machine) | {"faults": list(faults)}


def shared_by(*jobs, **machine):
    source = scenario(None, burst="packet", **machine)
    return source | {"jobs": [{"workload": pattern("ring", "1 MiB")} | job for job in jobs]}


@pytest.mark.parametrize("effect", [{"bandwidth": "200 Gb/s"}, {"slowdown": 2}])
@pytest.mark.parametrize("packets", [0, 100])
def test_a_link_that_drops_to_half_speed_doubles_what_is_left(effect, packets):
    fault = {"link": ["gpu0", "gpu1"], "at": f"{packets * PACKET_PS} ps"} | effect
    results = eidola_par.run(faulty(pattern("ring", "1 MiB"), fault, topology="ring", gpus=2))
    assert results.time_ps == (packets + 2 * (256 - packets)) * PACKET_PS + LATENCY_PS


@pytest.mark.parametrize("burst", ["packet", "1 GiB"])
def test_a_burst_follows_its_links_speed_while_it_leaves(burst):
    link, slow_ps = {"link": ["gpu0", "gpu1"]}, 10**9
    faults = [
        link | {"at": "3 us", "slowdown": 10**4},
        link | {"at": f"{3 * 10**6 + slow_ps} ps", "slowdown": 1},
    ]
    source = faulty(pattern("ring", "1 MiB"), *faults, topology="ring", gpus=2, burst=burst)
    lost_ps = slow_ps - slow_ps // 10**4
    expected = 256 * PACKET_PS + lost_ps + LATENCY_PS
    assert eidola_par.run(source).time_ps == pytest.approx(expected, abs=2)


@pytest.mark.parametrize("buffer", ["unbounded", "256 KiB"])
@pytest.mark.parametrize("gpu", ["gpu0", "gpu1"])
def test_a_write_with_no_other_path_waits_for_its_link_to_come_back(tmp_path, gpu, buffer):
    link = {"link": [gpu, "switch0"]}
    faults = [link | {"state": "down"}, link | {"at": "1 ms", "state": "up"}]
    source = faulty(profile(tmp_path, [(0, 0, 1, MIB)]), *faults, buffer=buffer, burst="packet")
    hops = 2 if gpu == "gpu0" else 1  # that the packets have yet to make
    expected = 10**9 + (256 + hops - 1) * PACKET_PS + hops * LATENCY_PS
    assert eidola_par.run(source).time_ps == expected


def test_a_link_that_is_back_carries_writes_again_at_its_last_speed(tmp_path):
    link = {"link": ["gpu0", "gpu1"]}
    faults = [
        link | {"slowdown": 2},
        link | {"at": "1 ms", "state": "down"},
        link | {"at": "2 ms", "state": "up"},
    ]
    rows = [(10**9, 0, 1, 4096), (2 * 10**9, 0, 1, MIB)]
    results = eidola_par.run(faulty(profile(tmp_path, rows), *faults, topology="ring", gpus=5))
    assert results.time_ps == 2 * 10**9 + 2 * 256 * PACKET_PS + LATENCY_PS
    assert sorted(results.table("links")["packets"]) == [0] * 5 + [1] * 4 + [256]


@pytest.mark.parametrize("buffer", ["unbounded", "16 KiB"])
def test_spines_that_flap_a_hundred_times_lose_nothing(buffer):
    faults = [
        {"switch": f"spine{turn // 2 % 2}", "at": f"{turn * 300} ns", "state": state}
        for turn, state in enumerate(["down", "up"] * 100)
    ]
    source = faulty(pattern("all_to_all", "512 KiB"), *faults, spines=2, buffer=buffer, **LEAVES)
    results = eidola_par.run(source)
    assert results.table("gpus")["received_bytes"].tolist() == [7 * 2**19] * 8


def test_faults_without_effect_share_one_warning():
    late = [{"link": ["gpu0", "switch0"], "at": f"{n + 1} s", "slowdown": 2} for n in range(50)]
    with pytest.warns(EidolaWarning) as caught:
        eidola_par.run(faulty(pattern("ring"), *late, {"switch": "switch0", "state": "up"}))
    needless, too_late = (str(warning.message) for warning in caught)
    assert "faults.50 has no effect here: the link is not down" in needless
    assert "50 faults, the first being faults.0, have no effect" in too_late


def test_reuse_warns_where_nothing_could_be_a_flow(tmp_path):
    source = scenario(profile(tmp_path, [(0, 0, 1, MIB)]))
    with pytest.warns(EidolaWarning, match="simulation.reuse has no effect"):
        eidola_par.run(source, overrides={"simulation.reuse": "always"})


def test_what_is_left_of_a_write_goes_the_other_way_round_a_broken_ring(tmp_path):
    fault = {"link": ["gpu0", "gpu1"], "at": f"{100 * PACKET_PS} ps", "state": "down"}
    source = faulty(profile(tmp_path, [(0, 0, 1, MIB)]), fault, topology="ring", gpus=5)
    results = eidola_par.run(source)
    assert results.time_ps == (256 + 3) * PACKET_PS + 4 * LATENCY_PS
    assert sorted(results.table("links")["packets"]) == [0] * 5 + [100] + [156] * 4


def test_a_spine_that_goes_down_carries_nothing_more():
    fault = {"switch": "spine1", "state": "down"}
    results = eidola_par.run(faulty(pattern("all_to_all"), fault, spines=2, **LEAVES))
    alone = eidola_par.run(scenario(pattern("all_to_all"), spines=1, **LEAVES))
    assert results.time_ps == alone.time_ps


@pytest.mark.parametrize("buffer", ["unbounded", "16 KiB"])
@pytest.mark.parametrize("routing", ["ecmp", "spray"])
def test_a_spine_that_goes_down_under_load_loses_nothing(routing, buffer):
    faults = [
        {"link": ["leaf1", "spine1"], "state": "down", "at": "9 us"},
        {"switch": "spine1", "state": "down", "at": "20 us"},
    ]
    machine = LEAVES | {"gpus": 12, "spines": 3, "routing": routing, "buffer": buffer}
    results = eidola_par.run(faulty(pattern("all_to_all", "256 KiB"), *faults, **machine))
    assert results.payload_bytes == 12 * 11 * 2**18


def test_a_gpu_whose_nic_is_unplugged_uses_a_neighbours():
    source = faulty(pattern("all_to_all"), {"link": ["nic0", "leaf0"], "state": "down"})
    source["machine"] = {"topology": "dgx-h100", "nodes": 2}
    results = eidola_par.run(source)
    assert results.payload_bytes == 16 * 15 * 2**16
    assert results.time_ps > 16 * 2**16 / 48e9 * 1e12  # two GPUs' writes through one NIC


@pytest.mark.parametrize("ranks", [1, 3])
def test_a_machine_cut_in_two_names_the_cut(tmp_path, ranks):
    faults = [
        {"link": ["leaf0", f"spine{i}"], "at": f"{i + 1} us", "state": "down"} for i in (0, 1)
    ]
    source = faulty(pattern("all_to_all", "1 MiB"), *faults, spines=2, **LEAVES)
    (tmp_path / "s.yaml").write_text(safe_dump(source))
    done = eidola("run", "s.yaml", cwd=tmp_path, ranks=ranks)
    assert done.returncode == 3
    assert done.stderr.count("cut in two from 2 us on") == 1
    assert "cut off: gpu0, gpu1, gpu2, gpu3\n" in done.stderr
    assert "links down: leaf0 - spine0, leaf0 - spine1\n" in done.stderr
    assert not (tmp_path / "s.h5").exists()


def test_a_fault_after_the_end_changes_nothing():
    fault = {"link": ["gpu0", "switch0"], "state": "down", "at": "1 s"}
    with pytest.warns(EidolaWarning, match="faults.0 has no effect"):
        results = eidola_par.run(faulty(pattern("ring"), fault))
    assert results.time_ps == 17 * PACKET_PS + 2 * LATENCY_PS
    with pytest.raises(DeadlockError, match="cut off: gpu0\n"):
        eidola_par.run(faulty(pattern("ring"), fault), overrides={"faults.0.at": "1 ns"})


def test_the_others_wait_for_a_slow_gpu():
    workload = pattern("ring", compute="1 ms")
    results = eidola_par.run(faulty(workload, {"gpu": 2, "slowdown": 2}))
    crossing_ps = 17 * PACKET_PS + 2 * LATENCY_PS
    assert results.time_ps == 2 * 10**9 + crossing_ps
    waits = [crossing_ps, crossing_ps, 0, 10**9 + crossing_ps]
    assert results.table("gpus")["wait_ps"].tolist() == waits
    with pytest.warns(EidolaWarning, match="no work of their own"):
        eidola_par.run(faulty(pattern("ring"), {"gpu": 2, "slowdown": 2}))


def test_a_slow_detailed_gpu_computes_and_reads_more_slowly():
    def kernel(wg, gpu, n_gpus):
        wg.compute("100 us")
        wg.read("64 MiB")

    workload = {"kind": "kernel", "kernel": kernel, "workgroups": 2}
    table = eidola_par.run(faulty(workload, {"gpu": 1, "slowdown": 1.5})).table("workgroups")
    for name in ("compute_ps", "memory_ps"):
        assert table[name][2] == pytest.approx(1.5 * table[name][0], rel=1e-4)


def test_noise_holds_each_write_back_by_a_seeded_uniform_draw():
    source = faulty(pattern("incast", "0 B", steps=4_000), {"noise": "1 us"}, gpus=2)
    first, again, other = (eidola_par.run(source | {"seed": seed}) for seed in (1, 1, 2))
    assert first.digest == again.digest != other.digest
    assert first.time_ps == pytest.approx(4_000 * 500_000, rel=0.03)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"link": ["gpu0", "gpu1"], "state": "down"}, "no link joins gpu0 and gpu1"),
        ({"link": ["gpu0", "swich0"], "state": "down"}, "Did you mean 'switch0'"),
        ({"link": ["gpu0", "gpu9"], "state": "down"}, "The machine has gpu0..3, switch0."),
        ({"link": ["gpu0", "switch0"]}, "needs one of"),
        ({"link": "gpu0", "state": "down"}, "expected its two ends"),
        ({"gpu": 4, "slowdown": 2}, "4 is out of range"),
        ({"gpu": 1, "slowdown": 0.5}, "must be from 1"),
        ({"gpu": 1, "slowdown": 2, "at": "1 us"}, "does not apply"),
        ({"gpu": 1}, "a fault needs"),
    ],
)
def test_a_mistaken_fault_is_refused(fault, cause):
    with pytest.raises(InputError, match=f"(?s)faults.0.*{cause}"):
        eidola_par.run(faulty(pattern("ring"), fault))


def test_jobs_on_separate_links_take_what_they_take_alone():
    source = shared_by(
        {"gpus": 4}, {"gpus": 4, "start": "5 us", "name": "spät"}, spines=1, **LEAVES
    )
    results = eidola_par.run(source)
    jobs, alone_ps = results.table("jobs"), 257 * PACKET_PS + 2 * LATENCY_PS
    assert jobs["name"].tolist() == ["job0", "spät"]
    assert jobs["duration_ps"].tolist() == jobs["alone_ps"].tolist() == [alone_ps] * 2
    assert results.time_ps == 5_000_000 + alone_ps
    assert results.table("gpus")["job"].tolist() == [0] * 4 + [1] * 4
    assert "spät" in str(results)
    assert eidola_par.run(results.scenario).digest == results.digest


@pytest.mark.parametrize("routing", ["spray", "adaptive"])
def test_a_dragonfly_keeps_to_minimal_routes_only_while_a_link_is_down(tmp_path, routing):
    machine = {"topology": "dragonfly", "gpus": 72, "routing": routing, "burst": "packet"}
    writes = profile(tmp_path, [(10**8, 0, 2, MIB), (10**8, 1, 3, MIB)])

    def time_ps(*times):
        states = zip(times, ("down", "up"), strict=False)
        link = ["gpu71", "router35"]
        faults = [{"link": link, "at": f"{at} us", "state": state} for at, state in states]
        return eidola_par.run(faulty(writes, *faults, **machine)).time_ps - 10**8

    assert time_ps(10, 20) == pytest.approx(time_ps(), rel=0.02)
    assert time_ps() < 1.5 * 256 * PACKET_PS
    assert time_ps(10) > 2 * 256 * PACKET_PS  # both writes share the one direct link


def test_jobs_on_one_saturated_link_share_it():
    source = shared_by({"gpus": [0, 4]}, {"gpus": 2, "placement": "spread"}, spines=1, **LEAVES)
    results = eidola_par.run(source)
    assert results.table("gpus")["job"].tolist() == [0, 1, -1, -1, 0, 1, -1, -1]
    assert results.time_ps == (512 + 3) * PACKET_PS + 4 * LATENCY_PS
    slowdown = results.time_ps / ((256 + 3) * PACKET_PS + 4 * LATENCY_PS)
    assert results.table("jobs")["slowdown"] == pytest.approx([slowdown] * 2, rel=0.01)


def test_a_jobs_workload_sees_only_its_own_gpus(tmp_path):
    def kernel(wg, gpu, n_gpus):
        wg.put((gpu + 1) % n_gpus, 100 + gpu)

    results = eidola_par.run(
        shared_by(
            {"gpus": [6, 1, 3], "workload": {"kind": "kernel", "kernel": kernel, "workgroups": 1}},
            {"gpus": [7, 0], "workload": profile(tmp_path, [(10, 0, 1, 55)]), "start": "1 ms"},
            gpus=8,
        )
    )
    expected = np.zeros((8, 8))
    expected[[6, 1, 3, 7], [1, 3, 6, 0]] = 100, 101, 102, 55
    assert (results.traffic_matrix() == expected).all()
    assert results.time_ps == 10**9 + 10 + 2 * (57 * 20 + LATENCY_PS)


def test_random_placement_gives_whole_nodes_and_follows_the_seed():
    source = shared_by({"gpus": 8, "placement": "random"}, gpus=64, gpus_per_node=4)
    chosen = [eidola_par.run(source | {"seed": s}).table("gpus")["job"] == 0 for s in (1, 1, 2)]
    assert chosen[0].tolist() == chosen[1].tolist() != chosen[2].tolist()
    assert sorted(chosen[0].reshape(-1, 4).sum(axis=1)) == [0] * 14 + [4, 4]


@pytest.mark.parametrize(
    ("jobs", "cause"),
    [
        ([{"gpus": [0, 1]}, {"gpus": [1, 2]}], "GPU 1 is listed twice"),
        ([{"gpus": 3}, {"gpus": 2}], "only 1 are free"),
        ([{"gpus": 1, "name": "a"}, {"gpus": 1, "name": "a"}], "is taken"),
        ([{"gpus": [0], "placement": "spread"}], "does not apply"),
    ],
)
def test_mistaken_jobs_are_refused(jobs, cause):
    with pytest.raises(InputError, match=cause):
        eidola_par.run(shared_by(*jobs))

"""eidola estimate, against closed forms."""

import json
import re

import numpy as np
import pytest
from harness import LATENCY_PS, pattern, scenario

from eidola_par.cli.main import main
from eidola_par.studies.estimate.sample import distinct


@pytest.fixture
def estimate(tmp_path, capsys):
    def command(content, *arguments):
        (path := tmp_path / "scenario.json").write_text(json.dumps(content))
        return main(["estimate", str(path), *arguments]), *capsys.readouterr()

    return command


def test_a_run_far_too_large_to_make_has_the_events_and_memory_of_its_closed_form(estimate):
    gpus, packets = 16_384, 2**18
    content = scenario(pattern("all_to_all", "1 GiB"), gpus=gpus, burst="packet")
    status, out, _ = estimate(content, "--json")
    answer, pairs = json.loads(out), gpus * (gpus - 1)
    assert (status, answer["gpus"], answer["ranks"]) == (0, gpus, 1)
    assert answer["events"] == pytest.approx(pairs * (2 * packets + 1), rel=0.03)  # and a wake-up
    assert answer["peak_rss_bytes"] == pytest.approx(32 * pairs, rel=0.2)  # the traffic matrix


def test_the_size_of_a_timeline_counts_the_load_of_each_link(estimate):
    """Each GPU's one write keeps two links busy in at least 32 intervals, of 32 bytes each."""
    content = scenario(pattern("ring", "1 MiB"), gpus=64, burst="packet")
    _, out, _ = estimate(content | {"record": {"timeline": True}})
    size = float(re.search(r"timeline adds about (\S+) KiB", out)[1])
    assert 1 <= size / (64 * 2 * 32 * 32 / 1024) < 2


def test_credits_count_at_each_switch_and_a_long_loop_counts_in_full(estimate):
    steps = 10**7
    content = scenario(pattern("incast", steps=steps), burst="packet", buffer="256 KiB")
    # 3 senders, and 16 packets that each arrive twice and earn one credit; then a wake-up.
    assert json.loads(estimate(content, "--json")[1])["events"] == 3 * (steps * (16 * 3 + 1) + 1)


def test_ranks_that_would_be_idle_are_warned_of(estimate):
    content = scenario(pattern("ring"), gpus=16)
    assert "984 of the 1,000 ranks would be idle" in estimate(content, "--ranks", "1000")[2]
    assert not estimate(content, "--ranks", "4")[2]


def test_lookahead_is_the_least_latency_between_ranks_not_within_them(estimate):
    content = {
        "version": 1,
        "machine": {"topology": "dgx-h100", "nodes": 2},
        "workload": pattern("ring"),
    }
    alone, by_node = (json.loads(estimate(content, "--json", "--ranks", n)[1]) for n in "12")
    assert alone["lookahead_ps"] < by_node["lookahead_ps"]
    on_star = json.loads(estimate(scenario(pattern("ring")), "--json", "--ranks", "2")[1])
    assert on_star["lookahead_ps"] == LATENCY_PS


def test_more_ranks_are_suggested_only_for_a_long_run(estimate, monkeypatch):
    monkeypatch.setenv("EIDOLA_MEMORY", "10 MiB")  # too little, but more ranks would not help
    content = scenario(
        pattern("all_to_all"), "leaf-spine", 64, "packet", gpus_per_leaf=32, spines=32
    )
    text = estimate(content)[1]
    assert "Suggested MPI ranks: 1.\n" in text
    assert "hosts like this one, which has 10 MiB" in text
    large = "--set", "machine.gpus=8192"
    answer = json.loads(estimate(content, "--json", *large)[1])
    better = answer["suggested"]
    assert better["ranks"] > 4
    assert better["wall_s"] < answer["wall_s"] / 4
    assert better["peak_rss_bytes"] < answer["peak_rss_bytes"] / 2
    assert better["total_rss_bytes"] > answer["total_rss_bytes"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["--ranks", "0"], "--ranks: 0 is not from 1"), (["--set", "workload.message=4"], "no unit")],
)
def test_bad_input_is_refused(estimate, arguments, message):
    status, out, error = estimate(scenario(pattern("ring")), *arguments)
    assert (status, out) == (2, "")
    assert message in error


def test_a_write_to_a_missing_gpu_is_refused(estimate, tmp_path):
    (tmp_path / "far.py").write_text("def kernel(wg, gpu, n_gpus):\n    wg.put(gpu + 1, '1 KiB')\n")
    status, _, error = estimate(
        scenario({"kind": "kernel", "kernel": "far.py:kernel", "workgroups": 2})
    )
    assert status == 2
    assert "gpu3 addresses GPU 4, but there are 4" in error


@pytest.mark.parametrize("repeats", [1, 4, 100])
def test_distinct_keys_are_counted_from_a_small_sample(repeats):
    keys, drawn = 10**6, 20_000
    picks = np.random.default_rng(1).choice(keys * repeats, drawn, replace=False)
    found = distinct(picks % keys, np.full(drawn, keys * repeats / drawn))
    assert found == pytest.approx(keys, rel=0.2)

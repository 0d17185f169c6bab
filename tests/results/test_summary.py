"""The summary that a run prints."""

import pytest
from harness import LATENCY_PS, PACKET_PS, pattern, profile, scenario

import eidola_par


def summary(case):
    title, *lines = str(eidola_par.run(case)).splitlines()
    return {"title": title} | {line[:18].strip(): line[18:] for line in lines}


@pytest.mark.parametrize(
    ("name", "message", "burst", "detail"),
    [
        ("ring", "1 MiB", "packet", "packet by packet"),
        ("ring", "1 MiB", "100 B", "packet by packet"),
        ("incast", "64 KiB", "auto", "packet by packet"),
        ("ring", "1 MiB", "9 KiB", "bursts of up to 8 KiB"),
        ("ring", "1 MiB", "auto", "write by write"),
        ("ring", "5 GiB", "auto", "write by write, with any above 1 GiB in parts"),
    ],
)
def test_the_level_of_detail_is_told_plainly(name, message, burst, detail):
    assert summary(scenario(pattern(name, message), burst=burst))["detail"] == detail


def test_the_summary_names_who_was_slow(tmp_path):
    rows = [(0, 0, 1, 3 * 4096), (0, 0, 1, 4096, "go"), (0, 1, 0, 4096, "", "go")]
    lines = summary(scenario(profile(tmp_path, rows), "full-mesh", 2))
    time_ps = 5 * PACKET_PS + 2 * LATENCY_PS
    assert lines["title"] == "profile of 3 writes, on 2 GPUs (full-mesh)"
    assert lines["simulated time"] == f"2.41 us ({time_ps:,} ps)"
    assert lines["payload"] == "20 KiB in 3 writes, a mean of 4.249 GB/s from each of 2 GPUs"
    assert lines["last to finish"] == "gpu1, 1.082 us after the first, gpu0"
    assert lines["longest waiting"] == "gpu1, 1.328 us for flags"
    assert lines["busiest link"] == f"gpu0 -> gpu1, {4 * PACKET_PS / time_ps:.1%} of the time"
    assert lines["longest queue"] == "gpu0 -> gpu1, 245.9 ns"  # three packets


@pytest.mark.filterwarnings("ignore:a single GPU")
@pytest.mark.parametrize(("gpus", "payload"), [(1, "0 B in 0 writes"), (3, "0 B in 3 writes")])
def test_a_run_without_payload_shows_no_rate(gpus, payload):
    assert summary(scenario(pattern("ring", "0 B"), gpus=gpus))["payload"] == payload

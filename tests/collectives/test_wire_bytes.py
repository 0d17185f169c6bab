"""The bytes that cross links in simulated collectives, against each algorithm's formula."""

from fractions import Fraction

import numpy as np
import pytest
from harness import scenario
from symbolic import collective

import eidola_par

MIB = 2**20
H100 = {"topology": "dgx-h100"}
# Bytes on the wire for each byte of data.
PROTOCOLS = [
    pytest.param(H100, "Simple", 1, id="Simple"),
    pytest.param(H100, "LL", 2, id="LL"),
    pytest.param(H100, "LL128", Fraction(128, 120), id="LL128"),
    pytest.param({"topology": "mi300x"}, "LL", 2, id="RCCL-LL"),
    pytest.param({"topology": "mi300x"}, "LL128", Fraction(64, 56), id="RCCL-LL128"),
]
# 2 channels and 8 GPUs cut it into whole lines of 56 and of 120 B, and it takes several chunks.
WHOLE_LINES = 2 * 8 * 1680 * 400


def run(machine, op, size, **keys):
    return eidola_par.run(collective(machine, op=op, size=f"{size} B", **keys))


def sent(results):
    return results.table("gpus")["sent_bytes"].tolist()


def carried(results, src="", dst=""):
    """The payload of each link between components whose names hold these words."""
    links, names = results.table("links"), results.table("components")["name"]
    rows = zip(links["src"], links["dst"], links["payload_bytes"].tolist(), strict=True)
    found = [size for near, far, size in rows if src in names[near] and dst in names[far]]
    assert found
    return found


@pytest.mark.parametrize(("machine", "protocol", "growth"), PROTOCOLS)
@pytest.mark.parametrize(
    ("op", "laps"), [("all_reduce", 2), ("all_gather", 1), ("reduce_scatter", 1)]
)
def test_a_lap_of_a_ring_carries_all_blocks_but_one(machine, protocol, growth, op, laps):
    results = run(machine, op, WHOLE_LINES, algorithm="Ring", protocol=protocol, channels=2)
    each = laps * 7 * WHOLE_LINES // 8 * growth
    assert sent(results) == [each] * 8
    assert sum(carried(results, src="gpu")) == 8 * each


@pytest.mark.parametrize(("machine", "protocol", "growth"), PROTOCOLS)
@pytest.mark.parametrize("op", ["broadcast", "reduce"])
def test_all_but_the_last_of_a_chain_send_the_buffer(machine, protocol, growth, op):
    keys = {"algorithm": "Ring", "protocol": protocol, "channels": 1, "root": 3}
    results = run(machine, op, WHOLE_LINES, **keys)
    assert sorted(sent(results)) == [0] + [WHOLE_LINES * growth] * 7
    idle = {"broadcast": "received_bytes", "reduce": "sent_bytes"}[op]
    assert results.table("gpus")[idle][3] == 0


@pytest.mark.parametrize(("machine", "protocol", "growth"), PROTOCOLS)
def test_each_edge_of_a_tree_carries_the_buffer_up_and_down(machine, protocol, growth):
    keys = {"algorithm": "Tree", "protocol": protocol, "channels": 2}
    results = run(machine | {"nodes": 3}, "all_reduce", WHOLE_LINES, **keys)
    # RCCL's halved chunks end within a line, and each write is padded to a whole one.
    padding = 64 * results.table("gpus")["writes"].sum() * (growth == Fraction(64, 56))
    assert 0 <= results.payload_bytes - 2 * 23 * WHOLE_LINES * growth <= padding
    assert 0 <= sum(carried(results, "nic", "leaf")) - 2 * 2 * WHOLE_LINES * growth <= padding
    matrix = results.traffic_matrix()
    assert (matrix == matrix.T).all()


@pytest.mark.parametrize(
    ("machine", "protocol", "size", "wire"),
    [
        (H100, "Simple", 121, 121),
        (H100, "LL", 1, 16),
        (H100, "LL", 9, 32),
        (H100, "LL128", 120, 128),
        (H100, "LL128", 121, 256),
        ({"topology": "mi300x"}, "LL128", 56, 64),
        ({"topology": "mi300x"}, "LL128", 57, 128),
    ],
)
def test_a_part_of_a_line_takes_a_whole_one(machine, protocol, size, wire):
    assert run(machine, "broadcast", size, protocol=protocol, gpus=[0, 1]).payload_bytes == wire


def test_a_ring_leaves_each_node_once_and_shares_out_its_nics():
    results = run(H100 | {"nodes": 4}, "all_reduce", 64 * MIB, algorithm="Ring", protocol="Simple")
    each = 2 * 31 * 64 * MIB // 32
    assert sent(results) == [each] * 32
    assert carried(results, "nic", "leaf") == [each // 8] * 32


@pytest.mark.parametrize(
    ("op", "up", "down"), [("all_reduce", 9, 9), ("reduce_scatter", 8, 1), ("all_gather", 1, 8)]
)
def test_nvls_sends_the_buffer_to_be_summed_and_one_block_to_be_multicast(op, up, down):
    results = run(H100, op, 8 * MIB, algorithm="NVLS")
    assert carried(results, "gpu", "nvswitch") == [up * MIB] * 8
    assert carried(results, "nvswitch", "gpu") == [down * MIB] * 8


def test_an_nvls_tree_sends_each_block_up_and_down_its_rail():
    results = run(H100 | {"nodes": 4}, "all_reduce", 8 * MIB, algorithm="NVLSTree")
    assert carried(results, "gpu", "nvswitch") == [9 * MIB] * 32
    assert sum(carried(results, "nic", "leaf")) == 2 * 3 * 8 * MIB
    assert not any(carried(results, dst="spine"))


@pytest.mark.parametrize("algorithm", ["NVLS", "CollNetChain"])
def test_with_sharp_a_node_sends_and_receives_the_buffer_once(algorithm):
    machine = H100 | {"nodes": 3, "switch": {"sharp": True}}
    results = run(machine, "all_reduce", 8 * MIB, algorithm=algorithm)
    assert carried(results, "nic", "leaf") == carried(results, "leaf", "nic") == [MIB] * 24


@pytest.mark.parametrize(("op", "direction"), [("all_gather", -1), ("reduce_scatter", 1)])
@pytest.mark.parametrize(("gpus", "blocks"), [(8, {1: 1, 2: 2, 4: 4}), (7, {1: 1, 2: 2, 4: 3})])
def test_pat_sends_a_rings_bytes_to_peers_at_powers_of_two(op, direction, gpus, blocks):
    results = run(H100 | {"gpus": gpus, "gpus_per_node": 1}, op, gpus * MIB, algorithm="PAT")
    same = np.eye(gpus, dtype=int)
    wanted = sum(count * MIB * np.roll(same, direction * far, 1) for far, count in blocks.items())
    assert (results.traffic_matrix() == wanted).all()


@pytest.mark.parametrize(("protocol", "growth"), [("Simple", 1), ("LL", 2)])
def test_sends_go_straight_to_their_peers_within_a_node(protocol, growth):
    same = np.eye(8, dtype=int)
    matrix = run(H100, "all_to_all", 8 * MIB, protocol=protocol).traffic_matrix()
    assert (matrix == (1 - same) * MIB * growth).all()
    matrix = run(H100, "send_recv", MIB, protocol=protocol).traffic_matrix()
    assert (matrix == np.roll(same, 1, 1) * MIB * growth).all()


def test_pxn_keeps_an_all_to_all_on_its_rails():
    results = run(H100 | {"nodes": 3}, "all_to_all", 24 * MIB)
    assert carried(results, "nic", "leaf") == [16 * MIB] * 24  # a block for each remote GPU
    assert carried(results, "gpu", "nvswitch") == [3 * 7 * MIB] * 24  # and for each on another rail
    assert not any(carried(results, dst="spine"))


def test_pxn_hands_a_send_to_the_gpu_on_the_receivers_rail():
    matrix = run(H100 | {"nodes": 2}, "send_recv", MIB).traffic_matrix()
    assert (matrix[7, 0], matrix[0, 8], matrix[7, 8]) == (MIB, MIB, 0)


@pytest.mark.parametrize(
    ("op", "each"), [("all_reduce", 14), ("all_gather", 7), ("reduce_scatter", 7)]
)
def test_size_is_the_whole_buffer_and_no_link_exceeds_its_capacity(op, each):
    call = {"kind": "collective", "op": op, "size": "8 MiB", "algorithm": "Ring"}
    results = eidola_par.run(scenario(call | {"protocol": "Simple"}, "ring", gpus=8))
    assert sent(results) == [each * MIB] * 8
    links = results.table("links")
    assert links["payload_bytes"].sum() == 8 * each * MIB  # all go to neighbours
    assert (20 * links["payload_bytes"] <= links["busy_ps"]).all()  # 20 ps a byte
    assert links["busy_ps"].max() <= results.time_ps


def test_a_reduce_scatter_of_13_gb_is_counted_exactly_and_takes_proportionally_long():
    machine, keys = H100 | {"gpus": 4}, {"algorithm": "Ring", "protocol": "Simple"}
    whole, half = (run(machine, "reduce_scatter", n * 10**8, **keys) for n in (130, 65))
    assert sent(whole) == [13 * 10**9 * 3 // 4] * 4
    assert whole.time_ps == pytest.approx(2 * half.time_ps, rel=0.02)

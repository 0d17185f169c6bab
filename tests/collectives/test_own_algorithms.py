"""Users' algorithms in Python, on a machine whose times have closed forms."""

import re

import pytest
from harness import LATENCY_PS, ROOT, eidola, python
from symbolic import collective
from toy_machine import BYTE_PS, FLAG_PS, LAUNCH_PS, STEP_PS, TOY, WIRE_PS

import eidola_par

H100 = {"topology": "dgx-h100", "nodes": 2}


def run(algorithm, size=4096, machine=TOY, **keys):
    keys = {"op": "broadcast", "size": f"{size} B", "algorithm": algorithm, **keys}
    return eidola_par.run(collective(machine, **keys))


def hop_ps(size):
    return STEP_PS + size * BYTE_PS + FLAG_PS


def chain(plan, n_gpus, size):
    plan.channel(0).step(size, send=1)
    for gpu in range(1, n_gpus - 1):
        plan.channel(gpu).step(size, recv=gpu - 1, send=gpu + 1)
    plan.channel(n_gpus - 1).step(size, recv=n_gpus - 2)


def send(plan, n_gpus, size, dst=1, path=None):
    plan.channel(0, path=path).step(size, send=dst)
    plan.channel(dst, path=path).step(size, recv=0)


def test_a_chain_takes_a_step_on_each_gpu_and_a_latency_between():
    results = run(chain)
    assert results.time_ps == LAUNCH_PS + 4 * hop_ps(4096) - FLAG_PS
    assert results.table("gpus")["sent_bytes"].tolist() == [4096, 4096, 4096, 0]
    assert results.table("collectives")["algorithm"][0] == "chain"


def test_a_long_step_is_pipelined_in_chunks_that_outnumber_its_credits():
    chunk = 2**19  # an eighth of the buffer of 4 MiB
    step_ps = STEP_PS + chunk * BYTE_PS
    # The run ends when the last credit is back.
    assert run(chain, 20 * chunk).time_ps == LAUNCH_PS + (20 + 3) * step_ps + (3 + 1) * FLAG_PS


def test_a_slow_link_sets_the_pace():
    slow = TOY | {"link": TOY["link"] | {"bandwidth": "1 GB/s"}}
    arrival_ps = LAUNCH_PS + (2**16 + 8) * 50 * WIRE_PS + LATENCY_PS
    assert run(send, 2**16, slow).time_ps == arrival_ps + STEP_PS + 2**16 * BYTE_PS


@pytest.mark.parametrize(("protocol", "wire"), [("Simple", 4800), ("LL", 9600), ("LL128", 5120)])
def test_the_calls_protocol_frames_the_data(protocol, wire):
    assert run(send, 4800, protocol=protocol).payload_bytes == wire


def test_no_byte_of_an_odd_size_is_lost_between_passes():
    assert run(chain, 10_000_019).payload_bytes == 3 * 10_000_019


@pytest.mark.parametrize(("waits", "steps"), [(False, 1), (True, 2)])
def test_channels_run_side_by_side_unless_one_waits(waits, steps):
    def copies(plan, n_gpus, size):
        first = plan.channel(0, 0).step(size)
        plan.channel(0, 1).step(size, after=[first] * waits)

    assert run(copies).time_ps == LAUNCH_PS + steps * (STEP_PS + 4096 * BYTE_PS)


def test_a_step_fans_out_and_in():
    def star(plan, n_gpus, size):
        hub = plan.channel(0)
        hub.step(size, send=range(1, n_gpus))
        hub.step(size, recv=range(1, n_gpus))
        for gpu in range(1, n_gpus):
            plan.channel(gpu).step(size, recv=0, send=0)

    hub_ps = STEP_PS + 3 * 4096 * BYTE_PS
    assert run(star).time_ps == LAUNCH_PS + 2 * hub_ps + FLAG_PS + hop_ps(4096)


def test_gpus_count_within_each_group():
    matrix = run(send, groups=[[3, 1], [0, 2]]).traffic_matrix()
    assert (matrix[3, 1], matrix[0, 2], matrix.sum()) == (4096, 4096, 2 * 4096)


def test_each_size_of_group_and_each_call_gets_its_own_plan():
    assert run(chain, groups=[[0, 1], [2, 3, 4]], machine=TOY | {"gpus": 5}).payload_bytes == 12288
    calls = [{"op": "broadcast", "size": f"{size} B", "algorithm": send} for size in (100, 20)]
    assert eidola_par.run(collective(TOY, calls=calls)).payload_bytes == 120


@pytest.mark.parametrize(
    ("path", "dst", "passed"),
    [
        (None, 7, {"nvswitch"}),
        ("pcie", 1, {"pcie"}),
        ("pcie", 7, {"pcie", "cpu"}),
        ("pcie", 9, {"pcie", "nic", "leaf", "spine"}),
        ("network", 7, {"pcie", "nic", "leaf", "spine"}),
        ("network", 8, {"pcie", "nic", "leaf"}),
    ],
)
@pytest.mark.timeout(20, method="thread")  # a write without a route circles for ever
def test_a_path_picks_the_links(path, dst, passed):
    results = run(send, machine=H100, parameters={"dst": dst, "path": path})
    links, names = results.table("links"), results.table("components")["name"]
    kinds = {re.sub(r".*\.|\d", "", names[far]) for far in links["dst"][links["payload_bytes"] > 0]}
    assert kinds == {"gpu", *passed}


@pytest.mark.timeout(20, method="thread")
def test_a_path_by_pcie_comes_in_by_nvlink_if_the_last_node_has_no_other_way():
    """The NIC reaches gpu0 by PCIe only through gpu1, which the last node lacks."""
    cables = [("nic0", "sw0", "pcie"), ("sw0", "gpu1", "pcie"), ("gpu1", "gpu0", "pcie")]
    wiring = [{"a": a, "b": b, "link": link} for a, b, link in [*cables, ("sw0", "gpu0", "nvlink")]]
    link = {"bandwidth": "50 GB/s", "latency": "1 us"}
    machine = {
        "gpus": 3,
        "node": {"gpus": 2, "nics": 1, "switches": ["sw0"], "wiring": wiring},
        "links": dict.fromkeys(["pcie", "nvlink", "network"], link),
        "routing": "static",
    }
    results = run(send, machine=machine, parameters={"dst": 2, "path": "pcie"})
    assert results.table("gpus")["received_bytes"].tolist() == [0, 0, 4096]


def test_the_example_gains_by_the_share_that_leaves_nvlink():
    def time_ps(**shares):
        overrides = {f"workload.parameters.{path}": share for path, share in shares.items()}
        return eidola_par.run(ROOT / "examples/multipath.yaml", overrides=overrides).time_ps

    assert time_ps() / time_ps(pcie=0, network=0) == pytest.approx(1 - 0.05 - 0.05, abs=0.03)


def test_the_snippets_of_the_manual_run(tmp_path):
    page = (ROOT / "docs/guides/algorithms.md").read_text()
    blocks = dict(re.findall(r"^```(\w+)\n(.*?)^```", page, re.MULTILINE | re.DOTALL))
    done = python("-c", blocks["python"], cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    assert "data sent          7 MiB" in done.stdout
    (tmp_path / "pair.xml").write_text(blocks["xml"])
    (tmp_path / "pair.yaml").write_text(blocks["yaml"])
    assert eidola_par.run(tmp_path / "pair.yaml").payload_bytes == 8 * 2**20


def test_gpus_that_all_receive_first_are_named_in_a_deadlock_on_2_ranks(tmp_path):
    (tmp_path / "stuck.py").write_text(
        "def ring(plan, n_gpus, size):\n"
        "    for gpu in range(n_gpus):\n"
        "        plan.channel(gpu).step(size, recv=(gpu - 1) % n_gpus, send=(gpu + 1) % n_gpus)\n"
    )
    source = collective(TOY, op="all_gather", size="1 KiB", algorithm="stuck.py:ring")
    (tmp_path / "stuck.yaml").write_text(repr(source))
    done = eidola("run", "stuck.yaml", ranks=2, cwd=tmp_path, timeout=30)
    assert done.returncode == 3
    assert "deadlock at 5 us" in done.stderr
    assert done.stderr.count("waits for data in call 0, all_gather") == 4
    assert not list(tmp_path.glob("*.h5"))


def test_a_sender_may_be_8_steps_ahead_but_not_9():
    def swap(plan, n_gpus, size, steps):
        for gpu in (0, 1):
            channel = plan.channel(gpu)
            for end in ["send"] * steps + ["recv"] * steps:
                channel.step(size, **{end: 1 - gpu})

    assert run(swap, parameters={"steps": 8}).payload_bytes == 16 * 4096
    with pytest.raises(eidola_par.DeadlockError, match="waits for room to send"):
        run(swap, parameters={"steps": 9})


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda c: c(4), "there is no GPU 4 in a group of 4"),
        (lambda c: c(0, 128), "numbered from 0 to 127"),
        (lambda c: c(0, path="pci"), "Did you mean 'pcie'?"),
        (lambda c: c(0).step(-1), "the size, -1, is out of range"),
        (lambda c: c(0).step(1.5), "TypeError"),
        (lambda c: c(0).step(1, send=0), "GPU 0 has no peer 0"),
        (lambda c: c(0).step(1, recv=[1, -1]), "GPU 0 has no peer -1"),
        (lambda c: c(0).step(1, after=c(1).step(1)), "only steps of the same GPU"),
    ],
)
def test_a_bad_call_is_refused_at_its_line(write, cause):
    place = f"{__file__}, line {write.__code__.co_firstlineno}: "
    with pytest.raises(eidola_par.InputError, match=f"{re.escape(place)}.*{re.escape(cause)}"):
        run(lambda plan, n_gpus, size: write(plan.channel))


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda c: c(0), "it has no steps"),
        (lambda c: c(0).step(1, send=1), "channel 0 from GPU 0 to GPU 1 has 1 sends, but 0"),
        (lambda c: c(1, 2).step(1, recv=0), "channel 2 from GPU 0 to GPU 1 has 0 sends, but 1"),
        (lambda c: (c(0).step(1, send=1), c(1).step(2, recv=0)), "has 1 B, but its receive 2 B"),
        (lambda c: (c(0).step(1, send=1), c(0).step(1, send=1)), "two channels of GPU 0 use"),
        (lambda c: (c(0, path="pcie").step(1, send=1), c(1).step(1, recv=0)), "different paths"),
    ],
)
def test_ends_that_disagree_are_refused_before_the_run(write, cause):
    with pytest.raises(eidola_par.InputError, match=f"workload.algorithm: .*{cause}"):
        run(lambda plan, n_gpus, size: write(plan.channel))


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"channels": 2}, "channels: does not apply to your own algorithm"),
        ({"root": 1}, "root: does not apply to your own algorithm"),
        ({"parameters": {"typo": 1}}, "unexpected keyword argument 'typo'"),
        ({"parameters": {"path": "network"}, "machine": H100 | {"nodes": 1}}, "has no network"),
    ],
)
def test_settings_that_cannot_apply_are_refused(keys, cause):
    with pytest.raises(eidola_par.InputError, match=cause):
        run(send, **keys)

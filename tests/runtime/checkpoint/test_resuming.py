"""A run that is stopped and resumed, on any number of ranks, gives the unbroken run's results."""

import io
import random

import numpy as np
import pytest
from harness import LINK, ROOT, pattern, run_marked, scenario
from peer_kernels import PEER_SCENARIOS, REDUCING
from random_fabrics import random_ethernet, random_fabric, random_tree
from random_steps import random_pipeline, random_scenario

from eidola_par import DeadlockError, Results
from eidola_par.errors import StoppedError
from eidola_par.mpi.comm import MpiComm
from eidola_par.runtime.checkpoint.checkpointer import Saving, open_checkpoint
from eidola_par.runtime.launch import join_world
from eidola_par.runtime.run import execute
from eidola_par.scenario.load import load_scenario

EXAMPLES = ROOT / "examples"
NODES = {"topology": "dgx-h100", "nodes": 2, "gpus_per_node": 3}
FLOWS = {"simulation": {"reuse": "always"}}
JITTER = {"launch": "1 us", "compute": "30%"}
MODEL = {"layers": 2, "hidden": 256, "heads": 4, "sequence": 128, "vocab": 1024}
CALLS = [
    {"op": "all_reduce", "size": "200 KiB", "gpus": [0, 1, 4], "algorithm": "Tree"},
    {"op": "all_reduce", "size": "900 KiB", "algorithm": "NVLSTree"},
    {"op": "all_to_all", "size": "100003 B", "stream": 1},
]


def on_nodes(workload, **more):
    return {"version": 1, "machine": NODES, "workload": workload, **more}


def kernel(kind, wait, **keys):
    workload = {"kind": kind, "workgroups": 6, "wait": wait, **keys}
    return scenario(workload, "ring", gpus=4, jitter=JITTER)


def llm(reuse):
    parallel = {"tp": 1, "pp": 2, "dp": 3}
    step = {"kind": "llm", "model": MODEL, "parallel": parallel, "batch": {"micro": 1, "global": 6}}
    return on_nodes(step, simulation={"reuse": reuse})


KINDS = {
    "pattern": scenario(pattern("all_to_all", "300 KiB", steps=2), gpus=5, burst="packet"),
    "unflagged": scenario(pattern("all_to_all"), "full-mesh", gpus=3),
    "profile": scenario({"kind": "profile", "path": str(EXAMPLES / "pipeline.csv")}),
    "gemv_allreduce": kernel("gemv_allreduce", "spin", m=600, k=512, detailed=[1]),
    "gemm_alltoall": kernel("gemm_alltoall", "backoff", m=500, n=200, k=64, tile=64),
    "embedding_alltoall": kernel("embedding_alltoall", "monitor", batch=60, tables=8, dim=64),
    "kernel": load_scenario(EXAMPLES / "producer-consumer.yaml").resolved,
    "collective": on_nodes({"kind": "collective", "calls": CALLS}),
    "detailed": on_nodes({"kind": "collective", **CALLS[0], "detailed": "all"}),
    "trace": scenario({"kind": "trace", "path": str(EXAMPLES / "gpipe.goal")}, gpus=3),
    "llm": llm("never"),
    "flows": llm("always"),
    **{f"step{n}": random_scenario(n, 256, [16]) | FLOWS for n in (2, 3, 8, 13, 15, 22)},
    **{f"pipeline{n}": random_pipeline(n) for n in range(3)},
    "flows beside a kernel": {
        "version": 1,
        "machine": {"topology": "star", "gpus": 7, "buffer": "64 KiB", "link": LINK},
        "jobs": [
            {"gpus": [0, 3, 4, 6], "workload": pattern("incast", "200 KiB", steps=4)},
            {"gpus": [1, 2, 5], "workload": {"kind": "gemv_allreduce", "m": 600, "k": 512}},
        ],
    }
    | FLOWS,
    "jobs": {
        "version": 1,
        "machine": NODES,
        "jobs": [
            {"gpus": [5, 0, 3], "workload": pattern("ring", steps=3)},
            {"gpus": 2, "start": "3 us", "workload": pattern("incast")},
        ],
    },
    **PEER_SCENARIOS,
    **{f"fabric{seed}": random_fabric(7_000 + seed) for seed in range(16)},
    **{f"tree{seed}": random_tree(7_000 + seed) for seed in range(6)},
    **{f"ethernet{seed}": random_ethernet(7_000 + seed) for seed in range(18)},
}


def finish(source, mpi, **options):
    """The results, or the message of a machine that is cut in two."""
    source = source | {"record": {"timeline": True, "profile": True}}
    try:
        content = execute(source, [], None, mpi, warn=lambda text: None, **options)
    except DeadlockError as error:
        return str(error).partition(":")[2]
    return Results(io.BytesIO(mpi.from_root(lambda: content)), "results")


def go_on(path, mpi, **options):
    with open_checkpoint(path, mpi, allowed=None) as origin:
        return finish(origin.header["scenario"], mpi, origin=origin, **options)


def assert_same(found, unbroken):
    if isinstance(unbroken, str):
        assert found == unbroken
        return
    for key in ("time_ps", "digest", "events", "packet_hops", "flag_reads", "warnings"):
        assert getattr(found, key) == getattr(unbroken, key), key
    for table in set(unbroken.tables) - {"ranks"}:
        np.testing.assert_equal(found.table(table), unbroken.table(table), err_msg=table)
    path = found.table("critical_path")
    assert path["duration_ps"].sum() == found.time_ps
    assert path["duration_ps"].min(initial=1) > 0


def moments(name, unbroken, count):
    time_ps = 800_000 if isinstance(unbroken, str) else unbroken.time_ps
    return sorted(random.Random(name).sample(range(time_ps), count))


@pytest.mark.parametrize("name", KINDS)
def test_a_run_may_be_stopped_again_and_again(name, tmp_path):
    unbroken, path = finish(KINDS[name], MpiComm()), tmp_path / "run.ckpt"
    for number, time_ps in enumerate(moments(name, unbroken, 4)):
        saving = Saving(path=path, name="run", stop_at_ps=time_ps)
        with pytest.raises(StoppedError) as stop:
            (go_on if number else finish)(path if number else KINDS[name], MpiComm(), saving=saving)
        assert stop.value.time_ps == time_ps
    assert_same(go_on(path, MpiComm()), unbroken)


def test_a_run_may_be_stopped_during_reducing_loads(tmp_path):
    unbroken, path = finish(REDUCING, MpiComm()), tmp_path / "run.ckpt"
    for time_ps in range(4_000_000, 14_000_000, 1_500_000):
        with pytest.raises(StoppedError):
            finish(REDUCING, MpiComm(), saving=Saving(path=path, name="", stop_at_ps=time_ps))
        assert_same(go_on(path, MpiComm()), unbroken)


@pytest.mark.mpi(min_size=3)
@pytest.mark.parametrize("name", KINDS)
def test_a_run_that_stopped_on_2_ranks_goes_on_on_1_and_on_3(name, tmp_path, monkeypatch):
    if len(name) % 2:  # batches are relayed
        monkeypatch.setattr("eidola_par.runtime.setup.exchange.LEAST_SAVING", 0)
        monkeypatch.setattr("eidola_par.runtime.setup.exchange.RADIX", 2)
    world = join_world()
    path, pair = world.from_root(lambda: tmp_path / "run.ckpt"), world.comm.Split(world.rank > 1)
    unbroken = world.on_root(lambda: finish(KINDS[name], MpiComm()))
    (time_ps,) = world.from_root(lambda: moments(name, unbroken, 1))

    def stop():
        with pytest.raises(StoppedError):
            finish(
                KINDS[name], MpiComm(pair), saving=Saving(path=path, name="", stop_at_ps=time_ps)
            )

    world.together(lambda: world.rank > 1 or stop())
    on_three = go_on(path, world)
    world.on_root(lambda: assert_same(on_three, unbroken))
    world.on_root(lambda: assert_same(go_on(path, MpiComm()), unbroken))


@pytest.mark.mpi(min_size=3)
def test_an_idle_rank_can_ask_for_a_stop(tmp_path, monkeypatch):
    monkeypatch.setattr("eidola_par.runtime.checkpoint.checkpointer._LOOK_S", 0.05)
    world, source = join_world(), scenario(pattern("ring", "1 KiB", steps=10**6), gpus=2)
    path = world.from_root(lambda: tmp_path / "run.ckpt")
    with pytest.raises(StoppedError):
        finish(
            source,
            world,
            saving=Saving(path=path, name="", is_asked_to_stop=lambda: world.rank == 2),
        )


@pytest.mark.parametrize(("ranks", "choice"), [(3, "--share=0.5"), (3, "-kidle")])
def test_under_mpiexec(ranks, choice):
    run_marked(__file__, choice, ranks=ranks)

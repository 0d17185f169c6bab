"""Seeded random LLM steps on crowded fabrics, small enough to run in bursts too."""

import random

from eidola_par.machine.generators.table import build_topology
from eidola_par.scenario.load import load_scenario

LINK = {"bandwidth": "400 Gb/s", "latency": "1 us"}


def random_machine(rng, gpus):
    leaves = {"topology": "leaf-spine", "gpus_per_leaf": rng.choice([4, 8]), "link": LINK}
    nodes = {
        "gpus_per_node": 4,
        "radix": rng.choice([4, 8]),
        "oversubscription": rng.choice([1, 3]),
    }
    machine = rng.choice(
        [
            leaves | {"spines": rng.choice([1, 2, 4, 8])},
            leaves | {"spines": rng.choice([2, 4])},
            {"topology": "fat-tree", "radix": 4 if gpus == 16 else 8, "link": LINK},
            {"topology": "torus", "dims": [4, gpus // 4], "link": LINK},
            {"topology": "dragonfly", "gpus_per_router": 2, "routers_per_group": 4, "link": LINK},
            {"topology": "star", "link": LINK},
            {"topology": "dgx-h100", **nodes},
            {"topology": "dgx-a100", "rails": 1, **nodes},
        ]
    )
    routing = rng.choice(["ecmp", "ecmp", "ecmp", "static", "static", "spray", "adaptive"])
    return machine | {"gpus": gpus, "routing": routing}


def random_step(rng, gpus, hidden):
    tp, pp = rng.choice([(1, 1), (2, 1), (4, 1), (1, 2), (2, 2), (1, 4), (4, 2)][: 4 + gpus // 5])
    dp = gpus // (tp * pp)
    model = {"layers": 4 * rng.choice([1, 2]), "hidden": hidden, "heads": 16, "vocab": 4096}
    parallel = {"tp": tp, "pp": pp, "zero": rng.choice([0, 1, 2, 3, 3] if pp == 1 else [0, 1])}
    if rng.random() < 0.3 and dp > 1:
        model |= {"experts": 8, "top_k": 2, "ffn": hidden}
        parallel["ep"] = min(dp, rng.choice([2, 4, 8]))
    return {
        "kind": "llm",
        "model": model | {"sequence": rng.choice([1024, 2048, 4096])},
        "parallel": parallel,
        "batch": {"global": dp * pp * rng.choice([1, 2])},
    }


def random_faults(rng, machine, span_ms):
    source = {"version": 1, "machine": machine, "workload": random_step(rng, machine["gpus"], 256)}
    topology = build_topology(load_scenario(source).machine)
    names, faults = topology.names(), []
    for a, b in rng.sample(topology.ends.tolist(), rng.choice([0, 0, 1, 2])):
        link = {"link": [names[a], names[b]]}
        begin, end = (f"{t:.3f} ms" for t in sorted(rng.uniform(0, span_ms) for _ in range(2)))
        faults += rng.choice(
            [
                [link | {"slowdown": rng.choice([2, 4])}],
                [link | {"at": begin, "slowdown": rng.choice([2, 8])}],
                [link | {"at": begin, "slowdown": 10**4}, link | {"at": end, "slowdown": 1}],
                [link | {"at": begin, "state": "down"}, link | {"at": end, "state": "up"}],
            ]
        )
    return faults


def random_scenario(seed, hidden=2048, sizes=(16, 32)):
    rng = random.Random(seed)
    gpus = rng.choice(sizes)
    machine, order = random_machine(rng, gpus), list(range(gpus))
    count = rng.choice([1, 1, 2])
    if count == 2:  # blocks of GPUs take turns, so that the jobs share links
        block = rng.choice([2, 4])
        order.sort(key=lambda gpu: gpu // block % 2)
    each = gpus // count
    jobs = [
        {"gpus": order[n * each :][:each], "workload": random_step(rng, each, hidden)}
        for n in range(count)
    ]
    faults = random_faults(rng, machine, hidden / 80)
    return {"version": 1, "seed": seed, "machine": machine, "jobs": jobs, "faults": faults}


def random_pipeline(seed):
    """As flows, with enough micro-batches to keep its small stages busy."""
    rng = random.Random(seed)
    gpus = rng.choice([16, 32])
    machine = random_machine(rng, gpus) | rng.choice([{}, {}, {"buffer": "1 MiB"}])
    tp, pp = rng.choice([(1, 8), (2, 4), (2, 8), (4, 4)])
    parallel = {"tp": tp, "pp": pp, "zero": rng.choice([0, 1])}
    parallel |= rng.choice([{}, {}, {"interleave": 2}, {"schedule": "zero-bubble"}])
    workload = {
        "kind": "llm",
        "model": {"layers": 16, "hidden": 2048, "heads": 16, "vocab": 4096, "sequence": 2048},
        "parallel": parallel,
        "batch": {"micro": 1, "global": gpus // tp * rng.choice([2, 6])},
        "software": {"overlap": {"pp": rng.random() < 0.6}},
    }
    faults = random_faults(rng, machine, 60)
    faults += rng.choice([[], [], [{"gpu": 5, "slowdown": 1.3}], [{"noise": "20 us"}]])
    source = {"version": 1, "seed": seed, "machine": machine, "workload": workload}
    return source | {"faults": faults, "simulation": {"reuse": "always"}}

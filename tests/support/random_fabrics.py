"""Seeded random machines, loads and faults, as scenarios."""

import random

from harness import pattern, scenario

from eidola_par.machine.generators.table import build_topology
from eidola_par.scenario.load import load_scenario
from eidola_par.scenario.shipped import shipped_names

SHAPES = ["torus", "dragonfly", "fat-tree", "leaf-spine", "ring", "grid", "preset", "cabled"]


def random_machine(rng, shape):
    link = {"bandwidth": "400 Gb/s", "latency": f"{rng.choice([30, 200, 1000])} ns"}
    machine = {"topology": shape, "gpus": rng.randint(2, 40), "link": link}
    if shape == "torus":
        dims = [rng.randint(1, 5) for _ in range(rng.randint(1, 2))]
        machine = {"topology": shape, "dims": [*dims, rng.randint(2, 5)], "link": link}
    elif shape == "grid":
        shapes = rng.choices(["ring", "switch", "full-mesh"], k=rng.randint(1, 3))
        dimensions = [{"shape": s, "gpus": rng.randint(2, 4), "link": "a"} for s in shapes]
        machine = {"topology": shape, "dimensions": dimensions, "links": {"a": link}}
    elif shape == "leaf-spine":
        machine |= {"gpus_per_leaf": rng.randint(1, 6), "spines": rng.randint(1, 4)}
    elif shape == "fat-tree":
        machine |= {"radix": rng.randint(4, 9), "oversubscription": rng.choice([1, 1.5, 3])}
    elif shape == "dragonfly":
        machine |= {"gpus_per_router": 2, "routers_per_group": rng.randint(3, 5), "global_links": 2}
    elif shape in ("preset", "cabled"):
        name = rng.choice(shipped_names())
        machine = {"topology": name, "gpus": rng.randint(2, 30), "gpus_per_node": rng.randint(1, 4)}
        machine |= {"nics_per_node": rng.choice([1, 3, 4, 16])}
        if shape == "cabled":
            wiring = [
                {"a": "node0..29", "b": "leaf0..6", "link": "network", "evenly": True},
                {"a": "leaf0..6", "b": "top0..1", "link": "network", "count": 2},
            ]
            machine["network"] = {"switches": ["leaf0..6", "top0..1"], "wiring": wiring}
        elif name in ("alps", "frontier"):
            machine |= {"nodes_per_router": rng.randint(1, 3), "routers_per_group": 2}
        else:
            machine |= {"radix": rng.choice([4, 8, 64]), "rails": 1 if rng.random() < 0.3 else None}
        if name.endswith("nvl72"):
            machine["domain"] = {"nodes": 3}
    return machine


def random_fabric(seed, outages=True):
    rng = random.Random(seed)
    machine = random_machine(rng, SHAPES[seed % len(SHAPES)]) | {
        "routing": rng.choice(["ecmp", "static", "spray", "adaptive"]),
        "buffer": rng.choice(["unbounded", "4096 B", "10000 B", "64 KiB"]),
        "switch": {"mode": rng.choice(["cut-through", "store-and-forward"])},
    }
    name = rng.choice(["all_to_all", "all_to_all", "permutation", "incast"])
    workload = pattern(name, f"{rng.randint(1, 30_000)} B", steps=rng.randint(1, 2))
    source = scenario(workload, burst=rng.choice(["packet", "9 KiB", "auto"]), seed=seed)
    source["machine"] = machine
    topology = build_topology(load_scenario(source).machine)
    names, links = topology.names(), topology.ends.tolist()
    effects = [{"slowdown": 3}, *[{"state": "down"}] * (2 * outages)]
    source["faults"] = [
        {"link": [names[a], names[b]], "at": f"{rng.choice([0, 900, 2500, 6000])} ns"}
        | rng.choice(effects)
        for a, b in rng.sample(links, min(len(links), rng.randint(0, 4)))
    ] + [{"noise": "200 ns"}] * (rng.random() < 0.2)
    source["faults"] += [
        fault | {"state": "up", "at": f"{rng.choice([6001, 6500, 20_000])} ns"}
        for fault in source["faults"]
        if "state" in fault and rng.random() < 0.4
    ]
    return source


def random_tree(seed):
    """A machine whose ports can have leads, with latencies that differ from link to link."""
    rng = random.Random(f"tree {seed}")
    machine = random_machine(rng, ["fat-tree", "leaf-spine"][seed % 2])
    if seed % 3:
        preset = rng.choice(["dgx-h100", "dgx-a100"])
        machine = {"topology": preset, "nodes": rng.randint(4, 14), "gpus_per_node": 2}
        machine |= {"nics_per_node": rng.choice([1, 2, 4]), "radix": rng.choice([4, 6, 8, 64])}
        kinds = ("nvlink", "pcie", "network")
        machine["links"] = {kind: {"latency": f"{rng.randint(20, 700)} ns"} for kind in kinds}
    machine["routing"] = rng.choice(["ecmp", "static"])
    machine["switch"] = {
        "mode": rng.choice(["cut-through", "store-and-forward"]),
        "latency": f"{rng.choice([0, 77, 1100] if seed % 3 else [1100, 2500])} ns",
    }
    size, op = f"{rng.randint(1, 30_000)} B", rng.choice(["all_reduce", "all_to_all"])
    workloads = [
        pattern(rng.choice(["all_to_all", "ring", "incast"]), size, steps=3),
        {"kind": "collective", "op": op, "size": f"{rng.randint(1, 60)} KiB"},
        {"kind": "gemv_allreduce", "m": 600, "k": 512, "workgroups": 3},
    ]
    source = scenario(rng.choice(workloads), burst=rng.choice(["packet", "auto"]), seed=seed)
    return source | {"machine": machine}


def random_ethernet(seed):
    """With thresholds so low that small messages are marked, paused and trimmed."""
    rng, source = random.Random(f"ethernet {seed}"), random_fabric(seed)
    transport = [
        {"kind": "pfc", "pause_at": "0.02%", "queue_pairs": rng.choice([1, 3])},
        {"kind": "roce", "pause_at": "0.05%", "kmin": "4 kB", "kmax": "40 kB", "queue_pairs": 2},
        {"kind": "ultra-ethernet", "queue": "20 kB"},
    ][seed % 3]
    machine = source["machine"]
    machine["transport"] = transport | {"loss": rng.choice(["0%", "2%"]), "retries": 30}
    machine["routing"] = rng.choice(["ecmp", "static", "spray" if seed % 3 == 2 else "ecmp"])
    if "nics_per_node" not in machine:
        del machine["buffer"]
    return source

"""Seeded random machines and programs, as plain data, and a way to run them on the core."""

import io
import random
from collections import deque
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from harness import pattern, scenario

from eidola_par import Results
from eidola_par.machine.topology import UNGROUPED, Cabling, Route, Topology
from eidola_par.mpi.comm import MpiComm
from eidola_par.programs.program import Launch, Program
from eidola_par.programs.workload import Workload
from eidola_par.results.destination import Destination
from eidola_par.results.writer import write_results
from eidola_par.runtime.setup.partition import Partition
from eidola_par.runtime.setup.split_switches import SPLIT, split_switches
from eidola_par.runtime.simulation import Simulation
from eidola_par.scenario.links import LinkSpec
from eidola_par.scenario.load import load_scenario
from eidola_par.workloads.kinds import lower_workload


class Case(NamedTuple):
    seed: int
    gpus: int
    links: list  # (component, component, link)
    ports: list  # for each component: (far component, link) for each of its ports
    programs: list  # (gpu, operations)

    def next_ports(self, component, dst):
        """The ports that lie on a shortest path."""
        hops, frontier = {dst: 0}, deque([dst])
        while frontier:
            near = frontier.popleft()
            for far, _ in self.ports[near]:
                if far not in hops:
                    hops[far] = hops[near] + 1
                    frontier.append(far)
        return [
            i for i, (far, _) in enumerate(self.ports[component]) if hops[far] < hops[component]
        ]


def random_case(seed):
    rng = random.Random(seed)
    gpus = rng.randint(2, 9)
    is_round = rng.random() < 0.5  # round numbers make events coincide
    components = gpus + rng.randint(0, 4)
    links = random_links(rng, components, is_round)
    return case_of(seed, gpus, components, links, random_programs(rng, gpus, is_round))


def case_of(seed, gpus, components, links, programs):
    ports = [[] for _ in range(components)]
    for a, b, link in links:
        ports[a].append((b, link))
        ports[b].append((a, link))
    ports = [sorted(own, key=lambda port: port[0]) for own in ports]
    return Case(seed, gpus, links, ports, programs)


def random_links(rng, components, is_round):
    def link():
        if is_round:
            return LinkSpec(
                bytes_per_s=rng.choice([1, 2]) * 256 * 10**8,
                latency_ps=rng.choice([1, 2, 10]) * 10_000,
                packet_bytes=256,
                header_bytes=0,
            )
        return LinkSpec(
            bytes_per_s=rng.randint(10**9, 10**12),
            latency_ps=rng.choice([1_000, rng.randint(5_000, 900_000)]),
            packet_bytes=256,
            header_bytes=rng.randint(0, 40),
        )

    kinds = [link() for _ in range(rng.randint(1, 3))]
    order = rng.sample(range(components), components)
    edges = [(order[i], rng.choice(order[:i])) for i in range(1, components)]  # a tree
    edges += [rng.sample(order, 2) for _ in range(rng.randint(0, components))]
    return [(a, b, rng.choice(kinds)) for a, b in edges]


def random_programs(rng, gpus, is_round):
    """A wait asks only for what earlier operations add, so no case can deadlock."""
    programs = [(rng.randrange(gpus), []) for _ in range(rng.randint(2, 2 * gpus))]
    added = {}
    for _ in range(rng.randint(20, 120)):
        gpu, operations = rng.choice(programs)
        dst, flag = rng.randrange(gpus), rng.randrange(3)
        size = 256 * rng.randint(0, 8) if is_round else rng.choice([0, 1, rng.randint(2, 9_000)])
        duration = 10_000 * rng.randint(0, 9) if is_round else rng.randint(0, 2_000_000)
        kind = rng.choice(["put", "put", "flagged", "signal", "wait", "compute", "until", "drain"])
        if kind in ("flagged", "signal"):
            added[dst, flag] = added.get((dst, flag), 0) + 1
        operations.append(
            {
                "put": ("put", dst, size, None),
                "flagged": ("put", dst, size, flag),
                "signal": ("signal", dst, flag),
                "wait": ("wait", flag, rng.randint(0, added.get((gpu, flag), 0))),
                "compute": ("compute", duration),
                "until": ("until", duration * rng.choice([1, 1, 1_000])),
                "drain": ("drain",),
            }[kind]
        )
    return programs


class CaseTopology(Topology):
    def __init__(self, spec, case):
        kinds = {str(link): link for _, _, link in case.links}
        cabling = Cabling(spec := replace(spec, links=kinds))
        for a, b, link in case.links:
            cabling.join(a, b, str(link))
        super().__init__(spec, len(case.ports), cabling)
        self.case = case

    def routes(self, component):
        ecmp_groups = (tuple(self.case.next_ports(component, dst)) for dst in range(self.gpus))
        return [Route(0, tuple(ecmp_groups))]

    def other_names(self):
        return [f"switch{i}" for i in range(len(self.case.ports) - self.gpus)]


def to_program(operations, burst_bytes):
    program = Program()
    for name, *arguments in operations:
        if name == "put":
            dst, size, flag = arguments
            program.put(dst, size, burst_bytes, flag=-1 if flag is None else flag, add=True)
        elif name == "signal":
            program.signal(*arguments, add=True)
        else:
            getattr(program, name)(*arguments)
    return program


def run_programs(source, programs, mpi=None, **replacements):
    """Run (gpu, Program) pairs on a scenario's machine."""

    def lower(context):
        own = [Launch(p, np.array([gpu])) for gpu, p in programs if gpu in context.gpus]
        return Workload(launches=own, payload_bytes=0, burst_bytes=1, description="programs")

    return simulate(load_scenario(source), mpi, lower=lower, **replacements)


def run_case(case, burst_bytes=1, mpi=None, owners=None, faults=(), **machine):
    link = {"packet": "256 B"}
    source = scenario(pattern("ring"), gpus=case.gpus, seed=case.seed, link=link, **machine)
    source["faults"] = faults
    topology = CaseTopology(load_scenario(source).machine, case)
    programs = [(gpu, to_program(operations, burst_bytes)) for gpu, operations in case.programs]
    return run_programs(source, programs, mpi, topology=topology, owners=owners)


def simulate(loaded, mpi=None, lower=lower_workload, **replacements):
    """Of the switches that `owners` gives to an even rank, those that can be are split."""
    mpi, owners = mpi or MpiComm(), replacements.get("owners")
    if owners is not None:
        whole = Partition(loaded, MpiComm(), replacements.get("topology"))
        groups = np.where(owners % 2, 0, UNGROUPED)
        is_split = split_switches(whole.topology, whole.schedule, groups)
        replacements["owners"] = np.where(is_split, SPLIT, owners)
    outcome = Simulation(loaded, Partition(loaded, mpi, **replacements), lower).run()
    content = write_results(outcome, Destination(None), mpi, 0)
    return Results(io.BytesIO(mpi.from_root(lambda: content)), "results")

"""When links change: the scenario's faults, matched to a topology's links."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np

from eidola_par.errors import quoted, suggestion
from eidola_par.machine.topology import Topology
from eidola_par.scenario.faults import Fault, LinkFault
from eidola_par.scenario.units import TIME

MAX_OUTAGE_TIMES = 64  # each needs routes of its own

_NAMES_SHOWN = 8


class Change(NamedTuple):
    at_ps: int
    link: int
    bytes_per_s: int  # nominal; 0 if it goes down


@dataclass(frozen=True, slots=True)
class Schedule:
    topology: Topology
    changes: Sequence[Change]  # in order of time

    def outage_times(self) -> list[int]:
        return sorted({change.at_ps for change in self.changes if not change.bytes_per_s})

    def down_at(self, time_ps: int) -> set[int]:
        return {link for at_ps, link, rate in self.changes if at_ps <= time_ps and not rate}

    def isolations(self) -> dict[int, int]:
        """When each switch that does so loses its last path to any GPU.

        Such a switch still sends what it holds, as if it had been drained, so nothing is lost.
        """
        since: dict[int, int] = {}
        for time_ps in self.outage_times():
            down = self.down_at(time_ps)
            for end in np.unique(self.topology.ends[sorted(down)]).tolist():
                if end not in since:
                    reached = self._reach(end, down, until_gpu=True)
                    if min(reached) >= self.topology.gpus:
                        since = dict.fromkeys(reached, time_ps) | since
        return since

    def describe_cut(self, time_ps: int, src: int, dst: int) -> str:
        """For two GPUs with no path between them at this time."""
        down, names = self.down_at(time_ps), self.topology.names()
        side = min((self._reach(gpu, down) for gpu in (src, dst)), key=len)
        ends = {link: self.topology.ends[link].tolist() for link in sorted(down)}
        cut = {link: (a, b) for link, (a, b) in ends.items() if (a in side) != (b in side)}
        since_ps = max(c.at_ps for c in self.changes if c.link in cut and c.at_ps <= time_ps)
        gpus = [names[gpu] for gpu in sorted(side) if gpu < self.topology.gpus]
        links = [f"{names[a]} - {names[b]}" for a, b in cut.values()]
        return (
            f"the machine is cut in two from {TIME.show(since_ps)} on, "
            f"and a write from {names[src]} cannot reach {names[dst]}\n"
            f"  cut off: {_some(gpus)}\n  links down: {_some(links)}"
        )

    def _reach(self, start: int, down: set[int], *, until_gpu: bool = False) -> set[int]:
        topology, reached, frontier = self.topology, {start}, [start]
        while frontier:
            component = frontier.pop()
            if until_gpu and component < topology.gpus:
                break
            for port in range(*topology.first_ports[component : component + 2]):
                far = int(topology.far[port])
                if far not in reached and topology.port_links[port] not in down:
                    reached.add(far)
                    frontier.append(far)
        return reached


def schedule_of(faults: Sequence[Fault], topology: Topology) -> Schedule:
    link_faults = [fault for fault in faults if isinstance(fault, LinkFault)]
    names = topology.names() if link_faults else []
    numbers = {name: number for number, name in enumerate(names)}
    changes: list[Change] = []
    down: set[int] = set()
    outage_times: set[int] = set()
    slowed: set[tuple[int, int]] = set()
    for fault in sorted(link_faults, key=lambda fault: fault.at_ps):
        for link in _links_of(fault, topology, names, numbers):
            rate = fault.bytes_per_s
            if rate is None:
                rate = max(1, topology.links[topology.kinds[link]].bytes_per_s // fault.slowdown)
            if rate and link not in down and (fault.at_ps, link) in slowed:
                raise fault.place.error("another fault changes this link's speed at the same time")
            slowed.add((fault.at_ps, link))
            if link not in down:
                changes.append(Change(fault.at_ps, link, rate))
            elif rate:
                raise fault.place.error("the link is down by then, and stays down")
            if not rate:
                down.add(link)
                outage_times.add(fault.at_ps)
        if len(outage_times) > MAX_OUTAGE_TIMES:
            raise fault.place.error(f"links go down at more than {MAX_OUTAGE_TIMES} times")
    return Schedule(topology, changes)


def _links_of(
    fault: LinkFault, topology: Topology, names: Sequence[str], numbers: dict[str, int]
) -> Iterator[int]:
    ends = []
    for name in fault.ends:
        if name not in numbers:
            others = islice(names[topology.gpus :], 24)
            fix = suggestion(name, [*names[: min(2, topology.gpus)], *others])
            raise fault.place.error(
                f"the machine has no {quoted(name)}", f"{fix} eidola topology show lists them all."
            )
        ends.append(numbers[name])
    far_ends = topology.far_ends(ends[0])
    ports = np.flatnonzero(far_ends == ends[1]) if len(ends) > 1 else np.arange(len(far_ends))
    if not len(ports):
        raise fault.place.error(
            f"no link joins {' and '.join(fault.ends)}",
            f"{fault.ends[0]} is joined to {_some([names[far] for far in far_ends]) or 'nothing'}.",
        )
    yield from topology.port_links[topology.first_ports[ends[0]] + ports].tolist()


def _some(names: Sequence[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")

"""When links change: the scenario's faults, matched to a topology's links."""

import heapq
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from string import digits
from typing import NamedTuple

import numpy as np

from eidola_par.errors import nearest_choice, quoted
from eidola_par.machine.topology import Topology
from eidola_par.scenario.faults import Fault, LinkFault, LossFault
from eidola_par.scenario.transport import ALL_LOST
from eidola_par.scenario.units import TIME

_NAMES_SHOWN = 8


class Change(NamedTuple):
    at_ps: int
    link: int
    bytes_per_s: int  # nominal; 0 if it goes down


class Outage(NamedTuple):
    """A moment at which links go down or come back, so that routes change.

    A switch that loses its last path to any GPU is isolated. It still sends what it holds, as if
    it had been drained, so nothing is lost.
    """

    at_ps: int
    lost: list[int]  # links
    restored: list[int]
    isolated: set[int]  # switches
    rejoined: set[int]


@dataclass(frozen=True)
class FaultSchedule:
    topology: Topology
    changes: Sequence[Change]  # in order of time, with at most one for a link at one time
    outages: Sequence[Outage]
    idle: Sequence[LinkFault]  # that bring up a link which is not down
    losses: Mapping[int, int] = field(default_factory=dict)  # of links that have their own
    idle_losses: Sequence[LossFault] = ()  # that name no link of Ethernet

    @cached_property
    def most_loss(self) -> float:
        """The largest share of its packets that any link loses at random."""
        ethernet = self.topology.ethernet
        return max([ethernet.loss, *self.losses.values()]) / ALL_LOST if ethernet else 0

    @cached_property
    def loses_packets(self) -> bool:
        """At random, or with a link of Ethernet that fails during the run."""
        ethernet = self.topology.ethernet
        failing = [link for outage in self.outages if outage.at_ps for link in outage.lost]
        return bool(ethernet and (self.most_loss or ethernet.is_ethernet[failing].any()))

    @cached_property
    def slowest_pace(self) -> float:
        """The least share of its usual speed that any link has while it is up."""
        links, kinds = self.topology.links, self.topology.kinds
        paces = (rate / links[kinds[link]].bytes_per_s for _, link, rate in self.changes if rate)
        return min([1, *paces])

    @cached_property
    def steady(self) -> "FaultSchedule":
        """Each link at its fastest, for the whole run."""
        links, kinds, fastest = self.topology.links, self.topology.kinds, dict[int, int]()
        for at_ps, link, rate in self.changes:
            usual = links[kinds[link]].bytes_per_s
            fastest[link] = max(rate, fastest.get(link, usual * (at_ps > 0 or not rate)))
        changed = {change.link for change in self.changes if change.at_ps or not change.bytes_per_s}
        changes = [
            Change(0, link, rate)
            for link, rate in fastest.items()
            if link not in changed or rate > links[kinds[link]].bytes_per_s
        ]
        return self if changes == self.changes else FaultSchedule(self.topology, changes, (), ())

    def outage_bounds(self) -> Iterator[int]:
        """Yield the times at which a first link goes down, and at which the last comes back."""
        down = 0
        for outage in self.outages:
            earlier, down = down, down + len(outage.lost) - len(outage.restored)
            if not (earlier and down):
                yield outage.at_ps

    def port_changes(self) -> Iterator[tuple[int, Change]]:
        """Each change with the component at either end, but for isolated ones."""
        outages = {outage.at_ps: outage for outage in self.outages}
        still_sending: dict[int, set[int]] = {}  # by isolated switch, its links that are down
        for at_ps, changes in groupby(self.changes, lambda change: change.at_ps):
            outage = outages.get(at_ps)
            still_sending |= {switch: set() for switch in (outage.isolated if outage else ())}
            for change in changes:
                for end in self.topology.ends[change.link].tolist():
                    if end in still_sending and not change.bytes_per_s:
                        still_sending[end].add(change.link)
                    else:
                        still_sending.get(end, set()).discard(change.link)
                        yield end, change
            for switch in outage.rejoined if outage else ():
                for link in still_sending.pop(switch):
                    yield switch, Change(at_ps, link, 0)

    def describe_cut(self, time_ps: int, src: int, dst: int) -> str:
        """The error for two GPUs with no path between them at this time."""
        latest = {change.link: change for change in self.changes if change.at_ps <= time_ps}
        down = {link for link, change in latest.items() if not change.bytes_per_s}
        names = self.topology.names()
        side = min(({*_reach(self.topology, gpu, down)} for gpu in (src, dst)), key=len)
        ends = {link: self.topology.ends[link].tolist() for link in sorted(down)}
        cut = {link: (a, b) for link, (a, b) in ends.items() if (a in side) != (b in side)}
        since_ps = max(latest[link].at_ps for link in cut)
        gpus = [names[gpu] for gpu in sorted(side) if gpu < self.topology.gpus]
        links = [f"{names[a]} - {names[b]}" for a, b in cut.values()]
        return (
            f"the machine is cut in two from {TIME.show(since_ps)} on, "
            f"and a write from {names[src]} cannot reach {names[dst]}\n"
            f"  cut off: {_some(gpus)}\n  links down: {_some(links)}"
        )


def fault_schedule(faults: Sequence[Fault], topology: Topology) -> FaultSchedule:
    link_faults = [fault for fault in faults if isinstance(fault, LinkFault)]
    loss_faults = [fault for fault in faults if isinstance(fault, LossFault)]
    names = topology.names() if link_faults or loss_faults else []
    numbers = {name: number for number, name in enumerate(names)}
    rates: dict[int, int] = {}  # of the links that have been given one
    down: set[int] = set()
    changes: dict[tuple[int, int], int] = {}
    slowed: set[tuple[int, int]] = set()
    idle = []
    # At one instant, links come back before anything else happens to them.
    for fault in sorted(link_faults, key=lambda fault: (fault.at_ps, fault.state != "up")):
        links = list(_links_of(fault, topology, names, numbers))
        if fault.state:
            links = [link for link in links if (link in down) == (fault.state == "up")]
            down.symmetric_difference_update(links)
        if fault.state == "up" and not links:
            idle.append(fault)
        for link in links:
            nominal = topology.links[topology.kinds[link]].bytes_per_s
            if not fault.state:
                _check_new_speed(fault, link in down, (fault.at_ps, link) in slowed)
                slowed.add((fault.at_ps, link))
                rates[link] = fault.bytes_per_s or max(1, nominal // fault.slowdown)
            changes[fault.at_ps, link] = 0 if link in down else rates.get(link, nominal)
    listed = [Change(*key, rate) for key, rate in changes.items()]
    losses, idle_losses, ethernet = dict[int, int](), [], topology.ethernet
    for lossy in loss_faults:
        named = _links_of(lossy, topology, names, numbers)
        links = [link for link in named if ethernet and ethernet.is_ethernet[link]]
        losses |= dict.fromkeys(links, lossy.loss)
        idle_losses += [] if links else [lossy]
    outages = list(_outages(listed, topology))
    return FaultSchedule(topology, listed, outages, idle, losses, idle_losses)


def _check_new_speed(fault: LinkFault, is_down: bool, has_another: bool) -> None:
    if is_down:
        raise fault.place.error(
            "the link is down by then", "Bring it back with `state: up`, at that time or earlier."
        )
    if has_another:
        raise fault.place.error("another fault changes this link's speed at the same time")


def _outages(changes: Sequence[Change], topology: Topology) -> Iterator[Outage]:
    down: set[int] = set()
    isolated: set[int] = set()
    for at_ps, together in groupby(changes, lambda change: change.at_ps):
        flipped = [c.link for c in together if (c.link in down) == bool(c.bytes_per_s)]
        if not flipped:
            continue
        down.symmetric_difference_update(flipped)
        lost = [link for link in flipped if link in down]
        outage = Outage(at_ps, lost, [link for link in flipped if link not in down], set(), set())
        for end in np.unique(topology.ends[flipped]).tolist():
            reached = set()
            for component in _reach(topology, end, down):
                if component < topology.gpus:
                    if end in isolated:
                        outage.rejoined.update(_reach(topology, end, down, within=isolated))
                    break
                reached.add(component)
            else:
                outage.isolated.update(reached - isolated)
        isolated |= outage.isolated
        isolated -= outage.rejoined
        yield outage


def _reach(
    topology: Topology, start: int, down: set[int], within: set[int] | None = None
) -> Iterator[int]:
    """Yield the components that links join to `start`. Low numbers, and so GPUs, come early."""
    reached, frontier = {start}, [start]
    while frontier:
        yield (component := heapq.heappop(frontier))
        ports = slice(*topology.first_ports[component : component + 2])
        columns = topology.far[ports].tolist(), topology.port_links[ports].tolist()
        for far, link in zip(*columns, strict=True):
            if far not in reached and link not in down and (within is None or far in within):
                reached.add(far)
                heapq.heappush(frontier, far)


def _links_of(
    fault: LinkFault | LossFault, topology: Topology, names: Sequence[str], numbers: dict[str, int]
) -> Iterator[int]:
    ends = []
    for name in fault.ends:
        if name not in numbers:
            runs = _runs(names)
            nearest = nearest_choice(name, (run.partition("..")[0] for run in runs))
            raise fault.place.error(
                f"the machine has no {quoted(name)}",
                f"{f'Did you mean {nearest!r}? ' if nearest else ''}"
                f"The machine has {_some(runs)}. eidola topology show --json lists its links.",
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


def _runs(names: Sequence[str]) -> list[str]:
    """As in gpu0..7. The first node's switches stand for all nodes', and come last."""
    shown = (name for name in names if "." not in name or name.startswith("node0."))
    runs = []
    for stem, group in groupby(shown, lambda name: name.rstrip(digits)):
        first, *rest = group
        runs.append(f"{first}..{rest[-1].removeprefix(stem)}" if rest else first)
    return sorted(runs, key=lambda run: run.startswith("node0."))


def _some(names: Sequence[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")

"""Fat trees of any height, with rails."""

from bisect import bisect_right
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from itertools import count
from math import ceil
from typing import NamedTuple

import numpy as np

from eidola_par._core.arrays import Ints
from eidola_par.limits import MAX_GPUS
from eidola_par.machine.generators.networks import Hosts, Network, SwitchedTopology
from eidola_par.machine.graph import LinkGraph
from eidola_par.machine.topology import UNGROUPED, Cabling, EcmpGroup, Route, Topology
from eidola_par.scenario.machine import MachineSpec
from eidola_par.scenario.section import Section
from eidola_par.scenario.shapes import Shape

KEYS = ("gpus_per_leaf", "spines", "radix", "oversubscription", "rails", "tiers")

_TIER_NAMES = ("leaf", "spine", "core")


@dataclass(frozen=True, slots=True, kw_only=True)
class LeafSpineShape(Shape):
    gpus_per_leaf: int
    spines: int


@dataclass(frozen=True, slots=True, kw_only=True)
class FatTreeShape(Shape):
    radix: int
    oversubscription: Fraction
    rails: int
    tiers: int | None  # None for the fewest


def read(section: Section, name: str, gpus: int, links: Collection[str]) -> Shape:
    if name == "leaf-spine":
        return LeafSpineShape(
            gpus_per_leaf=section.integer("gpus_per_leaf", 1, MAX_GPUS),
            spines=section.integer("spines", 1, MAX_GPUS),
        )
    return _read_fat_tree(section, next(k for k in count(4, 2) if k**3 >= 4 * gpus), nics=0)


def read_network(section: Section, nodes: int, nics: int) -> FatTreeShape:
    return _read_fat_tree(section, 64, max(1, nics))


def build(spec: MachineSpec, shape: LeafSpineShape | FatTreeShape) -> Topology:
    return SwitchedTopology(spec, shape, build_network)


def build_network(shape: LeafSpineShape | FatTreeShape, hosts: Hosts, cabling: Cabling) -> Network:
    if isinstance(shape, LeafSpineShape):
        return FatTree(_leaf_spine_layout(shape, hosts), hosts, cabling)
    return FatTree(_fat_tree_layout(shape, hosts), hosts, cabling)


def _read_fat_tree(section: Section, radix: int, nics: int) -> FatTreeShape:
    return FatTreeShape(
        radix=section.integer("radix", 4, 2**16, default=radix),
        oversubscription=section.ratio("oversubscription", 1, 1024, "1"),
        rails=section.integer("rails", 1, nics) if nics and section.has("rails") else nics or 1,
        tiers=section.integer("tiers", 1, 8) if section.has("tiers") else None,
    )


class _TreeLayout(NamedTuple):
    rails: int
    nodes_per_leaf: int
    joins: tuple[tuple[int, int], ...]  # between tiers: links up from a switch, groups joined


class _Tier(NamedTuple):
    """Each of its groups has `planes` switches, which serve the same `leaves` leaves."""

    first: int
    groups: int
    planes: int
    leaves: int


def _leaf_spine_layout(shape: LeafSpineShape, hosts: Hosts) -> _TreeLayout:
    leaves = -(-hosts.nodes // shape.gpus_per_leaf)
    return _TreeLayout(1, shape.gpus_per_leaf, ((shape.spines, leaves),))


def _fat_tree_layout(shape: FatTreeShape, hosts: Hosts) -> _TreeLayout:
    nics_on_rail = -(-hosts.nics.shape[1] // shape.rails)
    down = int(shape.radix * shape.oversubscription / (1 + shape.oversubscription))
    nodes_per_leaf = min(hosts.nodes, max(1, down // nics_on_rail))
    groups = -(-hosts.nodes // nodes_per_leaf) * shape.rails
    if shape.tiers == 1 or (shape.tiers is None and groups == 1):
        return _TreeLayout(1, hosts.nodes, ())

    joins: list[tuple[int, int]] = []
    uplinks = ceil(nodes_per_leaf * nics_on_rail / shape.oversubscription)
    while (len(joins) + 2 < shape.tiers) if shape.tiers else groups > shape.radix:
        whole = 1 if joins else shape.rails  # a pod has all the rails of its nodes
        joined = min(groups, max(whole, shape.radix // 2 // whole * whole))
        joins.append((uplinks, joined))
        uplinks, groups = joined, -(-groups // joined)
    return _TreeLayout(shape.rails, nodes_per_leaf, (*joins, (uplinks, groups)))


class FatTree(Network):
    """Leaves go by their row of nodes, and then by their rail."""

    keeps_neighbours_apart = True

    def __init__(self, layout: _TreeLayout, hosts: Hosts, cabling: Cabling) -> None:
        self._layout, self._hosts = layout, hosts
        nodes, nics = np.indices(hosts.nics.shape)
        leaves = nodes // layout.nodes_per_leaf * layout.rails + nics % layout.rails
        cabling.join(hosts.nics, hosts.first_switch + leaves, hosts.link)

        tier = _Tier(0, int(leaves.max()) + 1, 1, 1)
        self._tiers = [tier]
        for uplinks, joined in layout.joins:
            switches = tier.groups * tier.planes
            cabling.expect(switches * uplinks)
            above = _Tier(
                tier.first + switches, -(-tier.groups // joined), tier.planes * uplinks,
                tier.leaves * joined,
            )  # fmt: skip
            group, plane, uplink = np.indices((tier.groups, tier.planes, uplinks))
            lower = tier.first + group * tier.planes + plane
            upper = above.first + group // joined * above.planes + plane * uplinks + uplink
            cabling.join(hosts.first_switch + lower, hosts.first_switch + upper, hosts.link)
            self._tiers.append(tier := above)
        self.switches = tier.first + tier.groups * tier.planes
        self._leaf_ecmp = cache(self._ecmp_from_leaf)
        self._rail_ecmp = cache(self._ecmp_to_rails)
        self._up_ecmp = cache(self._ecmp_up)

    def names(self) -> list[str]:
        if len(self._tiers) == 1:
            return ["switch0"]
        return [
            f"{_TIER_NAMES[level] if level < len(_TIER_NAMES) else f'tier{level + 1}-'}{switch}"
            for level, tier in enumerate(self._tiers)
            for switch in range(tier.groups * tier.planes)
        ]

    def loads(self) -> np.ndarray:
        counts = np.array([tier.groups * tier.planes for tier in self._tiers])
        crossings = np.where(np.arange(len(counts)) + 1 < len(counts), 2, 1)
        return np.repeat(crossings / counts, counts)

    def tiers(self) -> Ints:
        counts = [tier.groups * tier.planes for tier in self._tiers]
        return np.repeat(np.arange(len(counts)), counts)

    def neighbourhoods(self) -> tuple[int, Ints]:
        switches = np.arange(self.switches)
        is_leaf = switches < self._tiers[0].groups
        return self._layout.nodes_per_leaf, np.where(
            is_leaf, switches // self._layout.rails, UNGROUPED
        )

    def spreads(self) -> Ints:
        """So the hosts of one leaf are reached by different switches of every tier."""
        hosts = self._hosts
        gpus_per_host = max(1, hosts.gpus_per_node * self._layout.rails // hosts.nics.shape[1])
        return np.take([gpus_per_host * tier.planes for tier in self._tiers], self.tiers())

    def routes(self, switch: int, machine: LinkGraph) -> Sequence[Route]:
        level, layout = self._level(switch), self._layout
        tier = self._tiers[level]
        group = (switch - tier.first) // tier.planes
        degree = len(machine.far_ends(self._hosts.first_switch + switch))
        up = range(degree - (layout.joins[level][0] if level < len(layout.joins) else 0), degree)
        row_gpus = layout.nodes_per_leaf * self._hosts.gpus_per_node
        first_gpu = group * tier.leaves // layout.rails * row_gpus
        end_gpu = first_gpu + max(1, tier.leaves // layout.rails) * row_gpus

        if level == 0:
            down = [Route(first_gpu, self._leaf_ecmp(group % layout.rails, up))]
        elif level == 1 and layout.rails > 1:
            rows = range(up.start // layout.rails)
            down = [Route(first_gpu + row * row_gpus, self._rail_ecmp(row)) for row in rows]
        else:
            stride = self._tiers[level - 1].leaves // layout.rails * row_gpus
            down = [Route(first_gpu, range(up.start), stride)]
        if not up:
            return down
        ecmp_groups = self._up_ecmp(up) if level and layout.rails > 1 else (up,)
        return [Route(0, ecmp_groups), *down, Route(end_gpu, ecmp_groups)]

    def _level(self, switch: int) -> int:
        return bisect_right(self._tiers, switch, key=lambda tier: tier.first) - 1

    def _ecmp_from_leaf(self, rail: int, up: range) -> tuple[EcmpGroup, ...]:
        rails, homes = self._layout.rails, self._hosts.homes
        each = len(range(rail, self._hosts.nics.shape[1], rails))
        return tuple(
            tuple(first + nic // rails for nic in home if nic % rails == rail) or up
            for first in range(0, up.start, each)
            for home in homes
        )

    def _ecmp_up(self, up: range) -> tuple[EcmpGroup, ...]:
        """A node's rails meet at one spine. Static routing must part them again above it."""
        rails = self._layout.rails
        turns = (home[0] % rails * len(up) // rails for home in self._hosts.homes)
        return tuple((*up[turn:], *up[:turn]) for turn in turns)

    def _ecmp_to_rails(self, row: int) -> tuple[EcmpGroup, ...]:
        rails = self._layout.rails
        return tuple(
            tuple(sorted({row * rails + nic % rails for nic in home})) for home in self._hosts.homes
        )

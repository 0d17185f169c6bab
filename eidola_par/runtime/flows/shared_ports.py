"""Finds the few ports that flows must share during a run, and gives each a home.

Most ports can never fill, even if all flows that cross them run at once. Of the rest, many lie in
a row and carry the same flows, so the fullest stands for them all.
"""

from typing import NamedTuple

import numpy as np

from eidola_par._core.arrays import Ints
from eidola_par._core.constants import MAX_GPUS, NEVER, NONE
from eidola_par.runtime.columns import Columns, mixed
from eidola_par.runtime.setup.partition import Partition
from eidola_par.scenario.units import WHOLE

_FULL = 1.001 * WHOLE
_DRAW_BITS = 20
_IGNORED_BITS = 13  # of a 32-bit float, in telling whether two ports carry the same


class SharedPorts(NamedTuple):
    """For each port of the machine. Both are NONE unless it is shared."""

    homes: Ints
    numbers: Ints


def find_shared_ports(loads: Columns, partition: Partition) -> SharedPorts:
    """All ranks call this together, each with its flows' loads, and get the whole answer.

    Beside its `port`, `bytes`, `busy_ps`, `weight` and `nearest` GPU, a load has its flow's `home`,
    `number`, `stream` and `messages`, and its course's `since_ps` and `demand`.
    """
    mpi, count, port = partition.mpi, int(partition.topology.first_ports[-1]), loads["port"]
    _, firsts, streams = np.unique(
        mixed(loads["home"], loads["stream"], port), return_index=True, return_inverse=True
    )
    peaks, sums = np.zeros(len(firsts), np.int64), np.zeros((3, count), np.int64)
    np.maximum.at(peaks, streams, np.ceil(loads["demand"] * WHOLE).astype(np.int64))
    np.add.at(sums[0], port[firsts], peaks)
    np.add.at(sums[1], port[firsts], 1)
    sizes, weights = (
        loads[name].astype(np.float32).view(np.uint32) for name in ("bytes", "weight")
    )
    users = mixed(
        loads["home"],
        loads["number"],
        loads["since_ps"],
        sizes >> _IGNORED_BITS,
        weights >> _IGNORED_BITS,
    )
    np.add.at(sums[2], port, users.view(np.int64))
    peak, sharers, marks = mpi.combine(sums, np.add)

    full = np.flatnonzero((peak > _FULL) & (sharers > 1))
    changed = [change.link for change in partition.schedule.changes]
    marks = marks[full] + (1 + full) * np.isin(partition.topology.port_links[full], changed)
    order = np.argsort(-peak[full], kind="stable")
    kept = np.sort(full[order[np.unique(marks[order], return_index=True)[1]]])

    # A port lives near the user that comes most often, and else stays longest, so that few notices
    # cross between ranks. Among equals the lot decides, so that ranks work when their GPUs do.
    lots = np.full(count, NEVER)
    rarity, brevity = (
        64 - np.frexp(loads[name])[1].clip(1, 64) for name in ("messages", "busy_ps")
    )
    draws = (mixed(port, loads["nearest"]) >> np.uint64(64 - _DRAW_BITS)).astype(np.int64)
    draws += (64 * rarity + brevity).astype(np.int64) << _DRAW_BITS
    np.minimum.at(lots, port, draws * MAX_GPUS + loads["nearest"])
    homes = mpi.combine(lots[kept], np.minimum) % MAX_GPUS
    order = np.argsort(homes, kind="stable")
    shared = SharedPorts(*np.full((2, count), NONE))
    shared.homes[kept] = homes
    shared.numbers[kept[order]] = np.arange(len(kept)) - np.searchsorted(homes[order], homes[order])
    return shared

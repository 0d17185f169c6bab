"""Projects the speed-up on many cores from counts that do not depend on the cores."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from eidola_par.runtime.setup.exchange import RADIX

ROUND_S = MESSAGE_S = 2e-6  # README.md says where these come from
BYTES_PER_S = 10e9
COPIED_BYTES_PER_S = 25e9  # into a relay's bundles
START_S = 0.7
FLOWS_START_S = 0.3  # what every rank repeats for a run of flows, such as the whole machine
FILE_BYTES_PER_S = 1e9

COLUMNS = (
    *(
        "Events, mean",
        "Most over mean",
        "Events over chain",
        "Rounds",
        "Events in a round",
        "Bytes",
    ),
    *("Projected: the loop", "the process"),
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Counts:
    ranks: Mapping[str, list[int]]  # the results' table
    file_bytes: int
    has_flows: bool

    @property
    def mean_events(self) -> float:
        return sum(self.ranks["events"]) / len(self.ranks["events"])

    @property
    def imbalance(self) -> float:
        return max(self.ranks["events"]) / self.mean_events

    @property
    def parallelism(self) -> float:
        return sum(self.ranks["events"]) / max(self.ranks["chain_events"])

    @property
    def round_events(self) -> float:
        """Of the mean rank, in its mean round."""
        return self.mean_events / max(1, *self.ranks["rounds"])

    def speed_up(self, alone_s: float, serial_s: float = 0) -> float:
        """The events take `alone_s` on one rank.

        Each term is that of the rank for which it is largest, and none overlaps another.
        """
        most = {name: max(column) for name, column in self.ranks.items()}
        ranks = len(self.ranks["events"])
        is_relayed = ranks > RADIX and most["messages"] < most["rounds"] * (ranks - 1) / 2
        stages = math.ceil(math.log(ranks, RADIX)) if is_relayed else 1
        parallel_s = (
            most["chain_events"] * alone_s / sum(self.ranks["events"])
            + most["rounds"] * stages * ROUND_S
            + most["messages"] * MESSAGE_S
            + most["sent_bytes"] / BYTES_PER_S
            + most["sent_bytes"] * is_relayed / COPIED_BYTES_PER_S
        )
        return (serial_s + alone_s) / (serial_s + parallel_s)

    def serial_s(self, alone_s: float) -> float:
        """Of a whole process that takes this long on one rank."""
        start_s = START_S + FLOWS_START_S * self.has_flows
        return min(alone_s / 2, start_s + self.file_bytes / FILE_BYTES_PER_S)

    def process_speed_up(self, alone_s: float) -> float:
        return self.speed_up(alone_s - self.serial_s(alone_s), self.serial_s(alone_s))

    def cells(self, alone_s: float) -> list[str]:
        """Under COLUMNS, for a whole process that takes this long on one rank."""
        return [
            *(f"{self.mean_events:,.0f}", f"{self.imbalance:.2f}", f"{self.parallelism:.1f}"),
            *(f"{max(self.ranks['rounds']):,}", f"{self.round_events:,.0f}"),
            f"{sum(self.ranks['sent_bytes']):,}",
            f"{self.speed_up(alone_s - self.serial_s(alone_s)):.1f}",
            f"{self.process_speed_up(alone_s):.1f}",
        ]

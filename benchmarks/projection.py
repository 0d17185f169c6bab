"""Projects the speed-up on many cores from counts that do not depend on the cores.

As a script, it runs the eidola command that follows, and adds those counts to its answer.
"""

import json
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

EVENT_S = 40e-9
LATENCY_S = 2e-6  # of MPI, once in each round
MESSAGE_S = 2e-6  # of a rank's own time, to send a batch and to take one
BYTES_PER_S = 10e9

COLUMNS = (
    *("Events, mean", "Most over mean", "Chain", "Rounds", "Messages", "Bytes"),
    "Projected speed-up",
)


@dataclass(frozen=True, slots=True)
class Counts:
    ranks: Mapping[str, list[int]]  # the results' table

    @property
    def mean_events(self) -> float:
        return sum(self.ranks["events"]) / len(self.ranks["events"])

    @property
    def imbalance(self) -> float:
        return max(self.ranks["events"]) / self.mean_events

    @property
    def speed_up(self) -> float:
        """Each term is that of the rank for which it is largest, and none overlaps another."""
        most = {name: max(column) for name, column in self.ranks.items()}
        parallel_s = (
            most["chain_events"] * EVENT_S
            + most["rounds"] * LATENCY_S
            + most["messages"] * MESSAGE_S
            + most["sent_bytes"] / BYTES_PER_S
        )
        return sum(self.ranks["events"]) * EVENT_S / parallel_s

    def cells(self) -> list[str]:
        """Under COLUMNS."""
        largest = (max(self.ranks[name]) for name in ("chain_events", "rounds"))
        totals = (sum(self.ranks[name]) for name in ("messages", "sent_bytes"))
        return [
            *(f"{self.mean_events:,.0f}", f"{self.imbalance:.2f}"),
            *(f"{count:,}" for count in (*largest, *totals)),
            f"{self.speed_up:.1f}",
        ]


def _counted(command: list[str]) -> dict[str, Any]:
    from eidola_par import open_results

    done = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    if done.returncode:
        sys.exit(done.returncode)
    with open_results(Path(command[command.index("-o") + 1])) as results:
        counts = {name: column.tolist() for name, column in results.table("ranks").items()}
    return {**json.loads(done.stdout), "counts": counts}


if __name__ == "__main__":
    print(json.dumps(_counted(sys.argv[1:])))

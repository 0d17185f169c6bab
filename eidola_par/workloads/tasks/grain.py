"""How finely an application's messages are cut. It is fixed before the run."""

from dataclasses import dataclass

from eidola_par.workloads.bursts import choose_burst
from eidola_par.workloads.expression import Value, maximum, minimum
from eidola_par.workloads.rounding import round_up
from eidola_par.workloads.workload import Setting

_BUDGET = 2**20  # pieces in the whole run, unless there are more messages than that
_MOST_PIECES = 64
_LEAST_PIECE_BYTES = 2**14
_FINEST_PIECE_BYTES = 2**17  # NCCL's chunk between nodes


@dataclass(frozen=True, slots=True)
class Grain:
    """A message leaves in pieces, between which others can have the link."""

    burst_bytes: int
    packet_bytes: int
    pieces: int  # 0 unless the burst is `auto`

    def whole_packets(self, size_bytes: int) -> int:
        return round_up(max(1, size_bytes), self.packet_bytes)

    def piece_for(self, size_bytes: Value) -> Value:
        if not self.pieces:
            return self.whole_packets(max(_FINEST_PIECE_BYTES, self.burst_bytes))
        unit = self.pieces * self.packet_bytes
        piece = (size_bytes + (unit - 1)) // unit * self.packet_bytes
        return maximum(piece, self.whole_packets(_LEAST_PIECE_BYTES))

    def burst_for(self, size_bytes: Value) -> Value:
        return minimum(self.burst_bytes, self.piece_for(size_bytes))


def choose_grain(setting: Setting, messages: int) -> Grain:
    pieces = min(_MOST_PIECES, max(1, _BUDGET // max(1, messages)))
    return Grain(
        burst_bytes=choose_burst(setting, volume_bytes=0, contended=False),
        packet_bytes=packet_bytes_of(setting),
        pieces=pieces if setting.scenario.burst_bytes is None else 0,
    )


def packet_bytes_of(setting: Setting) -> int:
    return max(link.packet_bytes for link in setting.topology.links)

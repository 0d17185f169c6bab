"""The level of detail: how many bytes travel as one event. It is fixed before the run."""

from eidola_par.limits import MAX_BURST_BYTES
from eidola_par.scenario.units import PS_PER_S
from eidola_par.workloads.workload import Setting

# Where writes meet, one can be held up by a whole burst in place of a packet. So a burst must
# be a small part of what is timed: of a GPU's traffic, and of each link in a chain of waits.
_BURSTS_PER_GPU = 256
_BURSTS_PER_LATENCY = 8
_SPRAYED_BURSTS_PER_GPU = 2048  # they spread over many paths, each with few
_PACKETS_PER_TURN = 16


def choose_burst(
    setting: Setting,
    *,
    volume_bytes: int,
    contended: bool,
    chained: bool = False,
    most_bytes: int = MAX_BURST_BYTES,
) -> int:
    """Return the scenario's burst in whole packets, or for `auto` the largest that is accurate.

    `volume_bytes` is the most that a GPU sends between waits, `contended` whether writes can
    meet on a port beyond their first, and `chained` whether small writes wait for each other.
    """
    links = setting.topology.links
    burst, buffer = setting.scenario.burst_bytes, setting.scenario.machine.buffer_bytes
    packet = min(link.packet_bytes for link in links)
    if burst is None:
        burst = most_bytes
        if contended:
            burst = min(burst, volume_bytes // _BURSTS_PER_GPU)
        if contended and chained:
            in_flight = min(link.bytes_per_s * link.latency_ps // PS_PER_S for link in links)
            burst = min(burst, in_flight // _BURSTS_PER_LATENCY)
        if contended and setting.scenario.machine.routing in ("spray", "adaptive"):
            burst = min(burst, volume_bytes // _SPRAYED_BURSTS_PER_GPU)
        if buffer:
            burst = min(burst, _most_for_credits(buffer, setting))
    burst = min(burst, buffer or burst)
    return max(packet, burst - burst % packet)


def _most_for_credits(buffer_bytes: int, setting: Setting) -> int:
    """A burst must fit in what a round trip leaves of a buffer, and take a short turn."""
    links, switch_ps = setting.topology.links, setting.scenario.machine.switch_latency_ps
    round_trip_bytes = max(
        link.effective_bytes_per_s * (2 * link.latency_ps + switch_ps) // PS_PER_S for link in links
    )
    longest_turn = _PACKETS_PER_TURN * max(link.packet_bytes for link in links)
    return min((buffer_bytes - round_trip_bytes) // 2, longest_turn)

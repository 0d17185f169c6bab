"""The level of detail: how many bytes travel as one event. It is fixed before the run."""

from eidola_par.limits import MAX_BURST_BYTES
from eidola_par.scenario.units import PS_PER_S
from eidola_par.workloads.workload import Setting

# Where writes meet, one can be held up by a whole burst in place of a packet. So a burst must
# be a small part of what is timed: of a GPU's traffic, and of each link in a chain of waits.
_BURSTS_PER_GPU = 256
_BURSTS_PER_LATENCY = 8
_BURSTS_PER_BUFFER = 4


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
        if buffer:
            burst = packet * _fitting_packets(min(burst, buffer // _BURSTS_PER_BUFFER), setting)
    burst = min(burst, buffer or burst)
    return max(packet, burst - burst % packet)


def _fitting_packets(most_bytes: int, setting: Setting) -> int:
    """Where credits may run out, bursts must fill a buffer as nearly as packets do."""
    machine, links = setting.scenario.machine, setting.topology.links
    assert machine.buffer_bytes
    packet = min(link.packet_bytes for link in links)
    room, most = machine.buffer_bytes // packet, max(1, most_bytes // packet)
    round_trip_bytes = max(
        2 * link.bytes_per_s * (link.latency_ps + machine.switch_latency_ps) // PS_PER_S
        for link in links
    )
    if (room - most - 1) * packet >= round_trip_bytes:
        return most
    return next(count for count in range(most, 0, -1) if room % count <= room // 100)

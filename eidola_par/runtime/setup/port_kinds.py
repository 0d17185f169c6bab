"""How much state a machine's ports need, and whether they share any."""

from eidola_par.machine.faults import FaultSchedule
from eidola_par.machine.topology import Topology


def has_queues(topology: Topology, schedule: FaultSchedule) -> bool:
    """Whether a port needs more than the time at which it is next free."""
    spec = topology.spec
    has_changes = any(change.at_ps or not change.bytes_per_s for change in schedule.changes)
    return bool(spec.buffer_bytes) or spec.routing in ("spray", "adaptive") or has_changes


def has_independent_ports(topology: Topology, schedule: FaultSchedule) -> bool:
    """Whether the ports of a switch share nothing, and tell those before them nothing."""
    return not (has_queues(topology, schedule) or topology.ethernet)

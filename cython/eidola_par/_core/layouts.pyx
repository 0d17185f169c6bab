"""The NumPy types of the tables that cross to and from Python, derived from the structs."""

from eidola_par._core.engine.event cimport Event
from eidola_par._core.ethernet.state cimport (
    EthernetCounters, EthernetPort, EthernetPortRow, QueuePair, Receiver,
)
from eidola_par._core.flows.state cimport (
    CourseCounters, CourseRow, FlowRow, JoinRow, LoadCounters, LoadRow, PortLoad, Reach, WatchRow,
)
from eidola_par._core.gpu.state cimport (
    Device, Gpu, GpuCounters, GpuRow, KernelRow, Workgroup, WorkgroupCounters,
)
from eidola_par._core.network.state cimport (
    ChangeRow, ComponentRow, DetourRow, GroupRow, LinkRow, OutputQueue, PendingWrite, Port,
    PortCounters, PortRow, RouteRow,
)
from eidola_par._core.program.state cimport Instance, InstanceRow, Operation, Term
from eidola_par._core.record.state cimport (
    ConnectionRow, FlowSpan, Landing, ProfileRow, SentWrite, Span,
)

import numpy as np


cdef char anywhere  # a view needs an address, though only its type is read
cdef void* row = &anywhere

COMPONENT_ROW = np.asarray(<ComponentRow[:1]>(<ComponentRow*>row)).dtype
LINK_ROW = np.asarray(<LinkRow[:1]>(<LinkRow*>row)).dtype
PORT_ROW = np.asarray(<PortRow[:1]>(<PortRow*>row)).dtype
ROUTE_ROW = np.asarray(<RouteRow[:1]>(<RouteRow*>row)).dtype
GROUP_ROW = np.asarray(<GroupRow[:1]>(<GroupRow*>row)).dtype
CHANGE_ROW = np.asarray(<ChangeRow[:1]>(<ChangeRow*>row)).dtype
DETOUR_ROW = np.asarray(<DetourRow[:1]>(<DetourRow*>row)).dtype
ETHERNET_PORT_ROW = np.asarray(<EthernetPortRow[:1]>(<EthernetPortRow*>row)).dtype
ETHERNET_COUNTERS = np.asarray(<EthernetCounters[:1]>(<EthernetCounters*>row)).dtype
GPU_ROW = np.asarray(<GpuRow[:1]>(<GpuRow*>row)).dtype
KERNEL_ROW = np.asarray(<KernelRow[:1]>(<KernelRow*>row)).dtype
INSTANCE_ROW = np.asarray(<InstanceRow[:1]>(<InstanceRow*>row)).dtype
OPERATION_ROW = np.asarray(<Operation[:1]>(<Operation*>row)).dtype
TERM_ROW = np.asarray(<Term[:1]>(<Term*>row)).dtype
PROFILE_ROW = np.asarray(<ProfileRow[:1]>(<ProfileRow*>row)).dtype
CONNECTION_ROW = np.asarray(<ConnectionRow[:1]>(<ConnectionRow*>row)).dtype
FLOW_ROW = np.asarray(<FlowRow[:1]>(<FlowRow*>row)).dtype
COURSE_ROW = np.asarray(<CourseRow[:1]>(<CourseRow*>row)).dtype
LOAD_ROW = np.asarray(<LoadRow[:1]>(<LoadRow*>row)).dtype
JOIN_ROW = np.asarray(<JoinRow[:1]>(<JoinRow*>row)).dtype
WATCH_ROW = np.asarray(<WatchRow[:1]>(<WatchRow*>row)).dtype
PORT_LOAD = np.asarray(<PortLoad[:1]>(<PortLoad*>row)).dtype
REACH = np.asarray(<Reach[:1]>(<Reach*>row)).dtype
COURSE_COUNTERS = np.asarray(<CourseCounters[:1]>(<CourseCounters*>row)).dtype
LOAD_COUNTERS = np.asarray(<LoadCounters[:1]>(<LoadCounters*>row)).dtype
PORT_COUNTERS = np.asarray(<PortCounters[:1]>(<PortCounters*>row)).dtype
GPU_COUNTERS = np.asarray(<GpuCounters[:1]>(<GpuCounters*>row)).dtype
WORKGROUP_COUNTERS = np.asarray(<WorkgroupCounters[:1]>(<WorkgroupCounters*>row)).dtype
TRACK_ROWS = (  # a GPU's spans, writes, landings and flows
    np.asarray(<Span[:1]>(<Span*>row)).dtype,
    np.asarray(<SentWrite[:1]>(<SentWrite*>row)).dtype,
    np.asarray(<Landing[:1]>(<Landing*>row)).dtype,
    np.asarray(<FlowSpan[:1]>(<FlowSpan*>row)).dtype,
)

SIZES = {  # in bytes, of what a run keeps for each of its items
    "event": sizeof(Event),
    "gpu": sizeof(Gpu),
    "instance": sizeof(Instance),
    "port": sizeof(Port),
    "output_queue": sizeof(OutputQueue),
    "ethernet_port": sizeof(EthernetPort),
    "queue_pair": sizeof(QueuePair) + sizeof(Receiver),
    "device": sizeof(Device),
    "workgroup": sizeof(Workgroup),
    "pending_write": sizeof(PendingWrite),
}

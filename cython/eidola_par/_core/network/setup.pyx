"""Builds a rank's ports and routes from tables, and reads their counters back."""

from libc.stdint cimport UINT64_MAX, int64_t, uint32_t
from libc.stdlib cimport free

from eidola_par._core.base.limits cimport NONE
from eidola_par._core.base.support cimport NEVER, allocate, allocate_table, fail_on_unknown, mix
from eidola_par._core.engine.event cimport SERVE
from eidola_par._core.engine.queue cimport set_timer
from eidola_par._core.engine.sim cimport Sim
from eidola_par._core.gpu.state cimport Flags
from eidola_par._core.network.flow_control cimport local_port
from eidola_par._core.network.state cimport (
    ADAPTIVE, HASHED, SPRAYED, UNBOUNDED, ChangeRow, ComponentRow, Detour, DetourRow, EcmpGroup,
    FlowControl, GroupRow, Handover, Ingress, Link, LinkChange, LinkRow, Network, OutputQueue, Port,
    PortCounters, PortRow, Route, RouteRow, Router,
)
from eidola_par._core.network.voq cimport add_vcs, init_voqs

import numpy as np

from eidola_par._core.layouts import PORT_COUNTERS


cdef build_network(Sim* sim, network, seed):
    cdef Network* net = &sim.net
    if not HASHED <= network.routing <= ADAPTIVE:
        fail_on_unknown("routing", network.routing)
    net.routing = network.routing
    net.keeps_paths = net.routing < SPRAYED and not len(network.outage_bounds)
    net.routes_early = net.keeps_paths and network.ethernet is None
    net.stranded_at = NEVER
    net.component_count = len(network.components)
    _build_links(net, network.links)
    _build_ports(net, network.ports)
    cdef const int64_t[::1] leads_ps = network.leads_ps
    net.leads_ps = &leads_ps[0] if len(leads_ps) else NULL
    _build_groups(net, network.groups, network.choices)
    _build_routers(net, network.components, network.routes, seed)
    _build_detours(net, network.detours)
    net.outage_bound_count = len(network.outage_bounds)
    net.outage_bounds = <int64_t*>allocate(net.outage_bound_count, sizeof(int64_t))
    for number, time in enumerate(network.outage_bounds):
        net.outage_bounds[number] = time
    net.reductions = <Flags*>allocate(net.component_count - sim.gpu_count, sizeof(Flags))
    net.has_queues = network.has_queues or net.least_buffer_bytes
    if net.has_queues:
        _build_outputs(sim, network.components, network.ports)
        _build_ingresses(sim)
        _plan_changes(sim, network.changes)


cdef void free_network(Sim* sim) noexcept:
    cdef Network* net = &sim.net
    cdef int64_t i
    for i in range(net.port_count if net.outputs != NULL else 0):
        free(net.outputs[i].vcs)
    free(net.voqs.table)
    free(net.reductions)
    free(net.outputs)
    free(net.ingresses)
    free(net.changes)
    free(net.links)
    free(net.ports)
    free(net.handovers)
    free(net.pending)
    free(net.routers)
    free(net.routes)
    free(net.groups)
    free(net.choices)
    free(net.detours)
    free(net.outage_bounds)


cdef _build_links(Network* net, const LinkRow[::1] rows):
    cdef Link* link
    cdef int64_t i
    net.links = <Link*>allocate(len(rows), sizeof(Link))
    for i in range(len(rows)):
        link = &net.links[i]
        link.bytes_per_s = rows[i].bytes_per_s
        link.latency_ps = rows[i].latency_ps
        link.packet_bytes = rows[i].packet_bytes
        link.header_bytes = rows[i].header_bytes
        link.cuts_through = rows[i].cuts_through
        link.flow_control = <FlowControl>rows[i].flow_control
        if link.flow_control != UNBOUNDED:
            link.buffer_bytes = rows[i].buffer_bytes
            net.least_buffer_bytes = min(link.buffer_bytes, net.least_buffer_bytes or NEVER)


cdef _build_ports(Network* net, const PortRow[::1] rows):
    cdef int64_t i
    net.ports = <Port*>allocate_table(len(rows), sizeof(Port))
    net.handovers = <Handover*>allocate(len(rows), sizeof(Handover))
    net.port_count = len(rows)
    for i in range(net.port_count):
        net.ports[i].id = rows[i].id
        net.ports[i].mate = rows[i].mate
        net.ports[i].link = &net.links[rows[i].link]
        net.ports[i].sample_at = NEVER
        net.ports[i].far = rows[i].far
        net.ports[i].neighbour = rows[i].outbox
        net.handovers[i] = Handover(far=rows[i].far, neighbour=rows[i].outbox)


cdef _build_groups(Network* net, const GroupRow[::1] rows, const int64_t[::1] choices):
    cdef int64_t i
    net.choices = <uint32_t*>allocate(len(choices), sizeof(uint32_t))
    for i in range(len(choices)):
        net.choices[i] = choices[i]
    net.groups = <EcmpGroup*>allocate_table(len(rows), sizeof(EcmpGroup))
    for i in range(len(rows)):
        net.groups[i].ports = net.choices + rows[i].first_choice
        net.groups[i].first = net.choices[rows[i].first_choice]
        net.groups[i].width = rows[i].width


cdef _build_routers(
    Network* net, const ComponentRow[::1] components, const RouteRow[::1] routes, seed
):
    cdef Router* router
    cdef int64_t i
    net.routers = <Router*>allocate_table(len(components), sizeof(Router))
    for i in range(len(components)):
        router = &net.routers[i]
        router.recent_ends = UINT64_MAX
        router.salt = mix(mix(0, seed), components[i].id + 1)
        router.first_port = components[i].first_port
        router.first_id = components[i].first_port_id
        router.spread = components[i].spread
        router.combines = components[i].combines
        router.is_network = components[i].is_network
        router.is_ethernet = components[i].is_ethernet
        router.is_split = components[i].is_split
        router.first_host = components[i].first_host
        router.hosts = components[i].hosts

    net.routes = <Route*>allocate_table(len(routes), sizeof(Route))
    for i in reversed(range(len(routes))):
        net.routes[i] = Route(
            first_gpu=routes[i].first_gpu,
            stride=routes[i].stride,
            period=routes[i].period,
            by_source=routes[i].by_source,
            groups=net.groups + routes[i].first_group,
        )
        net.routers[routes[i].component].routes = &net.routes[i]
        net.routers[routes[i].component].route_count += 1


cdef _build_detours(Network* net, const DetourRow[::1] rows):
    cdef int64_t i
    net.detours = <Detour*>allocate(len(rows), sizeof(Detour))
    for i in reversed(range(len(rows))):
        net.detours[i].first_gpu = rows[i].first_gpu
        net.detours[i].end_gpu = rows[i].end_gpu
        net.detours[i].since = rows[i].since_ps
        if rows[i].group != NONE:
            net.detours[i].group = &net.groups[rows[i].group]
        net.routers[rows[i].component].first_detour = i
        net.routers[rows[i].component].detour_count += 1


cdef _build_outputs(Sim* sim, const ComponentRow[::1] components, const PortRow[::1] ports):
    cdef Network* net = &sim.net
    cdef OutputQueue* output
    cdef int64_t i, owner = 0
    net.outputs = <OutputQueue*>allocate_table(net.port_count, sizeof(OutputQueue))
    init_voqs(&net.voqs, &sim.arena)
    for i in range(net.port_count):
        while owner + 1 < len(components) and components[owner + 1].first_port <= i:
            owner += 1
        output = &net.outputs[i]
        output.component = output.lane = owner
        if owner >= sim.gpu_count:
            output.lane = components[owner].first_port if net.routing == ADAPTIVE else i
            output.lane += sim.gpu_count
        output.far_id = ports[i].far_id
        output.rises = ports[i].far_id > components[owner].id
        output.timer_at = NONE
        add_vcs(output, 1, net.ports[i].link.buffer_bytes)


cdef _build_ingresses(Sim* sim):
    """The two directions of a link have the same flow control."""
    cdef Network* net = &sim.net
    cdef const Port* port
    cdef Ingress* ingress
    cdef int64_t i
    net.ingresses = <Ingress*>allocate(net.port_count, sizeof(Ingress))
    for i in range(net.port_count):
        port, ingress = &net.ports[i], &net.ingresses[i]
        ingress[0] = Ingress(
            latency_ps=port.link.latency_ps,
            lane=port.far,
            mate=port.mate,
            neighbour=port.neighbour,
            flow_control=port.link.flow_control,
            rises=net.outputs[i].rises,
        )
        if port.neighbour == NONE:
            ingress.mate = local_port(sim, port.far, port.mate)
            ingress.lane = net.outputs[ingress.mate].lane


cdef _plan_changes(Sim* sim, const ChangeRow[::1] rows):
    """Each port's changes end with one that never comes. Going down and up have timers."""
    cdef Network* net = &sim.net
    cdef OutputQueue* output
    cdef int64_t i
    net.changes = <LinkChange*>allocate(2 * len(rows) + 1, sizeof(LinkChange))
    cdef LinkChange* change = net.changes
    change.at = NEVER
    for i in range(net.port_count):
        net.outputs[i].change = change
    for i in range(len(rows)):
        output = &net.outputs[rows[i].port]
        if output.change == net.changes:
            change += 1
            output.change = change
        change.at = rows[i].at_ps
        change.link = &net.links[rows[i].link]
        change.is_down = rows[i].is_down
        has_timer = change.is_down or (change != output.change and (change - 1).is_down)
        if output.component >= sim.gpu_count and net.routers[output.component].is_ethernet:
            has_timer = False  # such a switch looks at each departure
        if has_timer:
            set_timer(&sim.queue, change.at, output.lane, SERVE | rows[i].port)
        change += 1
        change.at = NEVER


cdef port_counters(const Sim* sim):
    table = np.zeros(sim.net.port_count, PORT_COUNTERS)
    cdef PortCounters[::1] rows = table
    cdef const Port* port
    cdef int64_t i
    for i in range(sim.net.port_count):
        port = &sim.net.ports[i]
        rows[i].payload_bytes = port.payload_bytes
        rows[i].packets = port.packets
        rows[i].busy_ps = port.busy_ps
        rows[i].mean_queue_ps = <int64_t>(port.queue_ps / max(1, <int64_t>port.packets) + 0.5)
        rows[i].max_queue_ps = port.longest_queue_ps
        if port.link.flow_control != UNBOUNDED:
            rows[i].stall_ps = sim.net.outputs[i].stall_ps
            rows[i].max_queue_bytes = sim.net.outputs[i].most_waiting_bytes
        elif port.busy_ps:  # what is sent during the longest wait was all there when it began
            rows[i].max_queue_bytes = <int64_t>(
                <double>port.longest_queue_ps * port.payload_bytes / port.busy_ps + 0.5
            )
    return table

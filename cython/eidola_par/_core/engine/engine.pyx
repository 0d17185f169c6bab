"""The core as Python sees it. An `Engine` is built from arrays, and returns arrays."""

from libc.stdint cimport int64_t
from libc.stdlib cimport free

from eidola_par._core.base.arena cimport free_arena
from eidola_par._core.base.limits cimport NONE
from eidola_par._core.base.support cimport NEVER
from eidola_par._core.engine.event cimport COMBINES, LEAVES_NODE, Event
from eidola_par._core.engine.loop cimport advance
from eidola_par._core.engine.queue cimport free_queue, init_queue, next_time, shrink_queue
from eidola_par._core.engine.sim cimport Sim
from eidola_par._core.ethernet.setup cimport (
    build_ethernet, completion_times, ethernet_counters, first_failure, free_ethernet,
    queue_samples,
)
from eidola_par._core.flows.setup cimport build_flows, flow_counters, flow_progress, free_flows
from eidola_par._core.gpu.flags cimport find_flag
from eidola_par._core.gpu.setup cimport (
    assign_jobs, build_devices, build_gpus, free_gpus, gpu_counters, workgroup_counters,
)
from eidola_par._core.gpu.state cimport Gpu, Kernel
from eidola_par._core.network.routing cimport choose_port
from eidola_par._core.network.setup cimport build_network, free_network, port_counters
from eidola_par._core.network.state cimport Port
from eidola_par._core.parallel.outbox cimport free_outboxes, new_outboxes
from eidola_par._core.program.setup cimport load_programs, start_eidolons
from eidola_par._core.program.state cimport Instance
from eidola_par._core.record.counters cimport begin_recording, free_recording, tidy_traffic
from eidola_par._core.record.samples cimport begin_sampling, load_samples
from eidola_par._core.record.state cimport ConnectionRow, Profile, ProfileRow, Writer
from eidola_par._core.record.timeline cimport begin_timeline
from eidola_par._core.record.tracks cimport track_columns, track_counters
from eidola_par._core.transport.setup cimport build_transport, free_transport

import numpy as np

from eidola_par._core.arrays import Stall
from eidola_par._core.layouts import CONNECTION_ROW, PROFILE_ROW


cdef enum:
    EVENTS_BETWEEN_REPORTS = 1 << 17
    FIRST_OUTBOX_ROOM = 16


cdef _columns(table):
    return {name: table[name] for name in table.dtype.names}


cdef _build_queue(Sim* sim, network, flows):
    """Its buckets are as wide as the least delay between two lanes."""
    lanes = sim.flows.first_lane = sim.gpu_count + len(network.ports) + len(network.components)
    width = network.links["latency_ps"].min(initial=NEVER)
    if flows is not None:
        lanes += len(flows.flows) + len(flows.shared_ports)
        width = width if flows.meets_writes else flows.epoch_ps
    init_queue(&sim.queue, width, lanes)
    assert flows is None or flows.epoch_ps % sim.queue.width == 0


cdef class Engine:
    """One rank's share of a simulation."""

    def __init__(
        self, network, programs, seed, jobs=None, keeps_profile=False, has_flags=True, track_rows=0,
        flows=None, keeps_connections=False, ethernet_burst_bytes=0,
    ):
        cdef Sim* sim = &self.sim
        self.programs, self.jobs, self.flows, self.network = programs, jobs, flows, network
        sim.gpu_count = network.gpu_count
        sim.machine_gpus = network.machine_gpus
        sim.writer = Writer(gpu=NONE, number=NONE, at=NONE)
        sim.outboxes = new_outboxes(len(network.neighbours), FIRST_OUTBOX_ROOM)
        sim.outbox_count = len(network.neighbours)
        _build_queue(sim, network, flows)
        build_network(sim, network, seed)
        build_transport(sim, network.transport, has_flags)
        if network.ethernet is not None:
            build_ethernet(sim, network.ethernet, ethernet_burst_bytes, seed, track_rows > 0)
        build_gpus(sim, network.components, network.domains)
        if jobs is not None:
            assign_jobs(sim, jobs.gpus, jobs.peers)
        self.stamps = load_programs(sim, programs)
        if flows is not None:
            build_flows(sim, flows, track_rows > 0)
        begin_recording(sim, keeps_profile)
        sim.record.connections.is_kept = keeps_connections
        if track_rows:
            begin_timeline(sim, track_rows)
            begin_sampling(sim)
        if programs.model is not None:
            build_devices(sim, programs.model, programs.kernels)
        start_eidolons(sim)
        sim.state_bytes = sim.instance_count * sizeof(Instance) + sim.net.port_count * sizeof(Port)

    def __dealloc__(self):
        cdef Sim* sim = &self.sim
        free_recording(sim)
        free_gpus(sim)
        free_flows(sim)
        free_transport(sim)
        free_ethernet(sim)
        free_network(sim)
        free_outboxes(sim.outboxes, sim.outbox_count)
        free_queue(&sim.queue)
        free(sim.instances)
        free(sim.responders)
        free_arena(&sim.arena)

    def run_alone(self, report, until_ps=NEVER):
        """Run the events before a time, on a machine that is all on this rank.

        `report` gets the time now and then, and pauses the run if it returns true.
        """
        cdef int64_t horizon = until_ps
        while next_time(&self.sim.queue) < horizon and not report(next_time(&self.sim.queue)):
            with nogil:
                advance(&self.sim, horizon, EVENTS_BETWEEN_REPORTS)

    @property
    def next_ps(self):
        return next_time(&self.sim.queue)

    def shrink(self):
        """Give the queue's memory back, if no event is left."""
        shrink_queue(&self.sim.queue)

    def track_counters(self):
        """For each GPU: the rows in each of its timeline's lists, and when they ran out."""
        return track_counters(&self.sim)

    def track_columns(self, which, first, end, last_only=False):
        """One of those lists of a range of GPUs, one GPU after the other."""
        return track_columns(&self.sim, which, first, end, last_only)

    def load_samples(self):
        """For each port: its shift, its count of samples, and then `Samples`."""
        return load_samples(&self.sim)

    def ports_between(self, src, dst, path=0, serial=0, time_ps=0):
        """The ports that a burst takes through an idle machine that is all on this rank."""
        cdef Event burst
        burst.src, burst.dst, burst.path, burst.sequence = src, dst, path, serial
        cdef int64_t port, component = src
        ports = []
        while component != burst.dst:
            port = choose_port(&self.sim, component, &burst, time_ps)
            if port == NONE or port in ports:  # a burst that waits for a repair may turn back
                break
            ports.append(port)
            component = self.sim.net.ports[port].far
            if burst.path & COMBINES and self.sim.net.routers[component].combines:
                burst.path = 0
            if self.sim.net.routers[component].is_network:
                burst.path &= ~LEAVES_NODE
        return ports

    @property
    def digest(self):
        return self.sim.record.digest

    @property
    def events(self):
        return self.sim.events

    @property
    def emitted_bytes(self):
        return self.sim.emitted_bytes

    @property
    def retired_workgroups(self):
        return self.sim.retired

    @property
    def stamped(self):
        return self.sim.stamped

    def landed_ps(self):
        """For each GPU of the machine: when its last write to a GPU of this rank landed."""
        return np.array(<int64_t[:self.sim.machine_gpus]>self.sim.record.landed_at)

    def gpu_counters(self):
        return _columns(gpu_counters(&self.sim))

    def workgroup_counters(self):
        """In the order of the instances."""
        return _columns(workgroup_counters(&self.sim))

    def recorded_writes(self):
        """The writes to other GPUs, each GPU's together and in the order that it issued them."""
        cdef Profile* profile = &self.sim.record.profile
        rows = np.empty(0, PROFILE_ROW)
        if profile.count:
            rows = np.asarray(<ProfileRow[:profile.count]>profile.rows)
        order = np.argsort(rows["src"], kind="stable")
        return {name: rows[name][order] for name in PROFILE_ROW.names}

    def connections(self):
        """By source, destination and path."""
        cdef int64_t count = self.sim.record.connections.count
        if count == 0:
            return np.empty(0, CONNECTION_ROW)
        rows = np.asarray(<ConnectionRow[:count]>self.sim.record.connections.rows)
        return rows[np.lexsort((rows["path"], rows["dst"], rows["src"]))]

    def flow_counters(self):
        """Of each course, and of each load."""
        return flow_counters(&self.sim)

    def flow_progress(self):
        """For each course: the log2 of its intervals' length, and the work in each."""
        return flow_progress(&self.sim)

    def port_counters(self):
        return _columns(port_counters(&self.sim))

    def ethernet_counters(self):
        """Of each port. This and the next three are only for a machine with Ethernet."""
        return _columns(ethernet_counters(&self.sim))

    def queue_samples(self):
        """For each port: the log2 of its intervals' length, and the longest queue in each."""
        return queue_samples(&self.sim)

    def completion_times(self):
        """Rows of a GPU, a time, and how many of its writes were acknowledged about that late."""
        return completion_times(&self.sim)

    def failed_queue_pair(self):
        """When one first ran out of retries, with its two GPUs, or None."""
        return first_failure(&self.sim)

    def used_ports(self):
        """For each port, whether anything has left by it, if only a flag."""
        cdef const Port* ports = self.sim.net.ports
        return np.array([ports[i].free_at > 0 for i in range(self.sim.net.port_count)], bool)

    def stranded(self):
        """When a burst was first cut off from its destination, with its two GPUs, or None."""
        if self.sim.net.stranded_at == NEVER:
            return None
        return self.sim.net.stranded_at, *divmod(int(self.sim.net.stranded_pair), 2**32)

    def traffic(self):
        """The bytes from each of this rank's GPUs to each destination, in that order."""
        cdef int64_t i, j, count = 0
        cdef Gpu* gpu
        for i in range(self.sim.gpu_count):
            tidy_traffic(&self.sim, &self.sim.gpus[i])
            count += self.sim.gpus[i].traffic.count
        ends, sizes = np.empty((2, count), np.int32), np.empty(count, np.int64)
        cdef int[:, ::1] ends_out = ends
        cdef int64_t[::1] sizes_out = sizes
        count = 0
        for i in range(self.sim.gpu_count):
            gpu = &self.sim.gpus[i]
            for j in range(gpu.traffic.count):
                ends_out[0, count] = gpu.id
                ends_out[1, count] = gpu.traffic.entries[j].dst
                sizes_out[count] = gpu.traffic.entries[j].size
                count += 1
        return {"src": ends[0], "dst": ends[1], "payload_bytes": sizes}

    def stalls(self):
        """The programs that still wait. After a run, any means deadlock."""
        cdef Instance* instance
        cdef const Kernel* kernel
        cdef int64_t i, value, starved, started, number
        found = []
        for i in range(self.sim.instance_count):
            instance = &self.sim.instances[i]
            if instance.flag == NONE:
                continue
            value = find_flag(&self.sim, instance.gpu, instance.flag).value
            starved, started, number = 0, 0, instance.index
            if instance.workgroup != NULL:
                number = instance.workgroup.number
                kernel = &instance.gpu.device.kernels[instance.workgroup.kernel]
                starved, started = kernel.workgroups - kernel.dispatched, kernel.dispatched
            found.append(
                Stall(
                    instance.gpu.id, number, instance.flag, instance.target, value, starved,
                    instance.loops[0].turn, started,
                )
            )
        return found

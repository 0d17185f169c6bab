"""The core's face to Python: arrays in, arrays out."""

from libc.stdint cimport UINT64_MAX, int64_t, uint32_t
from libc.stdlib cimport free

from eidola_par._core.detailing cimport build_devices, free_devices, workgroup_counters
from eidola_par._core.event cimport RESUME, Event
from eidola_par._core.flags cimport find_flag, init_flags
from eidola_par._core.hardware cimport Device
from eidola_par._core.loop cimport advance
from eidola_par._core.queue cimport free_queue, init_queue, next_time, set_timer
from eidola_par._core.recording cimport tidy_traffic
from eidola_par._core.state cimport (
    NONE,
    Gpu,
    Instance,
    Link,
    Operation,
    Outbox,
    Port,
    Route,
    Router,
    Sim,
    Term,
)
from eidola_par._core.support cimport NEVER, allocate, mix

import numpy as np

from eidola_par._core.images import LOG_COLUMNS, Stall


cdef enum:
    EVENTS_BETWEEN_REPORTS = 1 << 17


cdef class Engine:
    """One rank's share of a simulation."""

    def __init__(self, fabric, programs, seed, keeps_log=False):
        self.programs = programs
        _build_gpus(self, fabric.components[:fabric.gpu_count], fabric.machine_gpus)
        _build_ports(self, fabric.links, fabric.ports, len(fabric.neighbours))
        _build_routers(self, fabric.components, fabric.routes, fabric.choices, seed)
        init_queue(
            &self.sim.queue,
            fabric.links[:, 1].min(initial=NEVER),
            self.sim.gpu_count + self.port_count,
        )
        init_flags(&self.sim.flags)
        _load(self, programs.operations, programs.terms, programs.tables, programs.instances)
        self.sim.log.is_kept = keeps_log
        if programs.model is not None:
            build_devices(&self.sim, programs.model, programs.kernels)
        _start_eidolons(self)

    def __dealloc__(self):
        cdef Sim* sim = &self.sim
        cdef int64_t i
        for i in range(sim.gpu_count):
            free(sim.gpus[i].sent)
        for i in range(self.outbox_count):
            free(sim.outboxes[i].events)
        free_devices(sim)
        free_queue(&sim.queue)
        free(sim.log.rows)
        free(sim.gpus)
        free(sim.ports)
        free(sim.routers)
        free(sim.transfers)
        free(sim.outboxes)
        free(sim.instances)
        free(sim.flags.slots)
        free(sim.landed_at)
        free(sim.by_destination)
        free(self.links)
        free(self.routes)
        free(self.choices)

    def run_alone(self, report):
        """Run a machine that is all on this rank. `report` gets the time, now and then."""
        while next_time(&self.sim.queue) != NEVER:
            report(next_time(&self.sim.queue))
            with nogil:
                advance(&self.sim, NEVER, EVENTS_BETWEEN_REPORTS)

    @property
    def digest(self):
        return self.sim.digest

    @property
    def events(self):
        return self.sim.events

    @property
    def emitted_bytes(self):
        return self.sim.emitted_bytes

    @property
    def retired_workgroups(self):
        return self.sim.retired

    def landed_ps(self):
        """For each GPU of the machine: when its last write to a GPU of this rank landed."""
        return np.array(<int64_t[:self.sim.machine_gpus]>self.sim.landed_at)

    def gpu_counters(self):
        counters = np.empty((6, self.sim.gpu_count), np.int64)
        cdef int64_t[:, ::1] out = counters
        cdef const Gpu* gpu
        cdef int64_t i
        for i in range(self.sim.gpu_count):
            gpu = &self.sim.gpus[i]
            out[0, i] = max(gpu.ended_at, gpu.waiting_since)
            out[1, i] = gpu.wait_ps
            out[2, i] = gpu.writes
            out[3, i] = gpu.sent_bytes
            out[4, i] = gpu.received_bytes
            out[5, i] = gpu.flag_writes
        names = ("ended_ps", "wait_ps", "writes", "sent_bytes", "received_bytes", "flag_writes")
        return dict(zip(names, counters))

    def workgroup_counters(self):
        """In the order of the instances."""
        return workgroup_counters(&self.sim, self.instance_count)

    def logged_writes(self):
        """The writes to other GPUs, each GPU's together and in the order that it issued them."""
        rows = np.empty((0, len(LOG_COLUMNS)), np.int64)
        cdef int64_t count = self.sim.log.count, width = len(LOG_COLUMNS)
        if count:
            rows = np.asarray(<int64_t[:count, :width]><int64_t*>self.sim.log.rows)
        order = np.argsort(rows[:, 0], kind="stable")
        return {name: column[order] for name, column in zip(LOG_COLUMNS, rows.T)}

    def port_counters(self):
        counters = np.empty((5, self.port_count), np.int64)
        cdef int64_t[:, ::1] out = counters
        cdef const Port* port
        cdef int64_t i
        for i in range(self.port_count):
            port = &self.sim.ports[i]
            out[0, i] = port.payload_bytes
            out[1, i] = port.packets
            out[2, i] = port.busy_ps
            out[3, i] = <int64_t>(port.queue_ps / max(1, port.packets) + 0.5)
            out[4, i] = port.longest_queue_ps
        names = ("payload_bytes", "packets", "busy_ps", "mean_queue_ps", "max_queue_ps")
        return dict(zip(names, counters))

    def traffic(self):
        """The bytes from each of this rank's GPUs to each destination, in that order."""
        cdef int64_t i, j, count = 0
        cdef Gpu* gpu
        for i in range(self.sim.gpu_count):
            tidy_traffic(&self.sim, &self.sim.gpus[i])
            count += self.sim.gpus[i].sent_count
        ends, sizes = np.empty((2, count), np.int32), np.empty(count, np.int64)
        cdef int[:, ::1] ends_out = ends
        cdef int64_t[::1] sizes_out = sizes
        count = 0
        for i in range(self.sim.gpu_count):
            gpu = &self.sim.gpus[i]
            for j in range(gpu.sent_count):
                ends_out[0, count] = gpu.id
                ends_out[1, count] = gpu.sent[j].dst
                sizes_out[count] = gpu.sent[j].size
                count += 1
        return {"src": ends[0], "dst": ends[1], "payload_bytes": sizes}

    def stalls(self):
        """The programs that still wait. After a run, any means deadlock."""
        cdef Instance* instance
        cdef const Device* device
        cdef int64_t i, value, starved
        found = []
        for i in range(self.instance_count):
            instance = &self.sim.instances[i]
            if instance.flag == NONE:
                continue
            value = find_flag(&self.sim, instance.gpu, instance.flag).value
            device = instance.gpu.device
            starved = 0
            if device != NULL:
                starved = device.kernels[device.kernel].workgroups - device.dispatched
            found.append(
                Stall(
                    instance.gpu.id, instance.index, instance.flag, instance.target, value, starved
                )
            )
        return found


cdef _build_gpus(Engine engine, const int64_t[::1] ids, int64_t machine_gpus):
    cdef Sim* sim = &engine.sim
    cdef int64_t i
    sim.gpus = <Gpu*>allocate(len(ids), sizeof(Gpu))
    sim.gpu_count = len(ids)
    for i in range(sim.gpu_count):
        sim.gpus[i].id = ids[i]
        sim.gpus[i].lane = i
    sim.machine_gpus = machine_gpus
    sim.landed_at = <int64_t*>allocate(machine_gpus, sizeof(int64_t))
    sim.by_destination = <int64_t*>allocate(machine_gpus, sizeof(int64_t))


cdef _build_ports(
    Engine engine, const int64_t[:, :] links, const int64_t[:, :] ports, int64_t neighbours
):
    cdef Sim* sim = &engine.sim
    cdef int64_t i
    engine.links = <Link*>allocate(len(links), sizeof(Link))
    for i in range(len(links)):
        engine.links[i].bytes_per_s = links[i, 0]
        engine.links[i].latency_ps = links[i, 1]
        engine.links[i].packet_bytes = links[i, 2]
        engine.links[i].header_bytes = links[i, 3]

    sim.ports = <Port*>allocate(len(ports), sizeof(Port))
    engine.port_count = len(ports)
    for i in range(engine.port_count):
        sim.ports[i].id = ports[i, 0]
        sim.ports[i].link = &engine.links[ports[i, 1]]
        sim.ports[i].far = ports[i, 2]
        sim.ports[i].neighbour = ports[i, 3]

    sim.outboxes = <Outbox*>allocate(neighbours, sizeof(Outbox))
    engine.outbox_count = neighbours
    for i in range(neighbours):
        sim.outboxes[i] = Outbox(events=<Event*>allocate(16, sizeof(Event)), count=1, room=16)


cdef _build_routers(
    Engine engine, const int64_t[::1] ids, const int64_t[:, :] routes,
    const int64_t[::1] choices, seed,
):
    cdef Router* routers = <Router*>allocate(len(ids), sizeof(Router))
    cdef int64_t i
    engine.sim.routers = routers
    for i in range(len(ids)):
        routers[i].recent_flow = UINT64_MAX
        routers[i].salt = mix(mix(0, seed), ids[i] + 1)

    engine.choices = <uint32_t*>allocate(len(choices), sizeof(uint32_t))
    for i in range(len(choices)):
        engine.choices[i] = choices[i]
    engine.routes = <Route*>allocate(len(routes), sizeof(Route))
    for i in reversed(range(len(routes))):
        engine.routes[i] = Route(
            first_gpu=routes[i, 1],
            stride=routes[i, 2],
            period=routes[i, 3],
            width=routes[i, 4],
            ports=engine.choices + routes[i, 5],
        )
        routers[routes[i, 0]].routes = &engine.routes[i]
        routers[routes[i, 0]].route_count += 1


cdef _load(
    Engine engine, const int64_t[:, ::1] operations, const int64_t[:, ::1] terms,
    const int64_t[::1] tables, const int64_t[:, :] instances,
):
    cdef Sim* sim = &engine.sim
    cdef Instance* instance
    cdef int64_t i
    sim.operations = <Operation*>&operations[0, 0] if len(operations) else NULL
    sim.terms = <const Term*>&terms[0, 0] if len(terms) else NULL
    sim.tables = &tables[0] if len(tables) else NULL
    sim.instances = <Instance*>allocate(len(instances), sizeof(Instance))
    engine.instance_count = len(instances)
    for i in range(engine.instance_count):
        instance = &sim.instances[i]
        instance.gpu = &sim.gpus[instances[i, 0]]
        instance.next = sim.operations + instances[i, 1]
        instance.index = instances[i, 2]
        instance.flag = NONE


cdef _start_eidolons(Engine engine):
    cdef Sim* sim = &engine.sim
    cdef int64_t i
    for i in range(engine.instance_count):
        if sim.instances[i].workgroup == NULL:
            set_timer(&sim.queue, 0, sim.instances[i].gpu.lane, RESUME | i)

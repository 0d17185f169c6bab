"""Writes a rank's state to a tape. `restoring` reads the records back, in the same order."""

from libc.stdint cimport int64_t, uint32_t

from eidola_par._core.event cimport (
    CREDIT, EMIT, FINISH, KIND_MASK, RESUME, SERVE, Event,
)
from eidola_par._core.hardware cimport LEVELS, Access, Device, Level, Unit, Workgroup
from eidola_par._core.pages cimport Reader, begin_reading, read_page
from eidola_par._core.queue cimport Bucket, Chunk, events_end, events_of
from eidola_par._core.state cimport (
    NONE, TRACK_LISTS, Flag, Flags, Flow, Gate, Gpu, Held, Instance, Line, Logged, Meeting,
    Port, Posted, Samples, Sent, Sim, Track, Transfer, Waiting, Words, Write,
)
from eidola_par._core.tape cimport (
    EVENT, FLAG, FLOW_IN, FLOW_OUT, GPU_STATE, INSTANCE, LOGGED, MEETING_LANE, OWN_LANE, PORT,
    POSTED, SEATED, WAITING, begin_record, number_of, put_bytes, put_word,
)
from eidola_par._core.timeline cimport row_bytes


cdef inline Words* _begin(Saver* saver, int64_t component, int64_t kind) except NULL nogil:
    begin_record(&saver.heads, &saver.words, component, kind)
    return &saver.words


cdef int save_gpus(Saver* saver, int64_t instance_count) except -1 nogil:
    cdef Sim* sim = saver.sim
    cdef int64_t i
    for i in range(sim.gpu_count):
        _save_gpu(saver, &sim.gpus[i])
    for i in range(instance_count):
        _save_instance(saver, &sim.instances[i])
    for i in range(sim.log.count):
        put_bytes(
            _begin(saver, _local_gpu(sim, sim.log.rows[i].src), LOGGED), &sim.log.rows[i],
            sizeof(Logged),
        )
    for i in range(<int64_t>1 << sim.flows.bits if sim.flows.slots != NULL else 0):
        if sim.flows.slots[i].key:
            _save_flow(saver, &sim.flows.slots[i])
    return 0


cdef int save_fabric(Saver* saver) except -1 nogil:
    cdef Sim* sim = saver.sim
    cdef Bucket* bucket
    cdef Chunk* chunk
    cdef Event* event
    cdef int64_t i
    for i in range(sim.port_count):
        _save_port(saver, i)
    for i in range(sim.gpu_count, sim.component_count):
        _save_meetings(saver, i, &sim.meetings[i - sim.gpu_count])
    for i in range(sim.queue.bucket_count):
        bucket = sim.queue.heap[i]
        chunk = bucket.first
        while chunk != NULL:
            event = events_of(chunk)
            while event != events_end(bucket, chunk):
                _save_event(saver, event)
                event += 1
            chunk = chunk.next
    return 0


cdef int _save_gpu(Saver* saver, const Gpu* gpu) except -1 nogil:
    cdef Words* words = _begin(saver, gpu.lane, GPU_STATE)
    cdef int64_t i
    put_bytes(words, gpu, sizeof(Gpu))
    put_word(words, number_of(saver.sim, gpu.first_worker))
    put_bytes(words, gpu.sent, gpu.sent_count * sizeof(Sent))
    if gpu.device != NULL:
        _save_device(saver.sim, words, gpu.device)
    if gpu.track != NULL:
        _save_track(words, gpu.track)
    for i in range(<int64_t>1 << gpu.flags.bits):
        if gpu.flags.slots[i].key:
            put_bytes(_begin(saver, gpu.lane, FLAG), &gpu.flags.slots[i], sizeof(Flag))
            put_word(words, number_of(saver.sim, gpu.flags.slots[i].last_waiter))
    cdef const Posted* posted = gpu.first_posted
    while posted != NULL:
        put_word(_begin(saver, gpu.lane, POSTED), posted.instance.number)
        put_bytes(words, &posted.write, sizeof(Write))
        posted = posted.next
    return 0


cdef int _save_track(Words* words, const Track* track) except -1 nogil:
    cdef Reader reader
    cdef int64_t count
    cdef int i
    put_bytes(words, track, sizeof(Track))
    for i in range(TRACK_LISTS):
        begin_reading(&reader, &track.lists[i], row_bytes(i))
        while count := read_page(&reader):
            put_bytes(words, reader.page, count * row_bytes(i))
    return 0


cdef int _save_device(const Sim* sim, Words* words, const Device* device) except -1 nogil:
    cdef const Level* level
    cdef Access access
    cdef int64_t i, j
    put_bytes(words, device, sizeof(Device))
    put_bytes(words, device.units, sim.model.compute_units * sizeof(Unit))
    for i in range(LEVELS):
        level = &device.memory.levels[i]
        for j in range(level.count):
            access = level.heap[j]
            access.owner = number_of(sim, access.owner)
            put_bytes(words, &access, sizeof(Access))
    return 0


cdef int _save_instance(Saver* saver, const Instance* instance) except -1 nogil:
    cdef Words* words = _begin(saver, instance.gpu.lane, INSTANCE)
    put_bytes(words, instance, sizeof(Instance))
    put_word(words, instance.next - instance.first)
    put_word(words, NONE if instance.next == instance.first else (instance.next - 1).opcode)
    put_word(words, number_of(saver.sim, instance.next_waiter))
    put_word(words, number_of(saver.sim, instance.next_worker))
    put_bytes(words, instance.stamps, instance.stamp_count * sizeof(int64_t))
    if instance.workgroup != NULL:
        put_bytes(words, instance.workgroup, sizeof(Workgroup))
    return 0


cdef int _save_meetings(Saver* saver, int64_t component, const Flags* meetings) except -1 nogil:
    cdef const Meeting* meeting
    cdef const Waiting* waiting
    cdef int64_t i, j
    for i in range(<int64_t>1 << meetings.bits if meetings.count else 0):
        meeting = <Meeting*>meetings.slots[i].value
        for j in range(meeting.members if meeting != NULL else 0):
            waiting = meeting.seats[j].first
            while waiting != NULL:
                put_bytes(_begin(saver, component, SEATED), &waiting.burst, sizeof(Event))
                waiting = waiting.next
    return 0


cdef int _save_flow(Saver* saver, const Flow* flow) except -1 nogil:
    """Its two ends may come to be on different ranks."""
    cdef int64_t src = _local_gpu(saver.sim, (flow.key >> 32) - 1)
    cdef int64_t dst = _local_gpu(saver.sim, <uint32_t>flow.key)
    if src != NONE:
        put_bytes(_begin(saver, src, FLOW_OUT), flow, sizeof(Flow))
    if dst != NONE:
        put_bytes(_begin(saver, dst, FLOW_IN), flow, sizeof(Flow))
        put_bytes(&saver.words, flow.early, flow.count * sizeof(Held))
    return 0


cdef int _save_port(Saver* saver, int64_t number) except -1 nogil:
    cdef Sim* sim = saver.sim
    cdef int64_t i, component = saver.owners[number]
    cdef int64_t place = number - sim.routers[component].first_port
    cdef Words* words = _begin(saver, component, PORT)
    put_word(words, place)
    put_bytes(words, &sim.ports[number], sizeof(Port))
    if sim.samples != NULL:
        put_bytes(words, &sim.samples[number], sizeof(Samples))
    if sim.gates == NULL:
        return 0
    cdef const Gate* gate = &sim.gates[number]
    put_bytes(words, gate, sizeof(Gate))
    put_word(words, gate.change.at)
    for i in range(gate.channel_count):
        put_word(words, gate.channels[i].credits)

    cdef const Line* line
    cdef const Waiting* waiting
    for i in range(gate.channel_count):
        line = gate.channels[i].last
        while line != NULL:
            line = line.next
            waiting = line.first
            while waiting != NULL:
                put_word(_begin(saver, component, WAITING), place)
                put_word(words, line.key)
                put_word(words, NONE if waiting.instance == NULL else waiting.instance.number)
                put_bytes(words, waiting, sizeof(Waiting))
                waiting = waiting.next
            if line == gate.channels[i].last:
                break
    return 0


cdef int _save_event(Saver* saver, const Event* pending) except -1 nogil:
    cdef Sim* sim = saver.sim
    cdef Event event = pending[0]
    cdef int64_t component = event.lane, lane = OWN_LANE
    if event.lane >= sim.gpu_count + sim.port_count:
        component, lane = event.lane - sim.gpu_count - sim.port_count, MEETING_LANE
    elif event.lane >= sim.gpu_count:
        component = saver.owners[event.lane - sim.gpu_count]
        lane = event.lane - sim.gpu_count - sim.routers[component].first_port
    cdef uint32_t first_port = sim.routers[component].first_port
    cdef uint32_t kind = event.source & KIND_MASK, subject = event.source & ~KIND_MASK
    if kind == RESUME or kind == FINISH:
        event.source = kind | number_of(sim, subject)
    elif kind == SERVE:
        event.source -= first_port
    elif kind == CREDIT:
        event.src -= first_port
    cdef Words* words = _begin(saver, component, EVENT)
    put_word(words, lane)
    put_bytes(words, &event, sizeof(Event))
    if kind == EMIT:
        put_word(words, sim.transfers[subject].port - sim.ports - first_port)
        put_bytes(words, &sim.transfers[subject], sizeof(Transfer))
    return 0


cdef int64_t _local_gpu(const Sim* sim, int64_t id) noexcept nogil:
    cdef int64_t middle, low = 0, high = sim.gpu_count
    while low < high:
        middle = (low + high) // 2
        if sim.gpus[middle].id < id:
            low = middle + 1
        else:
            high = middle
    return low if low < sim.gpu_count and sim.gpus[low].id == id else NONE

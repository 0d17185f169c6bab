"""The interpreter of programs, the one form that every workload takes."""

from libc.stdint cimport INT32_MAX, INT32_MIN, int64_t, uint32_t

from eidola_par._core.event cimport ADDS, FLAG_MASK, IS_SIGNAL, RESUME, SETS
from eidola_par._core.fabric cimport Write, send
from eidola_par._core.flags cimport must_wait, write_flag
from eidola_par._core.queue cimport set_timer
from eidola_par._core.recording cimport record_local_write, record_wake_up, record_write
from eidola_par._core.state cimport MAX_LOOP_DEPTH, NONE, Gpu, Instance, Operation, Sim
from eidola_par._core.support cimport fail
from eidola_par._core.terms cimport evaluate

LOOP_DEPTH_LIMIT = MAX_LOOP_DEPTH

cdef enum:
    SIGNAL_BYTES = 8
    WRITE_BITS = 50  # as limits.MAX_WRITE_BYTES


cdef int resume(Sim* sim, Instance* instance, int64_t now) except -1 nogil:
    """Run a program until it has to wait, or ends."""
    cdef Operation* operation
    cdef const int64_t* arguments
    cdef int64_t until, depth
    cdef uint32_t flag
    record_wake_up(sim, instance.gpu, now)
    while True:
        operation = instance.next
        arguments = operation.arguments
        instance.next += 1
        until = now
        if operation.opcode == PUT or operation.opcode == PUT_ADD:
            _put(sim, instance, arguments, ADDS if operation.opcode == PUT_ADD else SETS, now)
        elif operation.opcode == SIGNAL or operation.opcode == SIGNAL_ADD:
            _signal(sim, instance, arguments, ADDS if operation.opcode == SIGNAL_ADD else SETS, now)
        elif operation.opcode == WAIT:
            flag = _checked_flag(instance, evaluate(sim, instance, arguments[0]))
            if must_wait(sim, instance, flag, evaluate(sim, instance, arguments[1]), now):
                return 0
            instance.origin = now
        elif operation.opcode == COMPUTE:
            until += _duration(sim, instance, arguments[0])
        elif operation.opcode == UNTIL:
            until = instance.origin + _duration(sim, instance, arguments[0])
        elif operation.opcode == DRAIN:
            until = instance.drained_at
        elif operation.opcode == LOOP:
            depth = arguments[0]
            instance.counters[depth] = 0
            instance.counts[depth] = evaluate(sim, instance, arguments[1])
            if instance.counts[depth] <= 0:
                instance.next += arguments[2]
        elif operation.opcode == END:
            depth = arguments[0]
            instance.counters[depth] += 1
            if instance.counters[depth] < instance.counts[depth]:
                instance.next -= arguments[1]
        else:
            instance.gpu.ended_at = now
            return 0
        if until > now:
            return set_timer(
                &sim.queue, until, instance.gpu.lane, RESUME | (instance - sim.instances)
            )


cdef inline int64_t _duration(Sim* sim, Instance* instance, int64_t term) except -1 nogil:
    cdef int64_t duration = evaluate(sim, instance, term)
    if duration < 0:
        fail("gpu{} is given a negative time, {} ps", instance.gpu.id, duration, 0)
    return duration


cdef inline int64_t _checked_flag(const Instance* instance, int64_t flag) except -1 nogil:
    if not 0 <= flag <= FLAG_MASK:
        fail("gpu{} uses flag {}, but flags run from 0 to {}", instance.gpu.id, flag, FLAG_MASK)
    return flag


cdef inline int _address(Sim* sim, Instance* instance, Write* write, int64_t term) except -1 nogil:
    cdef int64_t dst = evaluate(sim, instance, term)
    if not 0 <= dst < sim.machine_gpus:
        fail("gpu{} writes to GPU {}, but there are {}", instance.gpu.id, dst, sim.machine_gpus)
    write.dst = dst
    return 0


cdef inline int _attach_flag(
    Sim* sim, Instance* instance, Write* write, uint32_t mode, int64_t flag, int64_t value_term
) except -1 nogil:
    cdef int64_t value = evaluate(sim, instance, value_term)
    if not INT32_MIN <= value <= INT32_MAX:
        fail("gpu{} writes {} to flag {}, which takes 32 bits", instance.gpu.id, value, flag)
    write.mark = mode | _checked_flag(instance, flag)
    write.value = value
    return 0


cdef int _put(
    Sim* sim, Instance* instance, const int64_t* arguments, uint32_t mode, int64_t now
) except -1 nogil:
    cdef Write write
    _address(sim, instance, &write, arguments[0])
    write.size = evaluate(sim, instance, arguments[1])
    if not 0 <= write.size <= <int64_t>1 << WRITE_BITS:
        fail("gpu{} writes {} bytes; a write holds 0 to 2**50", instance.gpu.id, write.size, 0)
    write.burst_bytes = max(0, evaluate(sim, instance, arguments[2]))
    write.mark = write.value = 0
    cdef int64_t flag = evaluate(sim, instance, arguments[3])
    if flag != NONE:
        _attach_flag(sim, instance, &write, mode, flag, arguments[4])
    record_write(sim, instance.gpu, write.dst, write.size)
    return _issue(sim, instance, &write, now)


cdef int _signal(
    Sim* sim, Instance* instance, const int64_t* arguments, uint32_t mode, int64_t now
) except -1 nogil:
    """A signal takes its data's path through FIFO ports, so it cannot overtake it."""
    cdef Write write
    _address(sim, instance, &write, arguments[0])
    write.size = write.burst_bytes = SIGNAL_BYTES
    cdef int64_t flag = evaluate(sim, instance, arguments[1])
    _attach_flag(sim, instance, &write, mode | IS_SIGNAL, flag, arguments[2])
    return _issue(sim, instance, &write, now)


cdef inline int _issue(
    Sim* sim, Instance* instance, const Write* write, int64_t now
) except -1 nogil:
    cdef Gpu* gpu = instance.gpu
    if write.dst != gpu.id:
        instance.drained_at = max(instance.drained_at, send(sim, gpu, write, now))
        return 0
    # A GPU's write to itself crosses no link, and lands at once.
    record_local_write(sim, gpu, 0 if write.mark & IS_SIGNAL else write.size, write.mark, now)
    if write.mark:
        write_flag(sim, gpu, write.mark, write.value, now)
    return 0

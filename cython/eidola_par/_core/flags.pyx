"""Flags: counters in a GPU's memory, each 0 until written, with the programs that wait."""

from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.stdlib cimport free

from eidola_par._core.event cimport ADDS, FLAG_MASK, RESUME
from eidola_par._core.queue cimport set_timer
from eidola_par._core.state cimport NONE, Flag, Flags, Gpu, Instance, Sim
from eidola_par._core.support cimport NEVER, allocate, mix, pair


cdef int init_flags(Flags* flags) except -1 nogil:
    flags.bits = 6
    flags.slots = <Flag*>allocate(1 << flags.bits, sizeof(Flag))
    return 0


cdef inline Flag* _probe(const Flags* flags, uint64_t key) noexcept nogil:
    """Return the key's slot, or the empty one where it belongs."""
    cdef uint64_t mask = (<uint64_t>1 << flags.bits) - 1
    cdef uint64_t i = mix(0, key) & mask
    while flags.slots[i].key != key and flags.slots[i].key != 0:
        i = (i + 1) & mask
    return &flags.slots[i]


cdef int _grow(Flags* flags) except -1 nogil:
    cdef Flag* old = flags.slots
    cdef int64_t i, old_room = <int64_t>1 << flags.bits
    flags.slots = <Flag*>allocate(2 * old_room, sizeof(Flag))
    flags.bits += 1
    for i in range(old_room):
        if old[i].key:
            _probe(flags, old[i].key)[0] = old[i]
    free(old)
    return 0


cdef Flag* find_flag(Flags* flags, const Gpu* gpu, uint32_t number) except NULL nogil:
    """The answer holds until the next call."""
    cdef uint64_t key = pair(gpu.lane + 1, number)
    cdef Flag* flag = _probe(flags, key)
    if flag.key == 0:
        flags.count += 1
        if 2 * flags.count > <int64_t>1 << flags.bits:
            _grow(flags)
            flag = _probe(flags, key)
        flag[0] = Flag(key=key, value=0, least_target=NEVER, first_waiter=NONE)
    return flag


cdef int must_wait(
    Sim* sim, Instance* instance, uint32_t number, int64_t target, int64_t now
) except -1 nogil:
    """Return whether the flag is below the target. If so, a write will resume the program."""
    cdef Gpu* gpu = instance.gpu
    cdef Flag* flag = find_flag(&sim.flags, gpu, number)
    if flag.value >= target:
        return False
    instance.flag = number
    instance.target = target
    instance.next_waiter = flag.first_waiter
    flag.first_waiter = instance - sim.instances
    flag.least_target = min(flag.least_target, target)
    if gpu.waiting == 0:
        gpu.waiting_since = now
    gpu.waiting += 1
    return True


cdef int write_flag(Sim* sim, Gpu* gpu, uint32_t mark, int64_t value, int64_t now) except -1 nogil:
    cdef Flag* flag = find_flag(&sim.flags, gpu, mark & FLAG_MASK)
    flag.value = flag.value + value if mark & ADDS else value
    if flag.value < flag.least_target:
        return 0

    cdef int64_t following, waiter = flag.first_waiter
    cdef Instance* instance
    flag.first_waiter = NONE
    flag.least_target = NEVER
    while waiter != NONE:
        instance = &sim.instances[waiter]
        following = instance.next_waiter
        if flag.value >= instance.target:
            instance.flag = NONE
            instance.origin = now
            gpu.waiting -= 1
            set_timer(&sim.queue, now, gpu.lane, RESUME | waiter)
        else:
            instance.next_waiter = flag.first_waiter
            flag.first_waiter = waiter
            flag.least_target = min(flag.least_target, instance.target)
        waiter = following
    if gpu.waiting == 0:
        gpu.wait_ps += now - gpu.waiting_since
    return 0

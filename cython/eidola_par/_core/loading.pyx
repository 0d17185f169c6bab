"""Builds a rank's GPUs and their programs from arrays."""

from libc.stdint cimport int64_t

from eidola_par._core.event cimport RESUME
from eidola_par._core.flags cimport init_flags
from eidola_par._core.queue cimport set_timer
from eidola_par._core.state cimport NONE, Gpu, Instance, Operation, Sim, Term
from eidola_par._core.support cimport allocate, allocate_table

import numpy as np


cdef build_gpus(Sim* sim, const int64_t[:] ids):
    cdef Gpu* gpu
    cdef int64_t i
    for i in range(sim.gpu_count):
        gpu = &sim.gpus[i]
        gpu.id = gpu.number = ids[i]
        gpu.lane = i
        gpu.ignores_data = sim.flows.slots == NULL
        gpu.peer_count = sim.machine_gpus
        gpu.slowdown = 1
        gpu.first_worker = NONE
        init_flags(&gpu.flags, &sim.arena)
    sim.landed_at = <int64_t*>allocate(sim.machine_gpus, sizeof(int64_t))
    sim.by_destination = <int64_t*>allocate(sim.machine_gpus, sizeof(int64_t))


cdef cast_roles(
    Sim* sim, const int64_t[:, :] rows, const double[:] slowdowns, const int64_t[::1] peers
):
    cdef Gpu* gpu
    cdef int64_t i
    for i in range(sim.gpu_count):
        gpu = &sim.gpus[i]
        if rows[i, 1] != NONE:
            gpu.number = rows[i, 0]
            gpu.peers = &peers[rows[i, 1]]
            gpu.peer_count = rows[i, 2]
        gpu.start_ps = rows[i, 3]
        gpu.noise_ps = rows[i, 4]
        gpu.slowdown = slowdowns[i]


cdef load_programs(
    Sim* sim, const int64_t[:, ::1] operations, const int64_t[:, ::1] terms,
    const int64_t[::1] tables, const int64_t[:, :] instances,
):
    cdef Instance* instance
    cdef int64_t[::1] counts = np.zeros(sim.gpu_count, np.int64)
    cdef int64_t i
    sim.operations = <Operation*>&operations[0, 0] if len(operations) else NULL
    sim.terms = <const Term*>&terms[0, 0] if len(terms) else NULL
    sim.tables = &tables[0] if len(tables) else NULL
    sim.instances = <Instance*>allocate_table(len(instances), sizeof(Instance))
    for i in range(len(instances)):
        instance = &sim.instances[i]
        instance.gpu = &sim.gpus[instances[i, 0]]
        instance.first = instance.next = sim.operations + instances[i, 1]
        instance.number = counts[instances[i, 0]]
        counts[instances[i, 0]] += 1
        instance.waker = sim.writer
        instance.next_waiter = instance.next_worker = NONE
        instance.index = instances[i, 2]
        instance.flag = instance.work_ends = NONE
        instance.origin = instance.gpu.start_ps


cdef room_for_stamps(Sim* sim, const int64_t[:] counts):
    """Return the array that the instances now point into."""
    room = np.full(np.sum(counts), NONE, np.int64)
    cdef int64_t[::1] stamps = room
    cdef int64_t i, first = 0
    for i in range(len(counts)):
        if counts[i]:
            sim.instances[i].stamps = &stamps[first]
            first += counts[i]
    return room


cdef start_eidolons(Sim* sim, int64_t instance_count):
    cdef int64_t i
    for i in range(instance_count):
        if sim.instances[i].workgroup == NULL:
            set_timer(&sim.queue, sim.instances[i].origin, sim.instances[i].gpu.lane, RESUME | i)

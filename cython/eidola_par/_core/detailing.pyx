"""Builds a rank's detailed GPUs from arrays, and reads their counters back."""

from libc.stdint cimport int64_t
from libc.stdlib cimport free

from eidola_par._core.clock cimport cycle_at
from eidola_par._core.hardware cimport (
    ACCESSING,
    COMPUTING,
    HBM,
    L2,
    WAITING,
    Device,
    Kernel,
    Model,
    Unit,
    Workgroup,
)
from eidola_par._core.memory cimport free_memory, init_memory
from eidola_par._core.state cimport NONE, Gpu, Instance, Sim
from eidola_par._core.support cimport NEVER, allocate, allocate_table, mix
from eidola_par._core.workgroups cimport launch_kernel

from math import gcd

import numpy as np


cdef build_devices(Sim* sim, model, const int64_t[:, :] kernels):
    """Turn the instances that the kernels name into workgroups, and launch each GPU's first."""
    _read_model(&sim.model, model)
    sim.kernels = <Kernel*>allocate(len(kernels), sizeof(Kernel))
    sim.workgroups = <Workgroup*>allocate_table(np.sum(kernels[:, 2]), sizeof(Workgroup))
    cdef Workgroup* workgroup = sim.workgroups
    cdef Gpu* gpu
    cdef int64_t i, j
    for i in range(len(kernels)):
        gpu = &sim.gpus[kernels[i, 0]]
        sim.kernels[i] = Kernel(
            first=kernels[i, 1],
            workgroups=kernels[i, 2],
            occupancy=kernels[i, 3],
        )
        if gpu.device == NULL:
            _add_device(sim, gpu, &sim.kernels[i])
        for j in range(kernels[i, 1], kernels[i, 1] + kernels[i, 2]):
            workgroup.kernel = gpu.device.kernel_count
            workgroup.number = j - kernels[i, 1]
            workgroup.start_ps = NONE
            sim.instances[j].workgroup = workgroup
            workgroup += 1
        gpu.device.kernel_count += 1
    for i in range(sim.gpu_count):
        if sim.gpus[i].device != NULL:
            launch_kernel(sim, &sim.gpus[i], cycle_at(&sim.model, sim.gpus[i].start_ps))


cdef _add_device(Sim* sim, Gpu* gpu, const Kernel* kernels):
    gpu.device = <Device*>allocate(1, sizeof(Device))
    gpu.device.units = <Unit*>allocate(sim.model.compute_units, sizeof(Unit))
    gpu.ignores_data = False
    gpu.device.kernels = kernels
    gpu.device.timer_cycle = NEVER
    gpu.device.salt = mix(sim.routers[gpu.lane].salt, 1)
    init_memory(&gpu.device.memory, &sim.model)


cdef _read_model(Model* into, model):
    common = gcd(model.clock_hz, 10**12)
    into.cycles = model.clock_hz // common
    into.ps = 1_000_000_000_000 // common
    into.compute_units = model.compute_units
    into.flops_per_cycle = model.flops_per_cycle
    into.memory_bytes = model.memory_bytes
    into.line_bytes = model.line_bytes
    into.in_flight_bytes = model.in_flight_bytes
    into.latency[L2], into.latency[HBM] = model.latency
    into.bytes_per_cycle[L2], into.bytes_per_cycle[HBM] = model.bytes_per_cycle
    into.flag_level = model.flag_level
    into.launch = model.launch
    into.launch_jitter = model.launch_jitter
    into.compute_jitter = model.compute_jitter
    into.wait = model.wait
    into.explicit_polls = model.explicit_polls
    into.first_pause = model.first_pause
    into.longest_pause = model.longest_pause
    into.monitor_entries = model.monitor_entries
    into.monitor_wake = model.monitor_wake
    into.rehearses = model.rehearses


cdef void free_devices(Sim* sim) noexcept:
    cdef int64_t i
    for i in range(sim.gpu_count):
        if sim.gpus[i].device != NULL:
            free_memory(&sim.gpus[i].device.memory)
            free(sim.gpus[i].device.units)
            free(sim.gpus[i].device)
    free(sim.kernels)
    free(sim.workgroups)


cdef workgroup_counters(const Sim* sim, int64_t instance_count):
    names = (
        "gpu", "kernel", "workgroup", "compute_unit", "start_ps", "end_ps",
        "compute_ps", "memory_ps", "wait_ps", "flag_reads", "data_reads", "data_writes",
    )
    counters = np.empty((len(names), instance_count), np.int64)
    cdef int64_t[:, ::1] out = counters
    cdef const Instance* instance
    cdef const Workgroup* workgroup
    cdef int64_t i, count = 0
    for i in range(instance_count):
        instance = &sim.instances[i]
        workgroup = instance.workgroup
        if workgroup == NULL:
            continue
        out[0, count] = instance.gpu.id
        out[1, count] = workgroup.kernel
        out[2, count] = workgroup.number
        out[3, count] = workgroup.compute_unit
        out[4, count] = workgroup.start_ps
        out[5, count] = workgroup.end_ps
        out[6, count] = workgroup.phase_ps[COMPUTING]
        out[7, count] = workgroup.phase_ps[ACCESSING]
        out[8, count] = workgroup.phase_ps[WAITING]
        out[9, count] = workgroup.flag_reads
        out[10, count] = workgroup.data_reads
        out[11, count] = workgroup.data_writes
        count += 1
    return dict(zip(names, counters[:, :count]))

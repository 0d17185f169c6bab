"""Each port's load over time, in a fixed number of samples."""

from libc.stdint cimport int64_t

from eidola_par._core.state cimport SAMPLES, Port, Samples, Sim
from eidola_par._core.support cimport allocate_table

import numpy as np

from eidola_par._core.images import FIRST_SAMPLE_SHIFT


cdef begin_sampling(Sim* sim):
    cdef int64_t i, shift = FIRST_SAMPLE_SHIFT
    sim.samples = <Samples*>allocate_table(sim.port_count, sizeof(Samples))
    for i in range(sim.port_count):
        sim.samples[i].shift = shift
        sim.ports[i].samples = &sim.samples[i]
        sim.ports[i].sample_at = 1 << shift


cdef void sample_load(Port* port, int64_t duration) noexcept nogil:
    """Note its busy time so far at even steps, which double whenever they run out."""
    cdef Samples* samples = port.samples
    cdef int i
    while port.sample_at <= port.free_at:
        if samples.count == SAMPLES:
            for i in range(SAMPLES // 2):
                samples.busy_ps[i] = samples.busy_ps[2 * i + 1]
            samples.count = SAMPLES // 2
            samples.shift += 1
        else:
            samples.busy_ps[samples.count] = port.busy_ps - min(
                duration, port.free_at - port.sample_at
            )
            samples.count += 1
        port.sample_at = (samples.count + 1) << samples.shift


cdef load_samples(const Sim* sim):
    cdef int64_t count = sim.port_count * (2 + SAMPLES)
    words = np.array(<int64_t[:count]><int64_t*>sim.samples) if count else np.empty(0, int)
    return words.reshape(-1, 2 + SAMPLES)

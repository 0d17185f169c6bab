"""Which other ranks a rank's flows and shared ports can send notices to, and until when.

An *audience* has a bit for each such rank's outbox, and several outboxes may have the same. A rank
is *engaged* with another while any event of its own could set off a notice for it. An
engagement lasts to the latest end that any timer or claim has named, even one that was replaced.
"""

from libc.stdint cimport int64_t, uint32_t, uint64_t

from eidola_par._core.base.support cimport NEVER, lowest_bit
from eidola_par._core.engine.sim cimport Sim
from eidola_par._core.flows.state cimport EVERYONE, MOST_EPOCHS_BACK, FlowLevel


cdef find_audiences(Sim* sim)


cdef inline int bit_of(int64_t outbox) noexcept nogil:
    return outbox % EVERYONE


cdef inline uint64_t audience_of(const FlowLevel* level, uint32_t gpu) noexcept nogil:
    cdef int64_t place = level.places[gpu]
    return 0 if place >= 0 else <uint64_t>1 << bit_of(-1 - place)


cdef inline void engage(FlowLevel* level, uint64_t audience, int64_t until) noexcept nogil:
    cdef int64_t* engaged_until
    while audience:
        engaged_until = &level.engaged_until[lowest_bit(audience)]
        engaged_until[0] = max(engaged_until[0], until)
        audience &= audience - 1


cdef inline void engage_claimant(FlowLevel* level, uint32_t home, int64_t until) noexcept nogil:
    """A port may answer a claim for as long as its shares are settling."""
    engage(level, audience_of(level, home), min(NEVER, until + MOST_EPOCHS_BACK * level.epoch_ps))

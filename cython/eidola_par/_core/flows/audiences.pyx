"""Which other ranks a rank's flows and shared ports can send notices to, and until when."""

from libc.stdint cimport int64_t, uint64_t

from eidola_par._core.base.limits cimport NONE
from eidola_par._core.base.support cimport allocate
from eidola_par._core.engine.sim cimport Sim
from eidola_par._core.flows.state cimport EVERYONE, Flow, FlowLevel, Load


cdef enum:
    MOST_BITS = 4  # a larger audience counts as everyone


cdef find_audiences(Sim* sim):
    cdef FlowLevel* level = &sim.flows
    cdef const Flow* flow
    cdef int64_t i, place
    level.audiences = <uint64_t*>allocate(level.flow_count, sizeof(uint64_t))
    for i in range(level.flow_count):
        level.audiences[i] = _audience(level, &level.flows[i])
    for i in range(level.flow_count):  # a leg's end may reach whoever its call does
        flow = &level.flows[i]
        if flow.call != NONE:
            place = level.places[flow.receivers[0]]
            if place < 0 or level.audiences[level.homes[place].first_flow + flow.call]:
                level.audiences[i] = <uint64_t>1 << EVERYONE


cdef uint64_t _audience(const FlowLevel* level, const Flow* flow) noexcept:
    cdef const Load* load = flow.course.loads
    cdef uint64_t audience = 0
    cdef int64_t i
    for i in range(flow.receiver_count):
        audience |= audience_of(level, flow.receivers[i])
    while load != flow.last_course.loads + flow.last_course.load_count:
        audience |= audience_of(level, load.home)
        load += 1
    cdef uint64_t beyond = audience
    for _ in range(MOST_BITS):
        beyond &= beyond - 1
    return <uint64_t>1 << EVERYONE if beyond else audience

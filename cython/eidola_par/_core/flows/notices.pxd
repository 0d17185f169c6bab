"""Takes notices to flows, shared ports and GPUs, on this rank or another."""

from libc.stdint cimport int64_t, uint32_t
from libc.string cimport memset

from eidola_par._core.base.support cimport MAX_TIME, fail_past_time_limit
from eidola_par._core.engine.event cimport (
    CLAIM, ENDING, EXPIRY, GRANT, JOINING, KIND_MASK, LAST_LEG,
)
from eidola_par._core.engine.queue cimport reserve
from eidola_par._core.engine.sim cimport Sim
from eidola_par._core.flows.audiences cimport engage, engage_claimant
from eidola_par._core.flows.state cimport Flow, FlowLevel, Home, Notice
from eidola_par._core.parallel.outbox cimport post


cdef inline int64_t next_epoch(const Sim* sim, int64_t time) noexcept nogil:
    return time - time % sim.flows.epoch_ps + sim.flows.epoch_ps


cdef inline int send_notice(Sim* sim, Notice* notice, uint32_t home) except -1 nogil:
    cdef int64_t place = sim.flows.places[home]
    if place >= 0:
        return accept_notice(sim, notice, place)
    notice.lane = home
    (<Notice*>post(&sim.outboxes[-1 - place]))[0] = notice[0]
    return 0


cdef inline int accept_notice(Sim* sim, const Notice* notice, uint32_t home) except -1 nogil:
    """Only a call's last member or leg needs an event. Which it is does not depend on order."""
    cdef Flow* flow
    if notice.source & KIND_MASK == JOINING or notice.source & KIND_MASK == LAST_LEG:
        flow = &sim.flows.flows[sim.flows.homes[home].first_flow + notice.number]
        if flow.joiners > 1:
            if flow.joined == 0 or _is_later(notice, &flow.latest):
                flow.latest = notice[0]
            flow.joined += 1
            if flow.joined < flow.joiners:
                return 0
            flow.joined = 0
            notice = &flow.latest
    return file_notice(sim, notice, home)


cdef inline int file_notice(Sim* sim, const Notice* notice, uint32_t home) except -1 nogil:
    cdef FlowLevel* level = &sim.flows
    cdef const Home* own = &level.homes[home]
    cdef uint32_t lane = level.first_lane, kind = notice.source & KIND_MASK
    if kind == ENDING:
        lane = home
    elif kind == CLAIM or kind == EXPIRY:
        lane += level.flow_count + own.first_port + notice.number
        if kind == CLAIM and level.audiences != NULL:
            engage_claimant(
                level, notice.source & ~KIND_MASK, max(notice.time, notice.body.claim.ends)
            )
    elif kind == GRANT:
        lane += level.loads[own.first_load + notice.number].flow
    else:
        lane += own.first_flow + notice.number
        if level.audiences != NULL:
            engage(level, level.audiences[own.first_flow + notice.number], notice.time)
    cdef Notice* filed = <Notice*>reserve(&sim.queue, notice.time)
    filed[0] = notice[0]
    filed.lane = lane
    return 0


cdef inline int wake_by(
    Sim* sim, int64_t time, int64_t* timer_at, uint32_t kind, uint32_t home, int64_t number
) except -1 nogil:
    """Set a flow's or a port's timer, unless an earlier one will look again."""
    if time >= timer_at[0]:
        return 0
    if time > MAX_TIME:
        fail_past_time_limit()
    cdef Notice timer
    memset(&timer, 0, sizeof(Notice))
    timer.time = timer_at[0] = time
    timer.source, timer.serial, timer.number = kind, 0, number
    return file_notice(sim, &timer, home)


cdef inline bint _is_later(const Notice* a, const Notice* b) noexcept nogil:
    cdef int64_t lead = a.since - b.since
    if a.source & KIND_MASK == LAST_LEG:
        lead = a.time + a.body.ending.wait_ps - b.time - b.body.ending.wait_ps
    return lead > 0 or (lead == 0 and a.source < b.source)

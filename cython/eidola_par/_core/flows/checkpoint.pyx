"""Saves and restores flows and shared ports, each with the GPU that is its home."""

from libc.stdint cimport int64_t

from eidola_par._core.base.support cimport allocate, fail
from eidola_par._core.base.words cimport Words
from eidola_par._core.engine.records cimport (
    FLOW_RECORD, NOTICE_RECORD, SHARED_PORT_RECORD, Restorer, Saver, begin_record, put_bytes,
    put_word, take_bytes, take_word,
)
from eidola_par._core.flows.audiences cimport engage_claimant
from eidola_par._core.flows.flow cimport enqueue
from eidola_par._core.flows.notices cimport file_notice
from eidola_par._core.flows.state cimport (
    Course, Flow, FlowLevel, Home, Load, Message, Notice, Progress, SharedPort, User,
)


cdef int save_flows(Saver* saver) except -1 nogil:
    cdef const FlowLevel* level = &saver.sim.flows
    cdef const SharedPort* port
    cdef Course* first = level.courses
    cdef int64_t i
    for i in range(level.flow_count):
        _save_flow(saver, &level.flows[i], first)
        first = level.flows[i].last_course + 1
    for i in range(level.port_count):
        port = &level.ports[i]
        begin_record(saver, port.home, SHARED_PORT_RECORD)
        put_word(&saver.words, i - level.homes[port.home].first_port)
        put_bytes(&saver.words, port, sizeof(SharedPort))
        put_bytes(&saver.words, port.users, port.count * sizeof(User))
    return 0


cdef int save_notice(Saver* saver, const Notice* notice) except -1 nogil:
    cdef const FlowLevel* level = &saver.sim.flows
    cdef int64_t home = notice.lane, place = home - level.first_lane
    if place >= level.flow_count:
        home = level.ports[place - level.flow_count].home
    elif place >= 0:
        home = level.flows[place].home
    return put_bytes(begin_record(saver, home, NOTICE_RECORD), notice, sizeof(Notice))


cdef int restore_flows(Restorer* restorer, int64_t kind) except -1 nogil:
    """Return whether the record is of one of this folder's kinds."""
    if kind != FLOW_RECORD and kind != SHARED_PORT_RECORD and kind != NOTICE_RECORD:
        return False
    cdef FlowLevel* level = &restorer.sim.flows
    if level.homes == NULL:
        fail("the checkpoint has flows, but the run has none", 0, 0, 0)
    cdef const Home* home = &level.homes[restorer.component]
    cdef Notice notice
    if kind == FLOW_RECORD:
        _restore_flow(restorer, _place(restorer, home.first_flow, (home + 1).first_flow))
    elif kind == SHARED_PORT_RECORD:
        _restore_port(restorer, _place(restorer, home.first_port, (home + 1).first_port))
    else:
        take_bytes(&restorer.words, &notice, sizeof(Notice))
        file_notice(restorer.sim, &notice, restorer.component)
    return True


cdef int64_t _place(Restorer* restorer, int64_t first, int64_t end) except -1 nogil:
    cdef int64_t place = first + take_word(&restorer.words)
    if not first <= place < end:
        fail("the checkpoint has other flows than the run", 0, 0, 0)
    return place


cdef int _save_flow(Saver* saver, const Flow* flow, const Course* course) except -1 nogil:
    cdef const FlowLevel* level = &saver.sim.flows
    cdef Words* words = begin_record(saver, flow.home, FLOW_RECORD)
    cdef const Message* message = flow.first
    put_word(words, flow - level.flows - level.homes[flow.home].first_flow)
    put_bytes(words, flow, sizeof(Flow))
    put_word(words, flow.course - course)
    while course <= flow.last_course:
        put_bytes(words, course, sizeof(Course))
        put_bytes(words, course.loads, course.load_count * sizeof(Load))
        if level.progress != NULL:
            put_bytes(words, &level.progress[course - level.courses], sizeof(Progress))
        course += 1
    while message != NULL:
        put_bytes(words, &message.notice, sizeof(Notice))
        message = message.next
    return 0


cdef int _restore_flow(Restorer* restorer, int64_t place) except -1 nogil:
    cdef FlowLevel* level = &restorer.sim.flows
    cdef Words* words = &restorer.words
    cdef Flow* flow = &level.flows[place]
    cdef Course* course = flow.course
    cdef Flow saved
    cdef Course booked
    cdef Notice notice
    cdef int64_t i
    take_bytes(words, &saved, sizeof(Flow))
    saved.home, saved.receivers, saved.last_course = flow.home, flow.receivers, flow.last_course
    saved.course, saved.first = course + _place(restorer, 0, flow.last_course - course + 1), NULL
    flow[0] = saved
    while course <= flow.last_course:
        take_bytes(words, &booked, sizeof(Course))
        course.done, course.messages = booked.done, booked.messages
        take_bytes(words, course.loads, course.load_count * sizeof(Load))
        for i in range(course.load_count):
            course.loads[i].flow = place
        if level.progress != NULL:
            take_bytes(words, &level.progress[course - level.courses], sizeof(Progress))
        course += 1
    while words.count < words.room:
        take_bytes(words, &notice, sizeof(Notice))
        enqueue(restorer.sim, flow, &notice)
    return 0


cdef int _restore_port(Restorer* restorer, int64_t place) except -1 nogil:
    cdef FlowLevel* level = &restorer.sim.flows
    cdef SharedPort* port = &level.ports[place]
    cdef SharedPort saved
    cdef int64_t i
    take_bytes(&restorer.words, &saved, sizeof(SharedPort))
    saved.home, saved.users = port.home, <User*>allocate(saved.room, sizeof(User))
    port[0] = saved
    take_bytes(&restorer.words, port.users, port.count * sizeof(User))
    for i in range(port.count if level.audiences != NULL else 0):
        engage_claimant(level, port.users[i].home, port.users[i].claim.ends)
    return 0

"""Builds a rank's flows and shared ports from tables, and reads their counters back."""

from libc.math cimport INFINITY
from libc.stdint cimport int64_t
from libc.stdlib cimport free

from eidola_par._core.base.limits cimport NONE
from eidola_par._core.base.support cimport NEVER, allocate, allocate_table
from eidola_par._core.engine.event cimport Event
from eidola_par._core.engine.sim cimport Sim
from eidola_par._core.flows.audiences cimport find_audiences
from eidola_par._core.flows.state cimport (
    NO_TRAFFIC, Course, CourseCounters, CourseRow, Flow, FlowLevel, FlowRow, Home, Load,
    LoadCounters, LoadRow, Notice, Progress, SharedPort,
)
from eidola_par._core.record.state cimport FIRST_SAMPLE_SHIFT, SAMPLES

import numpy as np

from eidola_par._core.layouts import COURSE_COUNTERS, LOAD_COUNTERS


cdef build_flows(Sim* sim, flows, bint keeps_progress):
    """The level points into the arrays of places and receivers, which must outlive it."""
    assert sizeof(Notice) == sizeof(Event)
    cdef FlowLevel* level = &sim.flows
    cdef const int64_t[::1] places = flows.places
    cdef int64_t i
    level.epoch_ps, level.places = flows.epoch_ps, &places[0]
    level.homes = <Home*>allocate(sim.gpu_count + 1, sizeof(Home))
    _build_loads(level, flows.loads)
    _build_courses(level, flows.courses)
    _build_flows(level, flows.flows, flows.receivers)
    _build_ports(level, flows.shared_ports, flows.jammed_shares)
    for i in range(sim.gpu_count):
        level.homes[i + 1].first_flow += level.homes[i].first_flow
        level.homes[i + 1].first_load += level.homes[i].first_load
        level.homes[i + 1].first_port += level.homes[i].first_port
    if sim.outbox_count:
        find_audiences(sim)
    if keeps_progress:
        level.progress = <Progress*>allocate(level.course_count, sizeof(Progress))
        for i in range(level.course_count):
            level.progress[i].shift = FIRST_SAMPLE_SHIFT


cdef void free_flows(Sim* sim) noexcept:
    cdef FlowLevel* level = &sim.flows
    cdef int64_t i
    for i in range(level.port_count):
        free(level.ports[i].users)
    free(level.ports)
    free(level.flows)
    free(level.courses)
    free(level.loads)
    free(level.progress)
    free(level.homes)
    free(level.audiences)


cdef _build_loads(FlowLevel* level, const LoadRow[::1] rows):
    cdef Load* load
    cdef int64_t i
    level.loads, level.load_count = <Load*>allocate(len(rows), sizeof(Load)), len(rows)
    for i in range(len(rows)):
        load = &level.loads[i]
        load.home, load.number, load.port = rows[i].home, rows[i].number, rows[i].port
        load.usage, load.weight, load.limit = rows[i].usage, rows[i].weight, INFINITY
        load.other = load.blame.other = NO_TRAFFIC


cdef _build_courses(FlowLevel* level, const CourseRow[::1] rows):
    cdef Load* loads = level.loads
    cdef int64_t i
    level.courses, level.course_count = <Course*>allocate(len(rows), sizeof(Course)), len(rows)
    for i in range(len(rows)):
        level.courses[i] = Course(
            since=rows[i].since_ps,
            latency_ps=rows[i].latency_ps,
            unit_latency_ps=rows[i].unit_latency_ps,
            top_speed=rows[i].top_speed,
            port=rows[i].port,
            cut=rows[i].cut,
            loads=loads,
            load_count=rows[i].loads,
            done=0,
            messages=0,
        )
        loads += rows[i].loads


cdef _build_flows(FlowLevel* level, const FlowRow[::1] rows, const int64_t[::1] receivers):
    cdef Course* course = level.courses
    cdef Flow* flow
    cdef int64_t i, j
    level.flows, level.flow_count = <Flow*>allocate_table(len(rows), sizeof(Flow)), len(rows)
    for i in range(len(rows)):
        flow = &level.flows[i]
        flow.home, flow.joiners, flow.traffic = rows[i].home, rows[i].joiners, rows[i].traffic
        flow.receivers = &receivers[rows[i].first_receiver] if rows[i].receiver_count else NULL
        flow.receiver_count = rows[i].receiver_count
        flow.call, flow.flag = rows[i].call, rows[i].flag
        flow.unit_ps = rows[i].unit_ps
        flow.course, flow.last_course = course, course + rows[i].courses - 1
        flow.began = flow.promised = NONE
        flow.timer_at = NEVER
        level.homes[flow.home + 1].first_flow += 1
        while course <= flow.last_course:
            for j in range(course.load_count):
                course.loads[j].flow = i
            level.homes[flow.home + 1].first_load += course.load_count
            course += 1


cdef _build_ports(FlowLevel* level, const int64_t[::1] homes, const double[::1] jammed_shares):
    cdef int64_t i
    level.ports = <SharedPort*>allocate(len(homes), sizeof(SharedPort))
    level.port_count = len(homes)
    for i in range(len(homes)):
        level.ports[i].home, level.ports[i].timer_at = homes[i], NEVER
        level.ports[i].jammed_share = jammed_shares[i]
        level.homes[homes[i] + 1].first_port += 1


cdef flow_counters(const Sim* sim):
    cdef const FlowLevel* level = &sim.flows
    tables = (
        np.zeros(level.course_count, COURSE_COUNTERS), np.zeros(level.load_count, LOAD_COUNTERS)
    )
    cdef CourseCounters[::1] courses = tables[0]
    cdef LoadCounters[::1] loads = tables[1]
    cdef int64_t i
    for i in range(level.course_count):
        courses[i] = CourseCounters(done=level.courses[i].done, messages=level.courses[i].messages)
    for i in range(level.load_count):
        loads[i].lost_ps = <int64_t>(level.loads[i].lost_ps + 0.5)
        loads[i].other = level.loads[i].blame.other
    return tables


cdef flow_progress(const Sim* sim):
    cdef int64_t i, j, count = sim.flows.course_count
    tables = np.zeros(count, np.int64), np.zeros((count, SAMPLES))
    cdef int64_t[::1] shifts = tables[0]
    cdef double[:, ::1] amounts = tables[1]
    for i in range(count):
        shifts[i] = sim.flows.progress[i].shift
        for j in range(SAMPLES):
            amounts[i, j] = sim.flows.progress[i].amounts[j]
    return tables

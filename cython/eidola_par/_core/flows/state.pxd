"""The flow level: whole calls and sends, which move at speeds that their ports allow.

A *flow* is one group's call, or the sends from one GPU to another. A call whose members do not
hold each other back has a flow for each, a *leg*, and ends with the last. A *shared port* stands
for a port that flows can fill together. Each has a GPU for its home, and a number there.
They act only at multiples of the *epoch*, and meet through notices that take effect at the next.
A notice says since when it holds, so its delay shifts nothing unless a flow ends meanwhile.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t

from eidola_par._core.base.pool cimport Pool
from eidola_par._core.record.state cimport SAMPLES


cdef enum:
    MOST_EPOCHS_BACK = 64  # for which a port's shares that are still settling count
    EVERYONE = 63  # the bit of an audience that stands for all ranks

cdef enum:  # in the place of a kind of traffic that held a flow up
    NO_TRAFFIC = 0xFFFF  # a link that is slow, or that the flow's own detours crowd
    OUTAGE = 0xFFFE  # a link that is down

cdef enum:  # a claim's standing
    FRESH  # the first of a turn
    UNLIMITED
    LIMITED  # the flow holds a limit from this port

cdef struct Joining:  # a program has come to a flow
    int64_t amount  # calls in a row, or the bytes of a send
    int32_t flag  # of the receivers, or NONE
    int32_t own_flag  # of the sender, for when its bytes have left; or NONE
    int32_t program

cdef struct Claim:  # what a flow wants of a shared port
    int64_t ends
    double demand  # the share of the port's time that its other ports would let it use
    float weight  # negated if the flow only watches: it gets limits, but takes nothing
    uint16_t traffic
    uint8_t turn  # changes when the flow has forgotten its limits
    uint8_t standing

cdef struct Grant:  # a shared port's answer
    double limit  # a share of its time
    uint16_t other  # the traffic that takes most of the rest
    uint8_t turn

cdef struct Ending:  # for a GPU that a flow ends on; the fields are a `FlowSpan`'s
    float lost_ps, latency_ps
    int32_t program, port
    uint32_t wait_ps  # from the notice of a leg to the end of its call
    uint16_t traffic, other

cdef union Body:
    Joining joining
    Claim claim
    Grant grant
    Ending ending

cdef struct Notice:  # an `Event` of the flow level
    int64_t time
    int64_t since
    uint32_t lane  # between ranks, the home of its receiver
    uint32_t source  # its kind, and the home of its sender
    uint32_t serial  # tells apart that home's notices
    int32_t number  # of the flow, load or shared port that it is for; or of the flag
    Body body

cdef struct Message:  # a call or a send that waits for its flow
    Message* next
    Notice notice

cdef struct Blame:  # a vote, by lost time, on what held a flow up most
    int64_t port
    int64_t other
    double lead

cdef struct Load:  # a flow's, on one shared port
    uint32_t flow  # local
    uint32_t home  # of the shared port
    int32_t number
    int32_t port  # its id
    double usage  # the share of the port's time at full speed
    double weight
    double limit  # the speed that the port allows
    double claimed  # the speed that the port was last asked for
    int64_t other
    double lost_ps
    Blame blame

cdef struct Progress:  # the amount done in each of equal intervals
    int64_t shift
    double amounts[SAMPLES]

cdef struct Course:  # a flow's routes and their rates, from a time until its next course
    int64_t since
    int64_t latency_ps  # after the last byte has left
    int64_t unit_latency_ps  # that each call takes besides its transfer
    double top_speed  # up to 1; 0 while a link that it needs is down
    int64_t port  # the one that it loads most, or that is down
    int64_t cut  # a pair of its GPUs that no route joins any more, or NONE
    Load* loads
    int64_t load_count
    double done  # amount
    int64_t messages  # that ended on it

cdef struct Flow:
    uint32_t home  # local
    int32_t joiners
    int32_t joined
    int32_t receiver_count
    const int64_t* receivers  # a leg has the home of its call
    int32_t call  # the number of a leg's call, or NONE
    int32_t flag  # that a call with legs ends on
    double unit_ps  # what each unit of an amount takes to send, alone
    Course* course
    Course* last_course
    Message* first
    Message* last
    int64_t timer_at
    uint16_t traffic
    uint8_t turn
    uint8_t is_active
    uint8_t is_fresh  # its ports have yet to hear of this turn

    # Of `current`. Calls in a row that can meet others are made one by one, each as a *piece*.
    int64_t calls_left  # after this piece
    int64_t landed  # when the last piece did
    double piece_ps  # its transfer at full speed, from `began`
    int64_t began  # this piece, on this course
    int64_t since  # when its speed last changed
    int64_t ends  # when its last byte leaves, at that speed
    int64_t promised  # the end that its ports know, or NONE
    double left_ps  # at full speed, from `since`
    double speed
    int64_t binding  # the load that sets the speed, or NONE
    Blame blame
    Notice current
    Notice latest  # of those who have joined the next call

cdef struct User:  # a flow's claim, as a shared port keeps it
    uint32_t home
    int32_t number  # of the flow's load
    Claim claim
    double granted
    uint8_t is_new, watches

cdef struct SharedPort:
    uint32_t home  # local
    int32_t count
    int32_t room
    int32_t is_limiting
    double jammed_share  # of its time that congestion control leaves in use, while flows want more
    User* users  # by home and number
    int64_t since
    int64_t timer_at

cdef struct Home:  # where a GPU's own begin
    uint32_t first_flow, first_load, first_port

cdef struct FlowLevel:
    int64_t epoch_ps  # 0 in a run without flows
    uint32_t first_lane  # the flows' lanes, and then the shared ports'
    int64_t flow_count, course_count, load_count, port_count
    Flow* flows
    Course* courses
    Load* loads
    SharedPort* ports
    Progress* progress  # of each course; NULL without a timeline
    Home* homes  # for this rank's GPUs, and one more
    const int64_t* places  # for each GPU of the machine: its lane, or -1 less its rank's outbox
    Pool messages
    uint64_t* audiences  # of each flow, as audiences.pxd explains; NULL on one rank
    int64_t engaged_until[EVERYONE + 1]  # for each of their bits


# What crosses to and from Python. Flows, courses and loads are in the order of their homes.

cdef struct FlowRow:
    int64_t home  # local
    int64_t joiners, first_receiver, receiver_count, traffic, courses
    int64_t call, flag
    double unit_ps

cdef struct CourseRow:  # by flow and time
    int64_t since_ps, latency_ps, unit_latency_ps, port, cut, loads
    double top_speed

cdef struct LoadRow:  # by course
    int64_t home, number, port
    double usage, weight

cdef struct JoinRow:  # a program joins a flow after so many stamps, and before it stamps or waits
    int32_t stamps
    int32_t leader  # if not 0, the instance this far from its own must first have made
    int32_t leader_stamps  # so many

cdef struct WatchRow:  # one program's joins of one flow
    int64_t instance
    int64_t home, number  # of the flow
    int64_t first_join, joins

cdef struct CourseCounters:
    double done
    int64_t messages

cdef struct LoadCounters:
    int64_t lost_ps, other

cdef struct PortLoad:  # what one group's connections put on a port
    int32_t group, port
    int64_t payload_bytes, packets
    double busy_ps

cdef struct Reach:  # of one group's connections
    int64_t latency_ps  # the longest
    int64_t latencies_ps  # their sum
    int64_t down  # a port that one needs and that is down, or NONE
    int64_t cut  # as in `Course`

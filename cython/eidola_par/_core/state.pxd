"""All that one rank holds during a run. `engine` owns the memory.

A rank numbers its own components from 0, GPUs first. An `id` is a global number.
"""

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from eidola_par._core.event cimport Event
from eidola_par._core.hardware cimport Device, Kernel, Model, Workgroup
from eidola_par._core.queue cimport Queue


cdef enum:
    COST_BITS = 4
    MAX_LOOP_DEPTH = 6
    ARGUMENTS = 7
    NONE = -1

# The fabric

cdef struct Cost:  # what sending `size` payload bytes takes on one kind of link
    int64_t size
    int64_t packets
    int64_t whole_ps
    int64_t remainder  # the part of a picosecond beyond `whole_ps`, times bytes_per_s
    int64_t packet_floor_ps  # one packet's time, rounded down and up
    int64_t packet_ceil_ps

cdef struct Link:  # shared by all ports of one kind
    int64_t bytes_per_s
    int64_t latency_ps
    int64_t packet_bytes
    int64_t header_bytes
    Cost costs[1 << COST_BITS]  # recent sizes, so that the per-event path does not divide

cdef struct Port:
    Link* link
    int64_t free_at
    int64_t carry  # as Cost.remainder: kept, so that rounding never adds up
    int64_t last_tail  # of the last burst that was forwarded
    uint32_t id
    uint32_t serial
    uint32_t far  # the component at the far end, in its own rank's numbering
    int32_t neighbour  # that rank's outbox, or NONE if it is this one
    int64_t payload_bytes
    int64_t packets
    int64_t busy_ps
    int64_t longest_queue_ps
    double queue_ps  # summed over packets, which can pass 64 bits

cdef struct Route:  # for destinations from `first_gpu` up to the next route's
    uint32_t first_gpu
    uint32_t stride  # this many destinations in a row share their ports
    uint32_t period  # the sets of ports, which then repeat
    uint32_t width  # equally good ports in each set
    uint32_t* ports

cdef struct Router:  # one for each component
    uint64_t recent_flow  # packets come in runs, so remember the last answer
    uint32_t recent_port
    uint32_t route_count
    Route* routes
    uint64_t salt  # from the seed and the component's id

cdef struct Transfer:  # a write whose departure is fixed and whose bursts are yet to be filed
    Event burst
    Port* port
    int64_t start  # of the next burst, with the carry at that point
    int64_t carry
    int64_t left_bytes
    int64_t burst_bytes
    int64_t tail_bytes  # in the last packet, if that is not full
    int64_t next_spare

cdef struct Outbox:  # for one neighbouring rank; place 0 is kept for the promise
    Event* events
    int64_t count
    int64_t room

# GPUs and their programs

cdef struct Sent:
    int64_t dst
    int64_t size

cdef struct Gpu:
    uint32_t id
    uint32_t lane
    Device* device  # NULL in an eidolon
    int64_t received_bytes
    int64_t sent_bytes
    int64_t writes
    int64_t flag_writes
    int64_t ended_at  # its last program
    int64_t waiting  # programs that wait for a flag
    int64_t waiting_since
    int64_t wait_ps
    Sent* sent  # its row of the traffic matrix; a destination may appear more than once
    int64_t sent_count
    int64_t sent_room

cdef struct Term:  # a node of an argument's expression
    int64_t operator
    int64_t left  # a term, but see `Operator`
    int64_t right
    int64_t extent

cdef struct Operation:
    int64_t opcode
    int64_t arguments[ARGUMENTS]  # terms, but see `Opcode`

cdef struct Instance:  # one running copy of a program
    Operation* next
    Gpu* gpu
    Workgroup* workgroup  # NULL on an eidolon
    int64_t index  # tells the copies apart
    int64_t origin  # when its last wait ended: UNTIL counts from here
    int64_t drained_at  # when its writes will have left the GPU
    int64_t target  # the value that it waits for
    int64_t wanted  # the value at which it leaves the list that it is on
    int32_t flag  # the flag that it waits on, or NONE
    int32_t next_waiter
    int64_t counters[MAX_LOOP_DEPTH]
    int64_t counts[MAX_LOOP_DEPTH]

cdef struct Flag:
    uint64_t key  # the GPU and the flag's number; 0 in an empty slot
    int64_t value
    int64_t least_wanted  # among its waiters
    int64_t first_waiter

cdef struct Flags:
    Flag* slots
    int64_t count
    int bits

cdef struct Logged:  # a row of a recorded profile, as images.LOG_COLUMNS
    int64_t src
    int64_t time_ps
    int64_t dst
    int64_t size
    int64_t flag
    int64_t value
    int64_t mode
    int64_t address
    int64_t workgroup

cdef struct Log:
    bint is_kept
    Logged* rows
    int64_t count
    int64_t room


cdef struct Sim:
    Queue queue
    uint32_t gpu_count  # on this rank; port p has lane gpu_count + p
    uint32_t machine_gpus
    Gpu* gpus
    Port* ports
    Router* routers
    Transfer* transfers
    int64_t transfer_room
    int64_t spare_transfer
    Outbox* outboxes

    Instance* instances
    Operation* operations
    const Term* terms
    const int64_t* tables
    Flags flags
    Model model
    Kernel* kernels
    Workgroup* workgroups
    Log log

    uint64_t digest  # a sum of hashes, so the order of adding does not matter
    int64_t events
    int64_t emitted_bytes  # a measure of progress
    int64_t retired  # workgroups: another
    int64_t* landed_at  # for each GPU of the machine, its last write that landed on this rank
    int64_t* by_destination  # zeros, for tidying a row of the traffic matrix

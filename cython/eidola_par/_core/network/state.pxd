"""Links, ports and routes. A rank numbers its own components from 0, GPUs first.

An `id` is a global number. Ports and routers fill whole cache lines, with the fields that most
events need in the first.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t

from eidola_par._core.base.arena cimport Arena
from eidola_par._core.base.pool cimport Pool
from eidola_par._core.engine.event cimport Event
from eidola_par._core.gpu.state cimport Flags
from eidola_par._core.record.state cimport Samples
from eidola_par._core.transport.state cimport Segmenter


cdef enum:
    COST_BITS = 8
    FROM_HOSTS = 2  # the set of routes (`Event.path`) that a switch may keep for its own GPUs

cdef enum Routing:
    HASHED, STATIC, SPRAYED, ADAPTIVE

cdef enum FlowControl:  # of a kind of link
    UNBOUNDED  # none: the far end takes all that comes
    CREDITS

cdef struct Cost:  # what sending `size` payload bytes takes on one kind of link
    int64_t size
    int64_t packets
    int64_t whole_ps
    int64_t remainder  # the part of a picosecond beyond `whole_ps`, times bytes_per_s
    int64_t stored_ps  # one packet's time, rounded down and up; 0 where switches cut through
    int64_t head_ps

cdef struct Link:  # shared by all ports of one kind
    int64_t bytes_per_s
    int64_t latency_ps
    int64_t packet_bytes
    int64_t header_bytes
    int64_t buffer_bytes  # at its far end, for each virtual channel, under flow control
    FlowControl flow_control
    bint cuts_through
    Cost costs[1 << COST_BITS]  # recent sizes, so that the per-event path does not divide

cdef struct Port:
    Link* link
    int64_t free_at
    int64_t carry  # as Cost.remainder: kept, so that rounding never adds up
    int64_t last_tail  # of the last burst that was forwarded
    uint32_t id
    uint32_t mate  # the id of the port at the far end
    uint32_t serial
    uint32_t far  # the component at the far end, in its own rank's numbering
    int32_t neighbour  # that rank's outbox, or NONE if it is this one
    uint64_t payload_bytes  # unsigned sums may wrap, in a run that is then refused for its total
    uint64_t packets
    int64_t busy_ps
    int64_t longest_queue_ps
    double queue_ps  # summed over packets, which can pass 64 bits
    int64_t sample_at  # NEVER without a timeline
    Samples* samples
    int64_t sample_shift  # here, so that a sample need not wait to read memory
    int64_t sample_count

cdef struct Handover:  # a copy of two fields of a split switch's port; apart, to stay in the cache
    uint32_t far
    int32_t neighbour

cdef struct EcmpGroup:  # equally good ports, as positions among a component's own
    uint32_t* ports
    uint32_t first  # of them
    uint32_t width

cdef struct Route:  # for destinations from `first_gpu` up to the next route's
    uint32_t first_gpu
    uint32_t stride  # this many destinations in a row share a group
    uint32_t period  # the groups, which then repeat
    bint by_source
    EcmpGroup* groups

cdef struct Detour:  # replaces the routes to some destinations, until their next detour
    uint32_t first_gpu
    uint32_t end_gpu
    int64_t since
    const EcmpGroup* group  # NULL where the usual routes hold again

cdef struct Router:  # one for each component
    uint64_t recent_ends  # packets come in runs, so remember the last answer
    uint32_t recent_port
    uint32_t route_count
    Route* routes
    uint64_t salt  # from the seed and the component's id
    uint32_t first_port
    uint32_t first_id  # of its ports
    uint32_t spread  # if not 0, the destination alone picks among equal ports
    uint32_t first_host  # writes from these GPUs take the routes of the plane FROM_HOSTS
    uint32_t hosts
    uint32_t first_detour
    uint32_t detour_count
    uint8_t combines  # it can do in-network reduction
    uint8_t is_network  # it is a switch of the network between nodes
    uint8_t is_ethernet  # it has a port on a link of Ethernet
    uint8_t is_split  # each port runs on the rank that it leads to, and all those have a copy

cdef struct PendingWrite:  # a write whose departure is fixed and whose bursts are yet to be filed
    Event burst
    Segmenter segmenter
    Port* port
    int64_t start  # of the next burst, with the carry at that point
    int64_t carry
    int64_t next_spare


# Output queues

cdef struct QueuedBurst:  # a burst that is passing through, or the rest of a GPU's own write
    QueuedBurst* next
    int64_t instance  # the writer, or NONE
    Event burst
    Segmenter segmenter

cdef struct Voq:  # a virtual output queue: what one input has for one virtual channel of a port
    Voq* next  # in its virtual channel's ring
    Voq* chain  # in its slot of the table
    uint64_t key  # the virtual channel, the port and the input
    QueuedBurst* first
    QueuedBurst* last

cdef struct VirtualChannel:
    int64_t credits  # bytes of room in the far end's buffer
    Voq* last  # to have had its turn

cdef struct LinkChange:
    int64_t at
    Link* link
    bint is_down  # until the next change; `link` then only finishes the burst that is leaving

cdef struct OutputQueue:  # what a queued port has besides its `Port`
    VirtualChannel* vcs
    LinkChange* change  # the next
    int64_t timer_at  # of its SERVE event, or NONE
    int64_t waiting
    int64_t waiting_bytes
    uint32_t vc_count
    uint32_t turn  # the virtual channel served last
    uint32_t lane
    uint32_t component
    uint32_t far_id
    bint rises  # it leads to a component with a higher id, which decides the virtual channel
    int64_t waiting_since
    int64_t most_waiting_bytes
    int64_t stall_ps

cdef struct Ingress:  # where a port sends credits; apart from it, to stay in the cache
    int64_t latency_ps
    uint32_t lane  # on another rank, the component
    uint32_t mate  # on another rank, its id
    int32_t neighbour
    uint8_t flow_control  # of the link that comes in
    uint8_t rises

cdef struct VoqTable:
    Voq** table
    int64_t count
    int bits
    Arena* arena
    Pool voq_pool
    Pool burst_pool


# Reduction in switches

cdef struct Contribution:  # a member's bursts that wait for the other members'
    uint32_t member  # its id, plus 1
    QueuedBurst* first
    QueuedBurst* last

cdef struct Reduction:
    uint32_t members
    uint32_t present
    Contribution* contributions

cdef struct Network:
    Link* links
    Port* ports
    int64_t port_count
    Handover* handovers  # for each port
    Router* routers
    int64_t component_count
    Route* routes
    EcmpGroup* groups
    uint32_t* choices
    Routing routing
    bint keeps_paths  # all bursts from one GPU to another take the same path
    bint routes_early  # also, each port of a switch is a lane
    const int64_t* leads_ps  # or NULL. The queue holds a port's events at their time less this.
    bint has_queues  # ports are queued ports, not FIFO ports

    PendingWrite* pending
    int64_t pending_room
    int64_t spare_pending

    OutputQueue* outputs
    Ingress* ingresses
    int64_t least_buffer_bytes  # of the links with flow control, or 0 if there is none
    VoqTable voqs
    LinkChange* changes
    Detour* detours
    int64_t* outage_bounds  # rising: a first link goes down, the last comes back, and so on
    int64_t outage_bound_count
    int64_t stranded_at  # the first time that a burst had no way on, or NEVER
    uint64_t stranded_pair

    Flags* reductions  # a table for each component that is no GPU; values point to a `Reduction`
    Pool reduction_pool


# What crosses to and from Python. "Local" counts one rank's items of a kind from 0.

cdef struct ComponentRow:  # by rising id, and so GPUs first
    int64_t id
    int64_t first_port  # local
    int64_t first_port_id
    int64_t spread, combines, is_network, is_ethernet, is_split, first_host, hosts  # as in `Router`

cdef struct LinkRow:  # one for each kind
    int64_t bytes_per_s, latency_ps, packet_bytes, header_bytes, cuts_through
    int64_t flow_control, buffer_bytes

cdef struct PortRow:
    int64_t id
    int64_t mate  # the id of the port at the far end
    int64_t link  # its kind
    int64_t far_id  # the component at the far end
    int64_t far  # the same, as its own rank counts; of a split switch, that rank's copy
    int64_t outbox  # for that rank, or NONE if it is this one

cdef struct RouteRow:  # by component and GPU
    int64_t component  # local
    int64_t first_gpu, stride, period, by_source  # as in `Route`
    int64_t first_group

cdef struct GroupRow:
    int64_t first_choice
    int64_t width

cdef struct ChangeRow:  # by port and time
    int64_t port  # local
    int64_t at_ps
    int64_t link  # its new kind
    int64_t is_down

cdef struct DetourRow:  # by component, GPU and time
    int64_t component  # local
    int64_t first_gpu, end_gpu, since_ps
    int64_t group  # NONE where the usual routes hold again

cdef struct PortCounters:
    int64_t payload_bytes, packets, busy_ps, mean_queue_ps, max_queue_ps, stall_ps, max_queue_bytes

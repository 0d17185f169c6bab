"""Carries one batch of events to and from each neighbouring rank, or a single one.

Both ends know the room in an inbox. A batch that would not fit follows its header in a second
message, and both then make the room twice that batch.
"""

from libc.stdint cimport int64_t
from libc.stdlib cimport free

from eidola_par._core.base.support cimport allocate, resize
from eidola_par._core.engine.event cimport Event
from eidola_par._core.parallel.calls cimport Handle, MpiCalls
from eidola_par._core.parallel.outbox cimport Outbox


cdef enum:
    FIRST_ROOM = 64

cdef enum:  # tags
    BATCH, OVERFLOW


cdef class BatchExchange:
    def __init__(self, comm, neighbours, others=()):
        """`others` are further peers: a rank to send to, and one to receive from."""
        peers = [*((rank, rank) for rank in neighbours), *others]
        self.comm, self.calls, self.neighbour_count = comm, MpiCalls(comm), len(neighbours)
        self.arrived = <Header**>allocate(len(neighbours), sizeof(Header*))
        self.receives = <Handle*>allocate(len(peers), sizeof(Handle))
        self.sends = <Handle*>allocate(2 * len(peers), sizeof(Handle))
        self.peers = <PeerRank*>allocate(len(peers), sizeof(PeerRank))
        for to_rank, from_rank in peers:
            self.peers[self.peer_count] = PeerRank(
                to_rank=to_rank,
                from_rank=from_rank,
                inbox=<Event*>allocate(FIRST_ROOM, sizeof(Event)),
                room=FIRST_ROOM,
                far_room=FIRST_ROOM,
            )
            self.peer_count += 1

    def __dealloc__(self):
        cdef int64_t i
        for i in range(self.peer_count):
            free(self.peers[i].inbox)
        free(self.peers)
        free(self.sends)
        free(self.receives)
        free(self.arrived)

    cdef int exchange(self, Outbox* outboxes) except -1:
        """Empty the outboxes and fill `arrived`. Their memory is in use until `finish_sending`."""
        cdef int64_t i
        self.swap(outboxes, 0, self.neighbour_count)
        for i in range(self.neighbour_count):
            self.arrived[i] = <Header*>self.peers[i].inbox
        return 0

    cdef int send_to(self, Outbox* outboxes, int64_t neighbour) except -1:
        """Outside a round. That rank must call `take_from`."""
        return self._send_outbox(&outboxes[neighbour], &self.peers[neighbour])

    cdef Header* take_from(self, int64_t neighbour) except NULL:
        self._expect(neighbour)
        self.calls.wait_for(&self.receives[neighbour], 1)
        return self._complete(neighbour)

    cdef void adapt(self, int64_t round_events) noexcept:
        """All ranks learn in one round how many events the busiest has lately sent in each."""

    cdef int swap(self, Outbox* outboxes, int64_t first, int64_t end) except -1:
        """Send these peers one outbox each, and return with a message in each one's inbox."""
        cdef int64_t i
        for i in range(first, end):
            self._expect(i)
        for i in range(first, end):
            self._send_outbox(&outboxes[i - first], &self.peers[i])
        self.calls.wait_for(self.receives + first, end - first)
        for i in range(first, end):
            self._complete(i)
        return 0

    cdef void extend_chain(self, int64_t events) noexcept:
        """This rank has waited for one whose chain was this long."""
        self.chain_events = max(self.chain_events, events)

    cdef int finish_sending(self) except -1:
        self.calls.wait_for(self.sends, self.send_count)
        self.send_count = 0
        return 0

    cdef int _expect(self, int64_t i) except -1:
        cdef const PeerRank* peer = &self.peers[i]
        return self.calls.receive(peer.inbox, peer.room, peer.from_rank, BATCH, &self.receives[i])

    cdef Header* _complete(self, int64_t i) except NULL:
        """Once a peer's first message has come."""
        cdef PeerRank* peer = &self.peers[i]
        cdef int64_t count = (<Header*>peer.inbox).count
        self.extend_chain((<Header*>peer.inbox).chain_events)
        if count > peer.room:
            peer.inbox = <Event*>resize(peer.inbox, 2 * count, sizeof(Event))
            peer.room = 2 * count
            self.calls.receive(peer.inbox, count, peer.from_rank, OVERFLOW, &self.receives[i])
            self.calls.wait_for(&self.receives[i], 1)
        return <Header*>peer.inbox

    cdef int _send_outbox(self, Outbox* outbox, PeerRank* peer) except -1:
        cdef Header* header = <Header*>outbox.events
        header.count, header.chain_events = outbox.count, self.chain_events
        if outbox.count <= peer.far_room:
            self._send(outbox.events, outbox.count, peer.to_rank, BATCH)
        else:
            self._send(outbox.events, 1, peer.to_rank, BATCH)
            self._send(outbox.events, outbox.count, peer.to_rank, OVERFLOW)
            peer.far_room = 2 * outbox.count
        self.messages += 1
        self.sent_bytes += outbox.count * sizeof(Event)
        outbox.count = 1
        return 0

    cdef int _send(self, Event* events, int64_t count, int rank, int tag) except -1:
        self.send_count += 1
        return self.calls.send(events, count, rank, tag, &self.sends[self.send_count - 1])

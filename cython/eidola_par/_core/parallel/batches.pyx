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

cdef enum:  # tags; the one after each is for what overflows
    ROUND = 0
    RENDEZVOUS = 2


cdef class BatchExchange:
    def __init__(self, comm, peers):
        """For each peer of a round: the rank that it sends to, and the one it receives from."""
        most_peers = len(peers) + comm.size
        self.comm, self.calls = comm, MpiCalls(comm)
        self.arrived = <Header**>allocate(comm.size, sizeof(Header*))
        self.receives = <Handle*>allocate(most_peers, sizeof(Handle))
        self.sends = <Handle*>allocate(2 * most_peers, sizeof(Handle))
        self.peers = <PeerRank*>allocate(most_peers, sizeof(PeerRank))
        for to_rank, from_rank in peers:
            self._add_peer(to_rank, from_rank, ROUND)
        self.round_peers = len(peers)

    def __dealloc__(self):
        cdef int64_t i
        for i in range(self.peer_count):
            free(self.peers[i].inbox)
        free(self.peers)
        free(self.sends)
        free(self.receives)
        free(self.arrived)

    cdef int expect(self) except -1:
        """Begin a round."""
        cdef int64_t i
        for i in range(self.round_peers):
            self._expect_from(i)
        return 0

    cdef int exchange(self, Outbox* outboxes, int64_t count) except -1:
        """Empty the outboxes and fill `arrived`. Their memory is in use until `finish_sending`."""
        cdef int64_t i
        self.swap(outboxes, 0, count)
        for i in range(count):
            self.arrived[i] = <Header*>self.peers[i].inbox
        return 0

    cdef int swap(self, Outbox* outboxes, int64_t first, int64_t end) except -1:
        """Send these peers one outbox each, and return with a message in its inbox."""
        cdef PeerRank* peer
        cdef Outbox* outbox
        cdef Event* events
        cdef int64_t i, count
        for i in range(first, end):
            peer, outbox = &self.peers[i], &outboxes[i - first]
            events, count = outbox.events, outbox.count
            (<Header*>events).count = count
            (<Header*>events).chain_events = self.chain_events
            if count <= peer.far_room:
                self._send(events, count, peer.to_rank, peer.tag)
            else:
                self._send(events, 1, peer.to_rank, peer.tag)
                self._send(events, count, peer.to_rank, peer.tag + 1)
                peer.far_room = 2 * count
            self.messages += 1
            self.sent_bytes += count * sizeof(Event)
            outbox.count = 1

        self.calls.wait_for(self.receives + first, end - first)
        for i in range(first, end):
            peer = &self.peers[i]
            self.extend_chain((<Header*>peer.inbox).chain_events)
            count = (<Header*>peer.inbox).count
            if count > peer.room:
                peer.inbox = <Event*>resize(peer.inbox, 2 * count, sizeof(Event))
                peer.room = 2 * count
                self.calls.receive(
                    peer.inbox, count, peer.from_rank, peer.tag + 1, &self.receives[i]
                )
                self.calls.wait_for(&self.receives[i], 1)
        return 0

    cdef int allow_rendezvous(self, int rank) except -1:
        """With each neighbour in turn."""
        return self._add_peer(rank, rank, RENDEZVOUS)

    cdef Header* meet(self, Outbox* outboxes, int64_t neighbour) except NULL:
        """Exchange batches with one neighbour alone, as `exchange` does with all."""
        cdef int64_t peer = self.round_peers + neighbour
        self._expect_from(peer)
        self.swap(&outboxes[neighbour], peer, peer + 1)
        return <Header*>self.peers[peer].inbox

    cdef void extend_chain(self, int64_t events) noexcept:
        """This rank has waited for one whose chain was this long."""
        self.chain_events = max(self.chain_events, events)

    cdef int finish_sending(self) except -1:
        self.calls.wait_for(self.sends, self.send_count)
        self.send_count = 0
        return 0

    cdef int _add_peer(self, int to_rank, int from_rank, int tag) except -1:
        self.peers[self.peer_count] = PeerRank(
            to_rank=to_rank,
            from_rank=from_rank,
            tag=tag,
            inbox=<Event*>allocate(FIRST_ROOM, sizeof(Event)),
            room=FIRST_ROOM,
            far_room=FIRST_ROOM,
        )
        self.peer_count += 1
        return 0

    cdef int _expect_from(self, int64_t peer) except -1:
        cdef const PeerRank* own = &self.peers[peer]
        return self.calls.receive(own.inbox, own.room, own.from_rank, own.tag, &self.receives[peer])

    cdef int _send(self, Event* events, int64_t count, int rank, int tag) except -1:
        self.send_count += 1
        return self.calls.send(events, count, rank, tag, &self.sends[self.send_count - 1])

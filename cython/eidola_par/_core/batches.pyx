"""Carries one batch of events to and from each neighbouring rank, in every round.

Receives are persistent and start together, so a neighbour costs one call to MPI in a round. Both
ends know the room in an inbox. A batch that would not fit follows its header in a second message,
and both then make the room twice that batch.
"""

from cpython.buffer cimport PyBUF_WRITE
from cpython.exc cimport PyErr_CheckSignals
from cpython.memoryview cimport PyMemoryView_FromMemory
from libc.stdint cimport int64_t
from libc.stdlib cimport free
from posix.unistd cimport usleep

from eidola_par._core.event cimport Event
from eidola_par._core.state cimport Outbox
from eidola_par._core.support cimport resize

from time import perf_counter

from mpi4py import MPI


cdef extern from "<sched.h>" nogil:
    int sched_yield()

cdef enum:
    FIRST_ROOM = 64
    EAGER_TRIES = 4
    YIELDING_TRIES = 2000

cdef enum:  # tags
    BATCH, OVERFLOW


cdef class Neighbour:
    def __init__(self, rank, lookahead):
        self.rank, self.lookahead, self.far_room = rank, lookahead, FIRST_ROOM

    def __dealloc__(self):
        free(self.inbox)


cdef class Courier:
    def __init__(self, comm, neighbours):
        self.comm = comm
        self.event_type = MPI.BYTE.Create_contiguous(sizeof(Event)).Commit()
        self.neighbours = [Neighbour(rank, lookahead) for rank, lookahead in neighbours]
        self.receives = [self._listen(neighbour, FIRST_ROOM) for neighbour in self.neighbours]

    cdef expect(self):
        """Begin a round."""
        MPI.Prequest.Startall(self.receives)

    cdef exchange(self, Outbox* outboxes):
        """Return with a batch in each inbox. The outboxes are in use until `finish_sending`."""
        cdef Neighbour neighbour
        cdef Event* events
        cdef int64_t i, count
        send, self.sends = self.comm.Isend, []
        for i, neighbour in enumerate(self.neighbours):
            events, count = outboxes[i].events, outboxes[i].count
            (<Header*>events).count = count
            if count <= neighbour.far_room:
                self.sends.append(send(self._message(events, count), neighbour.rank, BATCH))
            else:
                self.sends.append(send(self._message(events, 1), neighbour.rank, BATCH))
                self.sends.append(send(self._message(events, count), neighbour.rank, OVERFLOW))
                neighbour.far_room = 2 * count
            self.messages += 1
            self.null_messages += count == 1
            self.sent_bytes += count * sizeof(Event)
            outboxes[i].count = 1

        self.wait_for(self.receives)
        for i, neighbour in enumerate(self.neighbours):
            count = (<Header*>neighbour.inbox).count
            if count > neighbour.room:
                self.receives[i].Free()
                self.receives[i] = self._listen(neighbour, 2 * count)
                whole = self._message(neighbour.inbox, count)
                self.wait_for([self.comm.Irecv(whole, neighbour.rank, OVERFLOW)])

    cdef finish_sending(self):
        self.wait_for(self.sends)

    cdef wait_for(self, list requests):
        """Poll, then yield, then sleep: ranks often outnumber cores."""
        are_done = MPI.Request.Testall
        if are_done(requests):
            return
        cdef double began = perf_counter()
        cdef int64_t tries = 0
        while not are_done(requests):
            tries += 1
            if tries > YIELDING_TRIES:
                PyErr_CheckSignals()
                usleep(50)
            elif tries > EAGER_TRIES:
                sched_yield()
        self.blocked_s += perf_counter() - began

    cdef close(self):
        for receive in self.receives:
            receive.Free()
        self.event_type.Free()

    cdef _listen(self, Neighbour neighbour, int64_t room):
        neighbour.inbox = <Event*>resize(neighbour.inbox, room, sizeof(Event))
        neighbour.room = room
        return self.comm.Recv_init(self._message(neighbour.inbox, room), neighbour.rank, BATCH)

    cdef _message(self, Event* events, int64_t count):
        view = PyMemoryView_FromMemory(<char*>events, count * sizeof(Event), PyBUF_WRITE)
        return view, count, self.event_type

"""What waits at a port. Lines exist only while they hold something, so a port's state is small."""

from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.stdlib cimport free

from eidola_par._core.arena cimport Arena
from eidola_par._core.pool cimport give_back, take
from eidola_par._core.state cimport Channel, Gate, Line, Lines, Waiting
from eidola_par._core.support cimport allocate, resize


cdef int init_lines(Lines* lines, Arena* arena) except -1 nogil:
    lines.arena = arena
    lines.bits = 6
    lines.table = <Line**>allocate(1 << lines.bits, sizeof(Line*))
    return 0


cdef int add_channels(Gate* gate, uint32_t count, int64_t credits) except -1 nogil:
    gate.channels = <Channel*>resize(gate.channels, count, sizeof(Channel))
    while gate.channel_count < count:
        gate.channels[gate.channel_count] = Channel(credits=credits, last=NULL)
        gate.channel_count += 1
    return 0


cdef Waiting* join_line(Lines* lines, Channel* channel, uint64_t key) except NULL nogil:
    """Return the place at the end of a line, for the caller to fill. A new line's turn is last."""
    cdef Waiting* waiting = <Waiting*>take(&lines.waiting_pool, lines.arena, sizeof(Waiting))
    waiting.next = NULL
    cdef Line* line = _slot(lines, key)[0]
    while line != NULL and line.key != key:
        line = line.chain
    if line != NULL:
        line.last.next = waiting
        line.last = waiting
        return waiting

    if lines.count >> lines.bits:
        _grow(lines)
    line = <Line*>take(&lines.line_pool, lines.arena, sizeof(Line))
    line.key = key
    line.first = line.last = waiting
    _enter(lines, line)
    lines.count += 1
    line.next = line
    if channel.last != NULL:
        line.next = channel.last.next
        channel.last.next = line
    channel.last = line
    return waiting


cdef void end_turn(Lines* lines, Channel* channel, bint is_done) noexcept nogil:
    """Pass the turn on. `is_done` tells whether the first in the line has wholly left."""
    cdef Line* line = channel.last.next
    cdef Waiting* waiting = line.first
    if is_done:
        line.first = waiting.next
        give_back(&lines.waiting_pool, waiting)
    if line.first != NULL:
        channel.last = line
        return

    channel.last.next = line.next
    if channel.last == line:
        channel.last = NULL
    cdef Line** slot = _slot(lines, line.key)
    while slot[0] != line:
        slot = &slot[0].chain
    slot[0] = line.chain
    lines.count -= 1
    give_back(&lines.line_pool, line)


cdef inline Line** _slot(Lines* lines, uint64_t key) noexcept nogil:
    return &lines.table[(key ^ key >> 29) * 0x9E3779B97F4A7C15ULL >> (64 - lines.bits)]


cdef inline void _enter(Lines* lines, Line* line) noexcept nogil:
    cdef Line** slot = _slot(lines, line.key)
    line.chain = slot[0]
    slot[0] = line


cdef int _grow(Lines* lines) except -1 nogil:
    cdef Line** old = lines.table
    cdef Line* line
    cdef int64_t i, old_room = <int64_t>1 << lines.bits
    lines.table = <Line**>allocate(4 * old_room, sizeof(Line*))
    lines.bits += 2
    for i in range(old_room):
        while old[i] != NULL:
            line = old[i]
            old[i] = line.chain
            _enter(lines, line)
    free(old)
    return 0

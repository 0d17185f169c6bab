"""Cutting a write into bursts. Its last packet, if that is not full, is a burst of its own."""

from libc.stdint cimport int64_t

from eidola_par._core.state cimport Cut


cdef enum:
    MAX_BURST_BYTES = 1 << 30  # as limits.MAX_BURST_BYTES


cdef inline int64_t begin_cut(
    Cut* cut, int64_t size, int64_t wanted, int64_t packet
) noexcept nogil:
    """Return the number of bursts."""
    cut.left_bytes = size
    cut.tail_bytes = size % packet
    cdef int64_t full_bytes = size - cut.tail_bytes
    cdef int64_t bursts = (cut.tail_bytes > 0) + (size == 0)
    wanted = min(wanted, <int64_t>MAX_BURST_BYTES)
    if full_bytes <= wanted:
        cut.burst_bytes = full_bytes
        return bursts + (full_bytes > 0)
    cut.burst_bytes = max(packet, wanted - wanted % packet)
    return bursts + (full_bytes + cut.burst_bytes - 1) // cut.burst_bytes


cdef inline int64_t next_size(const Cut* cut) noexcept nogil:
    if cut.left_bytes > cut.tail_bytes:
        return min(cut.burst_bytes, cut.left_bytes - cut.tail_bytes)
    return cut.left_bytes

"""Items of one size, taken and given back. Blocks and spares are chained by their first word."""

from libc.stdlib cimport free

from eidola_par._core.state cimport Pool
from eidola_par._core.support cimport resize


cdef enum:
    BLOCK_ITEMS = 256


cdef inline void* take(Pool* pool, size_t size) except NULL nogil:
    cdef char* block
    cdef int i
    if pool.spare == NULL:
        block = <char*>resize(NULL, 1 + BLOCK_ITEMS, size)
        (<void**>block)[0] = pool.blocks
        pool.blocks = block
        for i in range(BLOCK_ITEMS, 0, -1):
            give_back(pool, block + i * size)
    cdef void* item = pool.spare
    pool.spare = (<void**>item)[0]
    return item


cdef inline void give_back(Pool* pool, void* item) noexcept nogil:
    (<void**>item)[0] = pool.spare
    pool.spare = item


cdef inline void free_pool(Pool* pool) noexcept nogil:
    cdef void* block
    while pool.blocks != NULL:
        block = pool.blocks
        pool.blocks = (<void**>block)[0]
        free(block)

"""Python values of any size between ranks.

MPI before version 4 counts a call's bytes in 32 bits. So a small value travels in one of MPI's own
collectives, and a large one sends only its length there, and follows in pieces. mpi4py's pkl5 would
lift the limit too, but it has no reduction, and its allgather sends to each rank in turn.
"""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from eidola_par.mpi import tags

if TYPE_CHECKING:
    from mpi4py import MPI

PIECE_BYTES = 2**28  # the most that one call of MPI carries, from all ranks together

Head = bytes | int  # a whole pickle, or the length of one that follows


def broadcast(comm: MPI.Intracomm, value: object) -> Any:
    data = b"" if comm.rank else _pickled(value)
    return _spread(comm, comm.bcast(_head(comm, data)), data, 0)


def allgather(comm: MPI.Intracomm, value: object) -> list[Any]:
    data = _pickled(value)
    heads = comm.allgather(_head(comm, data))
    return [_spread(comm, head, data, rank) for rank, head in enumerate(heads)]


def gather(comm: MPI.Intracomm, value: object) -> list[Any]:
    data = _pickled(value)
    return _deliver(comm, [data], comm.gather(_head(comm, data)) or [])


def scatter(comm: MPI.Intracomm, values: Sequence[object]) -> Any:
    sent = [] if comm.rank else [_pickled(value) for value in values]
    return _deliver(comm, sent, [comm.scatter([_head(comm, data) for data in sent])])[0]


def alltoall(comm: MPI.Intracomm, values: Sequence[object]) -> list[Any]:
    sent = [_pickled(value) for value in values]
    return _deliver(comm, sent, comm.alltoall([_head(comm, data) for data in sent]))


def allreduce(comm: MPI.Intracomm, value: Any, join: Callable[[Any, Any], Any]) -> Any:
    """Fold up a binomial tree, in the order of the ranks."""
    rank, step = comm.rank, 1
    while step < comm.size and not rank & step:
        if rank + step < comm.size:
            head = comm.recv(source=rank + step, tag=tags.VALUE)
            value = join(value, _receive(comm, head, rank + step))
        step *= 2
    if rank:
        data = _pickled(value)
        comm.send(_head(comm, data), rank - step, tags.VALUE)
        for send in _send_rest(comm, data, rank - step):
            send.Wait()
    return broadcast(comm, value)


def _deliver(comm: MPI.Intracomm, sent: Sequence[bytes], heads: Sequence[Head]) -> list[Any]:
    """`sent` goes to the first ranks, and `heads` came from the first ranks."""
    sends = [send for rank, data in enumerate(sent) for send in _send_rest(comm, data, rank)]
    values = [_receive(comm, head, rank) for rank, head in enumerate(heads)]
    for send in sends:
        send.Wait()
    return values


def _send_rest(comm: MPI.Intracomm, data: bytes, rank: int) -> list[MPI.Request]:
    if isinstance(_head(comm, data), bytes):
        return []
    return [comm.Isend(piece, rank, tags.VALUE) for piece in _pieces(data)]


def _receive(comm: MPI.Intracomm, head: Head, rank: int) -> Any:
    if isinstance(head, bytes):
        return pickle.loads(head)
    data = bytearray(head)
    for piece in _pieces(data):
        comm.Recv(piece, rank, tags.VALUE)
    return pickle.loads(data)


def _spread(comm: MPI.Intracomm, head: Head, own: bytes, root: int) -> Any:
    if isinstance(head, bytes):
        return pickle.loads(head)
    data = own if comm.rank == root else bytearray(head)
    for piece in _pieces(data):
        comm.Bcast(piece, root)
    return pickle.loads(data)


def _pickled(value: object) -> bytes:
    return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)


def _head(comm: MPI.Intracomm, data: bytes) -> Head:
    return data if len(data) * comm.size <= PIECE_BYTES else len(data)


def _pieces(data: bytes | bytearray) -> Iterator[memoryview]:
    view = memoryview(data)
    return (view[start : start + PIECE_BYTES] for start in range(0, len(view), PIECE_BYTES))

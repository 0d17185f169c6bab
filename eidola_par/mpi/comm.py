"""The ranks of a run, taking steps together so that none is left waiting."""

import sys
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar, cast

from eidola_par.errors import EidolaError, InputError
from eidola_par.mpi import messages
from eidola_par.mpi.meeting import meet

if TYPE_CHECKING:
    from mpi4py import MPI

T = TypeVar("T")
U = TypeVar("U")


class MpiComm:
    """All the ranks of a run. Every rank must make the same calls, in the same order.

    A single rank needs no MPI.
    """

    def __init__(self, comm: "MPI.Intracomm | None" = None) -> None:
        self.comm = comm if comm is not None and comm.size > 1 else None
        self.rank = self.comm.rank if self.comm else 0
        self.size = self.comm.size if self.comm else 1

    def together(self, step: Callable[[], T]) -> T:
        """Run a step on each rank. If it fails on any, raise the lowest rank's error on all."""
        result = self._attempt(step)
        error = result if isinstance(result, EidolaError) else None
        if meet(self.comm, error is not None):
            raise next(filter(None, self.allgather(error)))
        return cast(T, result)

    def on_root(self, step: Callable[[], T]) -> T | None:
        """Run a step on rank 0 alone. All ranks get its error, but not its result."""
        return self.together(lambda: step() if self.rank == 0 else None)

    def from_root(self, step: Callable[[], T]) -> T:
        """Run a step on rank 0 alone. All ranks get its result or its error."""
        result = self.on_root(step)
        return cast(T, messages.broadcast(self.comm, result) if self.comm else result)

    def deal_out(self, turns: Mapping[U, int], find: Callable[[U], T]) -> dict[U, T]:
        """The ranks take turns to work out something for each item, and all get every answer."""
        own = [item for item, turn in turns.items() if turn % self.size == self.rank]
        found = self.together(lambda: {item: find(item) for item in own})
        return {item: value for share in self.allgather(found) for item, value in share.items()}

    def serve_root(
        self, step: Callable[[Callable[[int], U]], T], look_up: Callable[[int], U | None]
    ) -> T | None:
        """As `on_root`, for a step that fetches items by number. One rank's `look_up` has each."""
        if self.comm is None:
            return self.on_root(lambda: step(cast(Callable[[int], U], look_up)))
        comm = self.comm

        def ask(number: int | None) -> list[U | EidolaError | None] | None:
            meet(comm)
            if (asked := comm.bcast(number)) is None:
                return None
            return self.gather(self._attempt(lambda: look_up(asked)))

        def fetch(number: int) -> U:
            item = next(item for item in ask(number) or () if item is not None)
            if isinstance(item, EidolaError):
                raise item
            return item

        def lead() -> T:
            try:
                return step(fetch)
            finally:
                ask(None)

        while self.rank and ask(None) is not None:
            pass
        return self.on_root(lead)

    def scatter(self, shares: Sequence[T] | None) -> T:
        """Give each rank its element of rank 0's sequence."""
        shares = shares or ()
        return cast(T, messages.scatter(self.comm, shares) if self.comm else shares[0])

    def gather(self, share: T) -> list[T]:
        """Return all ranks' values on rank 0, and an empty list elsewhere."""
        return messages.gather(self.comm, share) if self.comm else [share]

    def allgather(self, share: T) -> list[T]:
        return messages.allgather(self.comm, share) if self.comm else [share]

    def exchange(self, shares: Sequence[T]) -> list[T]:
        """Give each rank its element, and return what each rank had for this one."""
        return messages.alltoall(self.comm, shares) if self.comm else list(shares)

    def combine(self, share: T, join: Callable[[T, T], T]) -> T:
        """Fold all ranks' values with `join`, without any rank holding them all."""
        return cast(T, messages.allreduce(self.comm, share, join) if self.comm else share)

    @contextmanager
    def aborting_on_bugs(self) -> Iterator[None]:
        """End every rank if this one meets an error that the others do not know of."""
        try:
            yield
        except EidolaError:
            raise
        except BaseException:
            if self.comm:
                traceback.print_exc()
                sys.stderr.flush()
                self.comm.Abort(1)
            raise

    def _attempt(self, step: Callable[[], T]) -> T | EidolaError:
        try:
            return step()
        except EidolaError as error:
            return error
        except MemoryError:
            return InputError(
                f"rank {self.rank} ran out of memory",
                fix="Use more ranks, more memory for each, or a larger simulation.burst.",
            )

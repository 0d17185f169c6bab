"""The program form: the list of operations that every workload lowers to."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from eidola_par._core.images import NONE, Ints
from eidola_par._core.programs import LOOP_DEPTH_LIMIT, Opcode
from eidola_par._core.terms import Operator
from eidola_par.workloads.expression import Expression, Value


class Plain(NamedTuple):
    """An argument that the core reads as it stands, not as an expression."""

    number: int


class Program:
    """Operations, in the order of the calls. Only those that say so take time."""

    def __init__(self) -> None:
        self.operations: list[tuple[Opcode, tuple[Value | Plain, ...]]] = []
        self._depth = 0

    def compute(self, duration_ps: Value) -> None:
        """Take this long."""
        self._add(Opcode.COMPUTE, duration_ps)

    def until(self, offset_ps: Value) -> None:
        """Idle until this long after the last `wait` ended, or after time 0 if there was none."""
        self._add(Opcode.UNTIL, offset_ps)

    def put(
        self,
        dst: Value,
        size_bytes: Value,
        burst_bytes: Value,
        *,
        flag: Value = NONE,
        value: Value = 1,
        add: bool = False,
    ) -> None:
        """Queue a write. Once it has landed, it sets a flag on `dst` to `value`, or adds that."""
        self._add(Opcode.PUT_ADD if add else Opcode.PUT, dst, size_bytes, burst_bytes, flag, value)

    def signal(self, dst: Value, flag: Value, value: Value = 1, *, add: bool = False) -> None:
        """Queue a write of a flag alone, behind the earlier puts to the same GPU."""
        self._add(Opcode.SIGNAL_ADD if add else Opcode.SIGNAL, dst, flag, value)

    def wait(self, flag: Value, value: Value = 1) -> None:
        """Wait until a flag on this GPU is at least `value`."""
        self._add(Opcode.WAIT, flag, value)

    def drain(self) -> None:
        """Wait until this program's writes have left the GPU."""
        self._add(Opcode.DRAIN)

    @contextmanager
    def loop(self, count: Value) -> Iterator[Expression]:
        """Repeat the block's operations. Yields the turn, from 0."""
        depth, start = self._depth, len(self.operations)
        if depth == LOOP_DEPTH_LIMIT:
            raise ValueError(f"loops nest at most {LOOP_DEPTH_LIMIT} deep")
        self._add(Opcode.LOOP)
        self._depth += 1
        yield Expression(Operator.COUNTER, depth)
        self._depth -= 1
        length = Plain(len(self.operations) - start)
        self.operations[start] = Opcode.LOOP, (Plain(depth), count, length)
        self._add(Opcode.END, Plain(depth), length)

    def _add(self, opcode: Opcode, *arguments: Value | Plain) -> None:
        self.operations.append((opcode, arguments))


@dataclass(frozen=True, slots=True)
class Launch:
    """Instances of a program that start at time 0.

    At one instant, a GPU runs its instances in the order of their launches and of these arrays.
    """

    program: Program
    gpus: Ints  # of this rank, one for each instance
    indexes: Ints | None = None  # what INDEX reads; the position in `gpus` if None

"""Packs programs into the arrays that the core runs."""

from collections.abc import Sequence

import numpy as np

from eidola_par._core.images import Ints, ProgramImage
from eidola_par._core.programs import Opcode
from eidola_par._core.terms import Operator
from eidola_par.workloads.expression import Expression, Value
from eidola_par.workloads.program import Launch, Plain

_ARGUMENTS = 5
_LEAVES = (Operator.GPU, Operator.INDEX, Operator.COUNTER)


def assemble(launches: Sequence[Launch], local_gpus: Ints) -> ProgramImage:
    terms = _Terms()
    operations: list[list[int]] = []
    instances = [np.empty((0, 3), np.int64)]
    for launch in launches:
        count = len(launch.gpus)
        indexes = np.arange(count) if launch.indexes is None else launch.indexes
        gpus = np.searchsorted(local_gpus, launch.gpus)
        instances.append(np.column_stack([gpus, np.full(count, len(operations)), indexes]))
        for opcode, arguments in [*launch.program.operations, (Opcode.HALT, ())]:
            numbers = [a.number if isinstance(a, Plain) else terms.add(a) for a in arguments]
            operations.append([opcode, *numbers, *[0] * (_ARGUMENTS - len(numbers))])
    return ProgramImage(
        operations=np.array(operations, np.int64).reshape(-1, 1 + _ARGUMENTS),
        terms=np.array(list(terms.rows), np.int64).reshape(-1, 4),
        tables=np.concatenate([np.empty(0, np.int64), *terms.tables]),
        instances=np.concatenate(instances),
    )


class _Terms:
    """Numbers the nodes of expressions. Equal nodes, and a table used twice, are stored once."""

    def __init__(self) -> None:
        self.rows: dict[tuple[int, int, int, int], int] = {}
        self.tables: list[Ints] = []
        self._table_starts: dict[int, int] = {}
        self._table_end = 0
        self._known: dict[Expression, int] = {}

    def add(self, value: Value) -> int:
        if not isinstance(value, Expression):
            return self._number(Operator.CONSTANT, int(value))
        if value not in self._known:
            self._known[value] = self._add_expression(value)
        return self._known[value]

    def _add_expression(self, value: Expression) -> int:
        if value.operator in _LEAVES:
            assert isinstance(value.left, int)
            return self._number(value.operator, value.left)
        left = self.add(value.left)
        if value.table is None:
            return self._number(value.operator, left, self.add(value.right))
        if id(value.table) not in self._table_starts:
            self._table_starts[id(value.table)] = self._table_end
            self._table_end += len(value.table)
            self.tables.append(value.table)
        start = self._table_starts[id(value.table)]
        return self._number(value.operator, left, start, len(value.table))

    def _number(self, operator: int, left: int, right: int = 0, extent: int = 0) -> int:
        return self.rows.setdefault((operator, left, right, extent), len(self.rows))

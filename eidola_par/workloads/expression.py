"""Integer expressions that the core works out while a program runs.

They let one short program serve every GPU and every turn of a loop.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from eidola_par._core.images import Ints
from eidola_par._core.terms import Operator


@dataclass(frozen=True, slots=True, eq=False)
class Expression:
    """Supports ``+ - * // %`` with integers and with other expressions, rounding as Python does."""

    operator: Operator
    left: "Value" = 0
    right: "Value" = 0
    table: Ints | None = None

    def __add__(self, other: "Value") -> "Expression":
        return Expression(Operator.ADD, self, other)

    def __radd__(self, other: int) -> "Expression":
        return Expression(Operator.ADD, other, self)

    def __sub__(self, other: "Value") -> "Expression":
        return Expression(Operator.SUBTRACT, self, other)

    def __rsub__(self, other: int) -> "Expression":
        return Expression(Operator.SUBTRACT, other, self)

    def __mul__(self, other: "Value") -> "Expression":
        return Expression(Operator.MULTIPLY, self, other)

    def __rmul__(self, other: int) -> "Expression":
        return Expression(Operator.MULTIPLY, other, self)

    def __floordiv__(self, other: "Value") -> "Expression":
        return Expression(Operator.DIVIDE, self, other)

    def __rfloordiv__(self, other: int) -> "Expression":
        return Expression(Operator.DIVIDE, other, self)

    def __mod__(self, other: "Value") -> "Expression":
        return Expression(Operator.MODULO, self, other)

    def __rmod__(self, other: int) -> "Expression":
        return Expression(Operator.MODULO, other, self)

    def __bool__(self) -> bool:
        raise TypeError("this value is known only while the program runs")


Value = Expression | int

GPU = Expression(Operator.GPU)  # the one that runs the program
INDEX = Expression(Operator.INDEX)  # tells apart the instances of a program


def minimum(a: Value, b: Value) -> Expression:
    return Expression(Operator.MINIMUM, a, b)


def maximum(a: Value, b: Value) -> Expression:
    return Expression(Operator.MAXIMUM, a, b)


class Table:
    """Integers that a program can index with an expression."""

    def __init__(self, values: ArrayLike) -> None:
        self._values = np.asarray(values, np.int64)

    def __getitem__(self, index: Value) -> Expression:
        return Expression(Operator.LOOKUP, index, table=self._values)

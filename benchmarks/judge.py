"""What a row is, and how it gets its verdict."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from benchmarks.measure import Measurement
from benchmarks.programs import Program

_RELATIONS = {"at least": operator.ge, "at most": operator.le, "under": operator.lt}


@dataclass(frozen=True, slots=True)
class Target:
    relation: Literal["at least", "at most", "under"]
    bound: float

    def is_met(self, figure: float) -> bool:
        return bool(_RELATIONS[self.relation](figure, self.bound))

    def __str__(self) -> str:
        return f"{self.relation} {self.bound:g}"


@dataclass(frozen=True, slots=True, kw_only=True)
class Row:
    name: str
    meaning: str
    programs: tuple[Program, ...]
    figure: Callable[..., float]  # of one Measurement for each program
    target: Target | None = None
    same: tuple[str, ...] = ()  # keys of the answer on which all runs of all programs must agree


@dataclass(frozen=True, slots=True)
class Verdict:
    text: str
    failed: bool = False


def judge(row: Row, measurements: Sequence[Measurement], *, full_size: bool) -> Verdict:
    """Answers must agree at any size, but targets hold only at the full one."""
    for key in row.same:
        values = dict.fromkeys(run.answer[key] for own in measurements for run in own.runs)
        if len(values) > 1:
            return Verdict(f"WRONG: {key} is {' or '.join(map(str, values))}", failed=True)
    agreed = "; same answer" if row.same else ""
    if row.target is None:
        return Verdict(f"no target{agreed}")
    if not full_size:
        return Verdict(f"not judged at this size{agreed}")
    if row.target.is_met(row.figure(*measurements)):
        return Verdict(f"met{agreed}")
    return Verdict(f"MISSED{agreed}", failed=True)

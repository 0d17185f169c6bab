"""Calibration to logs: where a fit starts, which settings it tries, and which sizes check it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import median
from typing import NamedTuple

import numpy as np

from eidola_par.errors import InputError
from eidola_par.scenario.load import Override, Scenario
from eidola_par.scenario.units import SHARE, TIME, WHOLE
from eidola_par.studies.calibration.fitting import (
    LARGE_BYTES,
    Calibration,
    Floats,
    Measured,
    Values,
)
from eidola_par.studies.calibration.logged_runs import LoggedRun
from eidola_par.studies.calibration.size_sweep import collective_scenario
from eidola_par.team import Team

LEAST_SIZES = 3
MOST_SIZES = 24  # of a run, to fit and again to check; a finer sweep is thinned

_CLOSE = 0.04  # a misfit that other settings would not be worth their time to lower
_GAIN = 0.85  # they must cut the misfit to this share, or they may only be fitting noise
_OUTLIER = 0.25  # a larger error counts as this
_FLAT = 0.15  # the most that times on a floor differ by
_LINK_ROUNDS = 8
_FAR = 0.06  # an error at the largest size that puts a link's own figure in doubt
_SMALL_BYTES = 2**16


class Check(NamedTuple):
    """Errors in time, as simulated over measured less 1, at the sizes that were not fitted."""

    run: LoggedRun
    sizes_bytes: Sequence[int]
    before: Sequence[float]
    after: Sequence[float]


@dataclass(frozen=True, slots=True)
class LogFit:
    values: Values
    checks: list[Check]

    @property
    def before(self) -> float:
        return median_error([error for check in self.checks for error in check.before])

    @property
    def after(self) -> float:
        return median_error([error for check in self.checks for error in check.after])


def median_error(errors: Sequence[float]) -> float:
    return median(map(abs, errors))


def fit_logs(
    topology: str,
    runs: Sequence[LoggedRun],
    overrides: Sequence[Override],
    team: Team,
    report: Callable[[str], None] = lambda _: None,
) -> LogFit:
    """Fit every other size, from the largest down. The rest play no part in any choice."""
    for run in runs:
        if len(run.times_us) < LEAST_SIZES:
            raise InputError(
                f"a fit and its check need {LEAST_SIZES} sizes or more, "
                f"but this test has {len(run.times_us)}",
                file=run.path,
                place=f"line {run.line}",
                fix="Run it over a range of sizes, such as -b 8 -e 8G -f 2.",
            )
    fitted, kept = ([_half(run, first, overrides) for run in runs] for first in (0, 1))
    before = [Calibration(topology, [each], team).errors({}).tolist() for each in kept]
    found = _Search(topology, fitted, runs, team, report).best()
    given = {key for key, _ in overrides}
    values = {key: value for key, value in found.items() if f"machine.{key}" not in given}
    after = [Calibration(topology, [each], team).errors(values).tolist() for each in kept]
    sizes = [each.sizes_bytes for each in kept]
    return LogFit(values, list(map(Check, runs, sizes, before, after)))


def _half(run: LoggedRun, first: int, overrides: Sequence[Override]) -> Measured:
    falling = sorted(run.times_us, reverse=True)[first::2]
    sizes = sorted(falling[:: -(-len(falling) // MOST_SIZES)])
    return Measured(
        op=run.op,
        overrides=[*run.overrides(), *overrides],
        sizes_bytes=sizes,
        times_us=[run.times_us[size] for size in sizes],
    )


class _Search:
    """A fit follows slopes, so it cannot find what has none: a switch, or a floor not yet met."""

    def __init__(
        self,
        topology: str,
        measured: Sequence[Measured],
        runs: Sequence[LoggedRun],
        team: Team,
        report: Callable[[str], None],
    ) -> None:
        self._topology, self._measured, self._runs = topology, measured, runs
        self._team, self._report = team, report
        self._calibration = Calibration(topology, measured, team)
        self._fits = 0

    def best(self) -> Values:
        changes: Values = {}
        start = self._link_starts(changes)
        values = self._fit(self._calibration, start)
        misfit = self._misfit(values)
        for change in self._changes():
            if misfit <= _CLOSE:
                break
            if not self._matters(change, values):
                continue
            other = changes | change | self._link_starts(changes | change)
            if self._misfit(other) < self._misfit(start) / _GAIN:  # or it is not worth a fit
                tried = self._fit(self._calibration, other)
                if (own_misfit := self._misfit(tried)) < _GAIN * misfit:
                    changes, start, values, misfit = changes | change, other, tried, own_misfit
        return self._without_outliers(values)

    def _fit(self, calibration: Calibration, start: Values) -> Values:
        self._fits += 1
        return calibration.fit(
            report=lambda rounds: self._report(f"fit {self._fits}, round {rounds}"), start=start
        )

    def _misses(self, values: Values) -> Floats:
        misses: Floats = np.abs(np.log1p(self._calibration.errors(values)))
        return misses

    def _misfit(self, values: Values) -> float:
        return float(np.minimum(self._misses(values), _OUTLIER).mean())

    def _matters(self, change: Values, values: Values) -> bool:
        return "nccl.host.call" in change or self._times(values | change) != self._times(values)

    def _without_outliers(self, values: Values) -> Values:
        """Where the site's NCCL picked another algorithm than ours, no parameter is at fault."""
        misses = self._misses(values)
        typical = float(np.median(misses))
        if typical <= _CLOSE / 2:
            return values
        is_kept = iter(misses <= max(2 * _CLOSE, 2 * typical))
        measured = []
        for each in self._measured:
            pairs = [p for p in zip(each.sizes_bytes, each.times_us, strict=True) if next(is_kept)]
            if pairs:
                sizes, times = zip(*pairs, strict=True)
                measured.append(replace(each, sizes_bytes=sizes, times_us=times))
        tried = self._fit(Calibration(self._topology, measured, self._team), values)
        return tried if np.median(self._misses(tried)) < _GAIN * typical else values

    def _scenario(self, measured: Measured) -> Scenario:
        return collective_scenario(self._topology, measured.op, measured.overrides)

    def _times(self, values: Values) -> list[int]:
        return [point.time_ps for point in self._calibration.predict(values)]

    def _changes(self) -> Iterator[Values]:
        yield from self._floor()
        yield {"nccl.nvls.offered": "false"}
        yield {"nccl.ll128.offered": "false"}
        yield {"nccl.ll128.offered": "false", "nccl.ll.offered": "false"}

    def _floor(self) -> Iterator[Values]:
        """If small sizes all take as long, the host's time for a call may be what they show."""
        calls_us = []
        for run, each in zip(self._runs, self._measured, strict=True):
            times = [
                t for s, t in zip(each.sizes_bytes, each.times_us, strict=True) if s <= _SMALL_BYTES
            ]
            is_flat = len(times) > 2 and abs(median(times[-3:]) / median(times[:3]) - 1) < _FLAT
            is_serial = run.nodes == 1 and self._scenario(each).machine.library.one_process
            if is_flat:
                calls_us.append(median(times) / (run.gpus_per_node if is_serial else 1))
        if calls_us:
            yield {"nccl.host.call": TIME.show(min(calls_us) * 1e6).replace(",", "")}

    def _link_starts(self, start: Values) -> Values:
        """Blame a miss at the largest size on one link: the network, if it is crossed."""
        values: Values = {}
        pairs = list(zip(self._measured, self._runs, strict=True))
        for crosses in (False, True):
            own = [each for each, run in pairs if (run.nodes > 1) == crosses]
            each = max(own, key=lambda measured: measured.sizes_bytes[-1], default=None)
            if each is None or each.sizes_bytes[-1] < LARGE_BYTES:
                continue
            last = replace(each, sizes_bytes=each.sizes_bytes[-1:], times_us=each.times_us[-1:])
            largest = Calibration(self._topology, [last], self._team)
            key, share = self._main_link(each, crosses)
            for _ in range(_LINK_ROUNDS):
                error = float(largest.errors(start | values)[0])
                if abs(error) < (_FAR / 4 if key in values else _FAR):
                    break
                share = min(WHOLE, max(WHOLE // 100, round(share * (1 + error))))
                values[key] = SHARE.show(share)
        return values

    def _main_link(self, measured: Measured, crosses: bool) -> tuple[str, int]:
        scenario = self._scenario(measured)
        machine = scenario.machine
        if "links" not in scenario.resolved["machine"]:
            return "link.efficiency", round(machine.links["link"].efficiency * WHOLE)
        has_network = crosses and getattr(machine.shape, "network", None) is not None
        link = max(
            machine.links.values(),
            key=lambda link: (has_network and link.type == "network", link.joins_gpus),
        )
        return f"links.{link.name}.efficiency", round(link.efficiency * WHOLE)

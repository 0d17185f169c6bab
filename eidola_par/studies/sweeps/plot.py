"""A picture of a sweep, for ``eidola sweep --plot``."""

import math
from collections.abc import Sequence
from io import BytesIO
from typing import Any

from eidola_par.analysis.curves import Curves, is_wide, shortened
from eidola_par.analysis.figures.style import unit_for
from eidola_par.errors import InputError, quoted, suggestion
from eidola_par.results.layout import SUMMARY_KEYS, TABLES
from eidola_par.results.sweep_points import DONE, SweepPoint
from eidola_par.scenario import units

_USUAL_METRICS = ("time_ps", "tokens_per_s", "mfu")
_METRICS = (
    *(key for key in SUMMARY_KEYS if key != "digest"),
    *("tokens_per_s", "mfu", "memory_bytes"),
    *(key for key in TABLES["breakdown"] if key != "gpu"),
)
_MARKERS = "osD^vP<>"
_MOST_LABELS = 16


def check_metrics(metrics: Sequence[str]) -> None:
    """Refuse those that no run could have. Only the points can tell of the others."""
    for metric in metrics:
        if metric not in _METRICS:
            cause = f"runs have no number called {quoted(metric)}"
            raise InputError(cause, file="--metric", fix=suggestion(metric, _METRICS))


def usual_metrics(points: Sequence[SweepPoint]) -> list[str]:
    return [key for key in _USUAL_METRICS if any(key in point.summary for point in points)]


def scaling_figure(
    title: str, axes: Sequence[Sequence[str]], points: Sequence[SweepPoint], metrics: Sequence[str]
) -> Any:
    """A panel for each metric. A point without results leaves a gap in its line."""
    from matplotlib.figure import Figure

    _check(points, metrics)
    metrics = metrics or usual_metrics(points)
    curves = Curves(axes, points)
    ticks = curves.ticks(_MOST_LABELS)

    figure = Figure(figsize=(2 + 4.5 * len(metrics), 4.2), layout="constrained")
    figure.suptitle(title)
    panels = figure.subplots(1, len(metrics), squeeze=False)[0]
    for panel, metric in zip(panels, metrics, strict=True):
        values = [value for point in points if (value := _value(point, metric)) is not None]
        name, scale = _unit(metric, max(values))
        for number, line in enumerate(curves.lines.values()):
            heights = [_value(point, metric) for point in line]
            panel.plot(
                [curves.place(point) for point in line],
                [math.nan if height is None else height / scale for height in heights],
                marker=_MARKERS[number % len(_MARKERS)],
                linestyle="-" if curves.is_numeric else ":",
                markersize=5,
            )
        if curves.is_logarithmic:
            panel.set_xscale("log")
        if is_wide(values):
            panel.set_yscale("log")
            panel.yaxis.set_minor_formatter("")
            if max(values) < 100 * min(values):
                panel.yaxis.get_major_locator().set_params(subs=(1, 2, 5))
        elif min(values) >= 0:
            panel.set_ylim(0, 1.08 * max(values) / scale or 1)
        panel.yaxis.set_major_formatter("{x:,.10g}")
        slant = {"rotation": 30, "ha": "right"} if len("  ".join(ticks)) > 50 else {}
        panel.set_xticks(list(ticks.values()), map(shortened, ticks), **slant)
        panel.set_xticks([], minor=True)
        panel.set(xlabel=curves.key, ylabel=name)
        panel.grid(alpha=0.3)
    if curves.other_keys:
        names = [shortened(name) for name in curves.lines][:_MOST_LABELS]
        figure.legend(
            panels[0].lines[: len(names)],
            names,
            title=",\n".join(curves.other_keys),
            loc="outside right center",
            frameon=False,
        )
    return figure


def plot(
    title: str,
    axes: Sequence[Sequence[str]],
    points: Sequence[SweepPoint],
    metrics: Sequence[str],
    image_format: str,
) -> bytes:
    """Return an image in the format `svg`, `png` or `pdf`."""
    from matplotlib import rc_context

    image = BytesIO()
    # Names are the user's, so $ in them is no formula. The salt makes an SVG the same each time.
    with rc_context({"text.parse_math": False, "svg.fonttype": "none", "svg.hashsalt": "eidola"}):
        figure = scaling_figure(title.encode(errors="replace").decode(), axes, points, metrics)
        metadata = {"Date": None} if image_format == "svg" else {}
        figure.savefig(image, format=image_format, dpi=110, metadata=metadata)
    return image.getvalue()


def _check(points: Sequence[SweepPoint], metrics: Sequence[str]) -> None:
    done = [point for point in points if point.status == DONE]
    known = {key: None for point in done for key in point.summary if _value(point, key) is not None}
    for metric in metrics:
        if metric not in known:
            cause = f"no point has a number called {quoted(metric)}"
            raise InputError(cause, file="--metric", fix=suggestion(metric, known))


def _value(point: SweepPoint, metric: str) -> float | None:
    value = point.summary.get(metric)
    return value if isinstance(value, int | float) else None


def _unit(metric: str, largest: float) -> tuple[str, float]:
    for end, dimension in (("_ps", units.TIME), ("_bytes", units.SIZE)):
        if metric.endswith(end):
            unit, worth = unit_for(dimension, largest)
            return f"{metric.removesuffix(end)} ({unit})", worth
    return metric, 1

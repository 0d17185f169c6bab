"""A run's results in a few lines of text."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from eidola_par.errors import counted
from eidola_par.limits import MAX_BURST_BYTES
from eidola_par.results.outcome import Rows
from eidola_par.scenario.units import PS_PER_S, RATE, SIZE, TIME


def summary_lines(
    totals: Mapping[str, Any],
    burst_bytes: int,
    tables: Mapping[str, Rows],
    scenario: Mapping[str, Any],
) -> dict[str, str]:
    time_ps = totals["time_ps"]
    lines = {"simulated time": f"{TIME.show(time_ps)} ({time_ps:,} ps)"}
    lines |= _step_lines(totals) if "mfu" in totals else {}
    lines |= _breakdown_lines(totals) if "breakdown" in tables else {}
    lines |= _gpu_lines(tables["gpus"], totals)
    if "workgroups" in tables:
        lines |= _workgroup_lines(tables["workgroups"], totals)
    lines |= _link_lines(tables["links"], tables["components"], time_ps)
    lines |= _job_lines(tables["jobs"]) if "jobs" in tables else {}
    lines["detail"] = _detail(burst_bytes, scenario, tables["gpus"])
    if reused := tables.get("collectives", {}).get("reused", np.zeros(0)).sum():
        lines["detail"] += f"; {counted(reused, 'collective')} timed once and reused"
    lines["simulator"] = (
        f"{counted(totals['events'], 'event')} on {counted(totals['ranks'], 'rank')} "
        f"in {totals['wall_s']:.2f} s, with {SIZE.show(totals['peak_rss_bytes'])} at most on one"
    )
    lines["digest"] = totals["digest"]
    return lines


def _detail(burst_bytes: int, scenario: Mapping[str, Any], gpus: Rows) -> str:
    machine = scenario["machine"]
    links = machine["links"].values() if "links" in machine else [machine["link"]]
    packet_bytes = min(SIZE.parse(link["packet"]) for link in links)
    if burst_bytes <= packet_bytes:
        return "packet by packet"
    if burst_bytes + packet_bytes <= MAX_BURST_BYTES:
        return f"bursts of up to {SIZE.show(burst_bytes)}"
    if gpus["sent_bytes"].max() <= burst_bytes:
        return "write by write"
    return f"write by write, with any above {SIZE.show(burst_bytes)} in parts"


def _step_lines(totals: Mapping[str, Any]) -> dict[str, str]:
    return {
        "throughput": f"{totals['tokens_per_s']:,.0f} tokens/s, at an MFU of {totals['mfu']:.1%}",
        "GPU memory": f"{SIZE.show(totals['memory_bytes'])} on the fullest GPU",
    }


def _breakdown_lines(totals: Mapping[str, Any]) -> dict[str, str]:
    def listed(**labels: str) -> str:
        times = {label: totals[f"{cause}_ps"] for cause, label in labels.items()}
        return ", ".join(
            f"{label} {TIME.show(time)} ({time / totals['time_ps']:.1%})"
            for label, time in times.items()
            if time
        )

    lines = {
        "mean GPU": listed(compute="compute", host="host", bubble="bubble", idle="idle"),
        "exposed comms": listed(
            tensor="TP", expert="EP", data="DP", pipeline="PP", other="transfer", peers="late peers"
        ),
    }
    return {label: text for label, text in lines.items() if text}


def _gpu_lines(gpus: Rows, totals: Mapping[str, Any]) -> dict[str, str]:
    payload_bytes, finish_ps = totals["payload_bytes"], gpus["finish_ps"]
    lines = {"payload": f"{SIZE.show(payload_bytes)} in {counted(gpus['writes'].sum(), 'write')}"}
    if payload_bytes and totals["time_ps"]:
        senders = (gpus["sent_bytes"] > 0).sum()
        rate = payload_bytes * PS_PER_S / totals["time_ps"] / senders
        lines["payload"] += f", a mean of {RATE.show(rate)} from each of {counted(senders, 'GPU')}"
    if finish_ps.min() < finish_ps.max():
        lines["last to finish"] = (
            f"gpu{finish_ps.argmax()}, {TIME.show(finish_ps.max() - finish_ps.min())} "
            f"after the first, gpu{finish_ps.argmin()}"
        )
    if gpus["wait_ps"].any():
        gpu = gpus["wait_ps"].argmax()
        what = "communication" if "peers_ps" in totals else "flags"
        lines["longest waiting"] = f"gpu{gpu}, {TIME.show(gpus['wait_ps'][gpu])} for {what}"
    return lines


def _workgroup_lines(workgroups: Rows, totals: Mapping[str, Any]) -> dict[str, str]:
    phases = {"compute": "compute_ps", "memory": "memory_ps", "waiting": "wait_ps"}
    means = (f"{TIME.show(workgroups[column].mean())} {name}" for name, column in phases.items())
    last = workgroups["end_ps"].argmax()
    return {
        "kernel's end": f"{TIME.show(workgroups['end_ps'][last])}, on gpu{workgroups['gpu'][last]}",
        "mean workgroup": ", ".join(means),
        "memory reads": f"{totals['flag_reads']:,} of flags, {totals['data_reads']:,} of data",
    }


def _link_lines(links: Rows, components: Rows, time_ps: int) -> dict[str, str]:
    def name(link: Any) -> str:
        return " -> ".join(components["name"][links[end][link]] for end in ("src", "dst"))

    lines = {}
    if links["busy_ps"].any():
        link = links["busy_ps"].argmax()
        lines["busiest link"] = f"{name(link)}, {links['busy_ps'][link] / time_ps:.1%} of the time"
    if links["max_queue_ps"].any():
        link = links["max_queue_ps"].argmax()
        lines["longest queue"] = f"{name(link)}, {TIME.show(links['max_queue_ps'][link])}"
    if "stall_ps" in links and links["stall_ps"].any():
        link = links["stall_ps"].argmax()
        lines["longest stall"] = f"{name(link)}, {TIME.show(links['stall_ps'][link])} for credits"
    return lines


def _job_lines(jobs: Rows) -> dict[str, str]:
    return {
        f"job {job}": f"{jobs['name'][job]}: {TIME.show(jobs['duration_ps'][job])} on "
        f"{counted(jobs['gpus'][job], 'GPU')}, {jobs['slowdown'][job]:.2f} times as long as alone"
        for job in jobs["job"]
    }

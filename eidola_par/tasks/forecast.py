"""Tells the core how soon each chain can join each of its flows, from the tasks that come first."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from eidola_par._core.arrays import ForecastArrays, Ints, Structs, structs
from eidola_par._core.constants import MAX_TIME_PS, NONE
from eidola_par._core.layouts import JOIN_ROW, WATCH_ROW
from eidola_par.tasks.chains import Chains
from eidola_par.tasks.gpu_chains import GpuChains
from eidola_par.tasks.graph import Kind
from eidola_par.tasks.operands import CallRow, EndpointRow, OperandTables

_ROUNDING_PS = 1000  # by which a task may fall short, since its pace is a float


class _Series(NamedTuple):
    """A script's joins fall into runs, each of one chain and one call or endpoint."""

    chain: Ints
    is_call: np.ndarray
    detail: Ints
    first_join: Ints
    joins: Ints


def forecast(gpu_chains: Sequence[GpuChains], operands: OperandTables) -> ForecastArrays:
    """Of the interpreter's instances, with GPUs as the workload counts them."""
    numbers: dict[Chains, list[int]] = {}
    for number, own in enumerate(gpu_chains):
        numbers.setdefault(own.chains, []).append(number)
    first_instances = np.cumsum([0, *(len(own.chains) for own in gpu_chains)])
    gpus = np.array([own.gpu for own in gpu_chains], np.int64)
    parts = []
    for chains, sharing in numbers.items():
        calls = operands.first_calls[sharing][:, None] + np.arange(len(chains.script.calls))
        least_ps = _least_times(chains, operands.least_call_ps[calls].min(axis=0))
        joins, series = _joins(chains, least_ps)
        watches = _watches(series, operands, np.array(sharing), gpus, first_instances)
        instances = first_instances[sharing][:, None] + np.arange(len(chains))
        parts.append((least_ps, joins, watches, instances, 2 * chains.firsts[:-1]))

    first_stamps, stamps, join_count = np.zeros(first_instances[-1], np.int64), 0, 0
    for least_ps, joins, watches, instances, firsts in parts:
        first_stamps[instances] = stamps + firsts
        watches["first_join"] += join_count
        stamps, join_count = stamps + len(least_ps), join_count + len(joins)
    return ForecastArrays(
        least_ps=np.concatenate([np.empty(0, np.int64), *(part[0] for part in parts)]),
        joins=np.concatenate([np.empty(0, JOIN_ROW), *(part[1] for part in parts)]),
        watches=np.concatenate([np.empty(0, WATCH_ROW), *(part[2] for part in parts)]),
        first_stamps=first_stamps,
    )


def _least_times(chains: Chains, least_call_ps: Ints) -> Ints:
    """For each row, the least times up to its start and its end. Only differences count."""
    amounts = chains.script.amount[chains.tasks].astype(float)
    is_call = chains.kind == Kind.CALL
    amounts[is_call] *= least_call_ps[chains.detail[is_call]]
    amounts[np.isin(chains.kind, (Kind.SEND, Kind.RECEIVE))] = 0
    # No sum may overflow, and a bound is still right if it is too low.
    rows_ps = (amounts - _ROUNDING_PS).clip(0, MAX_TIME_PS // len(amounts)).astype(np.int64)
    ends_ps = np.cumsum(rows_ps)
    return np.column_stack([ends_ps - rows_ps, ends_ps]).ravel()


def _joins(chains: Chains, least_ps: Ints) -> tuple[Structs, _Series]:
    chain = np.repeat(np.arange(len(chains)), np.diff(chains.firsts))
    # Of the chains that a row waits for, the one with the most work before that says most.
    waiters = np.repeat(np.arange(len(chain)), chains.wait_counts)
    firsts = 2 * chains.firsts[chains.wait_chain]
    order = np.argsort(least_ps[firsts + chains.wait_mark - 1] - least_ps[firsts], kind="stable")
    leaders, leader_stamps = chain.copy(), np.zeros(len(chain), np.int64)
    leaders[waiters[order]] = chains.wait_chain[order]
    leader_stamps[waiters[order]] = chains.wait_mark[order]

    rows = np.flatnonzero(np.isin(chains.kind, (Kind.CALL, Kind.SEND)))
    keys = np.stack([chains.detail[rows], chains.kind[rows], chain[rows]])
    order = np.lexsort(keys)
    rows, starts = rows[order], np.flatnonzero(np.diff(keys[:, order], prepend=NONE).any(axis=0))
    joins = structs(
        JOIN_ROW,
        len(rows),
        stamps=2 * (rows - chains.firsts[chain[rows]]) + 1,
        leader=(leaders - chain)[rows],
        leader_stamps=leader_stamps[rows],
    )
    first_rows, counts = rows[starts], np.diff(starts, append=len(rows))
    is_call = chains.kind[first_rows] == Kind.CALL
    return joins, _Series(chain[first_rows], is_call, chains.detail[first_rows], starts, counts)


def _watches(
    series: _Series, operands: OperandTables, sharing: Ints, gpus: Ints, first_instances: Ints
) -> Structs:
    """For the GPUs that share a script. A send may join two flows, and a call in a group of one
    joins none."""
    sharing = sharing[:, None]
    calls, sends = np.flatnonzero(series.is_call), np.flatnonzero(~series.is_call)
    call = CallRow._make(operands.calls.T[:, operands.first_calls[sharing] + series.detail[calls]])
    send = EndpointRow._make(
        operands.endpoints.T[:, operands.first_endpoints[sharing] + series.detail[sends]]
    )
    tables = [
        structs(
            WATCH_ROW,
            (len(sharing), len(own)),
            instance=first_instances[sharing] + series.chain[own],
            home=home,
            number=number,
            first_join=series.first_join[own],
            joins=series.joins[own],
        )
        for own, home, number in (
            (calls, call.home, np.where(call.has_peers, call.number, NONE)),
            (sends, gpus[sharing], send.flow),
            (sends, gpus[sharing], np.where(send.departure == send.flow, NONE, send.departure)),
        )
    ]
    return np.concatenate([table[table["number"] != NONE] for table in tables])

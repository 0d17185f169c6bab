"""Merges the ranks' shares into one file, in an order that does not depend on the partition."""

import time
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from eidola_par.errors import InputError
from eidola_par.mpi.comm import MpiComm
from eidola_par.results.congestion import is_all_flows
from eidola_par.results.destination import Destination
from eidola_par.results.layout import CONGESTION_KEYS, TABLES
from eidola_par.results.memory_use import resident_bytes
from eidola_par.results.outcome import LongTable, Outcome, Rows

if TYPE_CHECKING:
    from eidola_par.results.hdf5_file import Hdf5File

PIECE_ROWS = 2**17  # about the most that rank 0 holds of other ranks' rows


def write_results(
    outcome: Outcome,
    destination: Destination,
    mpi: MpiComm,
    began: float,
    open_draft: Callable[[Path], object] | None = None,
) -> bytes:
    """Return what `Destination.commit` does, on rank 0. `began` is the run's `perf_counter`.

    Each rank calls `open_draft` with the finished file before that takes the output's name, where
    another run could replace it.
    """
    file = None
    try:
        file = mpi.on_root(lambda: _create(destination))
        tables = {name: _in_pieces(name, rows) for name, rows in outcome.tables.items()}
        for name, table in {**tables, **outcome.long_tables}.items():
            _write_table(file, destination, name, table, mpi)
        own = {"rank": mpi.rank, **outcome.rank, "peak_rss_bytes": resident_bytes()[1]}
        row = {key: np.array([value]) for key, value in own.items()}
        _write_table(file, destination, "ranks", _in_pieces("ranks", row), mpi)
        summary = _summarize(outcome, own["peak_rss_bytes"], mpi)

        def finish() -> Path | None:
            assert file
            file.finish(outcome, summary | {"wall_s": time.perf_counter() - began})
            return destination.finish()

        draft = mpi.from_root(finish)
        try:
            if draft and open_draft:
                mpi.together(lambda: open_draft(draft))
        except InputError:
            mpi.on_root(destination.commit)  # a rank that cannot see the file must not lose it
            raise
        return mpi.on_root(destination.commit) or b""
    finally:
        if file:
            file.close()
        destination.discard()


def _create(destination: Destination) -> "Hdf5File":
    from eidola_par.results.hdf5_file import Hdf5File  # the other ranks never load HDF5

    return Hdf5File(destination.open())


def _in_pieces(name: str, rows: Rows) -> LongTable:
    keys = rows[next(iter(TABLES[name]))]

    def piece(first_key: int, end_key: int) -> Rows:
        first, end = np.searchsorted(keys, np.array([first_key, end_key], keys.dtype))
        return {column: rows[column][first:end] for column in TABLES[name]}

    ends = np.searchsorted(keys, np.arange(1, keys[-1] + 2 if len(keys) else 0, dtype=keys.dtype))
    return LongTable(np.diff(ends, prepend=0), piece)


def _write_table(
    file: "Hdf5File | None", destination: Destination, name: str, table: LongTable, mpi: MpiComm
) -> None:
    counts = mpi.combine(table.counts, _add_padded)
    key = next(iter(TABLES[name]))
    if file:
        file.begin_table(name, counts.sum())
    for key_range in _pieces(counts):
        parts = mpi.gather(table.rows(*key_range))
        if file and not destination.has_failed:
            file.append(_merged([part for part in parts if len(part[key])] or parts[:1], key))


def _merged(parts: list[Rows], key: str) -> Rows:
    """Each part is in order. Only a split switch has rows in several, which go by their far end."""
    if len(parts) == 1:
        return parts[0]
    piece = {column: np.concatenate([part[column] for part in parts]) for column in parts[0]}
    if all(before[key][-1] < after[key][0] for before, after in pairwise(parts)):
        return piece
    order = np.argsort(piece[key], kind="stable")
    keys, holders = piece[key][order], np.repeat(range(len(parts)), [len(p[key]) for p in parts])
    split = keys[1:][(keys[1:] == keys[:-1]) & (np.diff(holders[order]) != 0)]
    if len(split):
        order = order[np.lexsort((piece["dst"][order] * np.isin(keys, split), keys))]
    return {column: values[order] for column, values in piece.items()}


def _add_padded(a: Any, b: Any) -> Any:
    length = max(len(a), len(b))
    return np.pad(a, (0, length - len(a))) + np.pad(b, (0, length - len(b)))


def _pieces(counts: Any) -> Iterator[tuple[int, int]]:
    """Ranges of keys with at most PIECE_ROWS rows, or a single key with more."""
    ends = np.cumsum(counts)
    first = 0
    while first < len(counts):
        limit = ends[first] - counts[first] + PIECE_ROWS
        end = max(first + 1, int(np.searchsorted(ends, limit, side="right")))
        yield first, end
        first = end


def _summarize(outcome: Outcome, peak_rss_bytes: float, mpi: MpiComm) -> dict[str, Any]:
    def total(table: str, column: str) -> int:
        return sum(outcome.tables[table][column].tolist()) if table in outcome.tables else 0

    own = {
        "gpus": outcome.rank["gpus"],
        "ranks": 1,
        "events": outcome.rank["events"],
        "packet_hops": total("links", "packets"),
        "payload_bytes": total("gpus", "received_bytes"),
        "flag_reads": total("workgroups", "flag_reads"),
        "data_reads": total("workgroups", "data_reads"),
        "null_messages": outcome.rank["null_messages"],
        "digest": outcome.digest,
    }
    if not ("congestion" in outcome.tables and is_all_flows(outcome.detail)):
        own |= {key: total("congestion", key) for key in CONGESTION_KEYS}
    shares = mpi.allgather(own)
    totals: dict[str, Any] = {key: sum(share[key] for share in shares) for key in own}
    return totals | {
        "time_ps": outcome.time_ps,
        "digest": f"{totals['digest'] % 2**64:016x}",
        "peak_rss_bytes": mpi.combine(peak_rss_bytes, max),
    }

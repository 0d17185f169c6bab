"""The benchmarks. To add one, add a Row here and a line to benchmarks/README.md."""

import shlex
from dataclasses import replace

from benchmarks.judge import Row, Target
from benchmarks.long_trace import LongTrace
from benchmarks.measure import Measurement
from benchmarks.programs import HERE, Counted, Eidola, EidolaCommand, Imports, Library, Peer
from benchmarks.projection import START_S

MESSAGE_BYTES = 65_536  # as in scenarios/all-to-all.yaml
BUFFER = "machine.buffer=256KiB"

NS3 = Library(
    header="ns3/point-to-point-module.h",
    flags=("-lns3-point-to-point", "-lns3-network", "-lns3-core"),
    remedy="install ns-3 (Debian: libns3-dev libgsl-dev libsqlite3-dev)",
)
SIMGRID = Library(
    header="simgrid/s4u.hpp",
    flags=("-lsimgrid",),
    remedy="install SimGrid (Debian: libsimgrid-dev)",
)
PROFILE = Eidola("profile")


def time_ratio(first: Measurement, second: Measurement) -> float:
    return first.wall_s / second.wall_s


def own_time_ratio(first: Measurement, second: Measurement) -> float:
    return first.own_wall_s / second.own_wall_s


def all_rows(*, full_size: bool) -> list[Row]:
    gpus = 1024 if full_size else 64
    yardstick = Peer("limit", (gpus, MESSAGE_BYTES))
    groups = (
        *(_traffic_rows, _ring_rows, _rank_rows, _kernel_rows, _collective_rows, _largest_rows),
        *(_training_rows, _trace_rows, _timeline_rows, _start_rows, _large_rank_rows),
        *(_ethernet_rows, _projected_rows, _process_rows),
    )
    return [row for group in groups for row in group(gpus, yardstick)]


def _traffic_rows(gpus: int, yardstick: Peer) -> list[Row]:
    size = (f"machine.gpus={gpus}",)
    star = Eidola("all-to-all", size)
    return [
        Row(
            name="star-ns3",
            meaning="times faster than ns-3",
            programs=(Peer("ns3_star", (gpus, MESSAGE_BYTES), NS3, max_runs=1), star),
            figure=time_ratio,
            target=Target("at least", 30),
            same=("time_ps", "packet_hops"),
        ),
        Row(
            name="star-yardsticks",
            meaning="yardsticks",
            programs=(star, yardstick),
            figure=time_ratio,
            target=Target("at most", 2),
            same=("time_ps", "packet_hops"),
        ),
        Row(
            name="star-memory",
            meaning="MiB at the peak",
            programs=(star,),
            figure=lambda eidola: eidola.peak_mib,
            target=Target("under", 400),
        ),
        Row(
            name="star-buffers",
            meaning="times as long with finite buffers",
            programs=(Eidola("all-to-all", (*size, BUFFER)), star),
            figure=time_ratio,
            target=Target("at most", 2),
            same=("time_ps", "packet_hops"),
        ),
        Row(
            name="leaf-spine-buffers",
            meaning="times as long with finite buffers",
            programs=(Eidola("leaf-spine", (*size, BUFFER)), Eidola("leaf-spine", size)),
            figure=time_ratio,
            same=("packet_hops",),
        ),
    ]


def _ring_rows(gpus: int, yardstick: Peer) -> list[Row]:
    ring, tenfold = (
        Eidola("ring", (f"machine.gpus={count}", f"workload.steps={2 * (gpus - 1)}"))
        for count in (gpus, 10 * gpus)
    )
    return [
        Row(
            name="ring-simgrid",
            meaning="times faster than SimGrid",
            programs=(Peer("sg_star", (gpus, gpus * MESSAGE_BYTES), SIMGRID), ring),
            figure=time_ratio,
            target=Target("at least", 15),
            same=("payload_bytes",),
        ),
        Row(
            name="ring-yardsticks",
            meaning="yardsticks",
            programs=(ring, yardstick),
            figure=time_ratio,
            target=Target("at most", 1),
        ),
        *_tenfold_rows("ring", tenfold, ring),
    ]


def _tenfold_rows(name: str, large: Eidola, small: Eidola) -> list[Row]:
    return [
        Row(
            name=f"{name}-tenfold-time",
            meaning="times as long for each event on 10 times the GPUs",
            programs=(large, small),
            figure=lambda first, second: first.event_s() / second.event_s(),
            target=Target("at most", 1.5),
        ),
        Row(
            name=f"{name}-tenfold-net",
            meaning="times as long for each event, without start-up",
            programs=(large, small, PROFILE),
            figure=lambda first, second, least: (
                first.event_s(least.wall_s) / second.event_s(least.wall_s)
            ),
        ),
        Row(
            name=f"{name}-tenfold-memory",
            meaning="times the memory on 10 times the GPUs",
            programs=(large, small),
            figure=lambda first, second: first.peak_mib / second.peak_mib,
            target=Target("at most", 12),
        ),
    ]


def _rank_rows(gpus: int, yardstick: Peer) -> list[Row]:
    size = (f"machine.gpus={gpus}",)
    quarter = (f"machine.gpus={max(64, gpus // 4)}",)  # two leaves at least
    one, two = (Eidola("leaf-spine", size, ranks) for ranks in (1, 2))
    light = Eidola("all-reduce", ("machine.nodes=2",), ranks=8, cores=2)
    return [
        Row(
            name="leaf-spine-2-ranks",
            meaning="times faster than 1 rank",
            programs=(one, two),
            figure=time_ratio,
            target=Target("at least", 1.7),
            same=("time_ps", "digest"),
        ),
        Row(
            name="leaf-spine-8-ranks",
            meaning="times as long on 8 ranks that share 2 cores as on 2",
            programs=(Eidola("leaf-spine", size, ranks=8, cores=2), two),
            figure=time_ratio,
            target=Target("at most", 2),
            same=("time_ps", "digest"),
        ),
        Row(
            name="crowded-8-ranks",
            meaning="times as long on those 8 ranks beside a busy process, in light rounds",
            programs=(replace(light, has_rival=True), light),
            figure=time_ratio,
            same=("time_ps", "digest"),
        ),
        Row(
            name="detailed-ranks",
            meaning="times faster on 2 ranks than on 1",
            programs=tuple(Eidola("gemv-detailed", quarter, ranks) for ranks in (1, 2, 4)),
            figure=lambda one, two, four: time_ratio(one, two),
            target=Target("at least", 1.6),
            same=("time_ps", "digest"),
        ),
        Row(
            name="detailed-1024-ranks",
            meaning="times faster on 2 ranks than on 1",
            programs=tuple(Eidola("gemv-detailed", size, ranks) for ranks in (1, 2)),
            figure=time_ratio,
            same=("time_ps", "digest"),
        ),
    ]


def _kernel_rows(gpus: int, yardstick: Peer) -> list[Row]:
    smallest = Eidola("gemv-eidolons")  # M is 1,024, with 3 eidolons
    detailed = Eidola("gemv-detailed", (f"machine.gpus={gpus}",))
    return [
        Row(
            name="gemv-matrix",
            meaning="times as long for 24 times the rows",
            programs=(Eidola("gemv-eidolons", ("workload.m=24576",)), smallest),
            figure=own_time_ratio,
            target=Target("at most", 24),
        ),
        Row(
            name="gemv-eidolons",
            meaning="times as long for 85 times the eidolons",
            programs=(Eidola("gemv-eidolons", ("machine.gpus=256",)), smallest),
            figure=own_time_ratio,
            target=Target("under", 85),
        ),
        Row(
            name="detailed-yardsticks",
            meaning="yardsticks",
            programs=(detailed, yardstick),
            figure=time_ratio,
            target=Target("at most", 8),
        ),
        Row(
            name="detailed-memory",
            meaning="MiB at the peak",
            programs=(detailed,),
            figure=lambda eidola: eidola.peak_mib,
            target=Target("under", 1024),
        ),
        Row(
            name="moe-yardsticks",
            meaning="yardsticks",
            programs=(Eidola("moe-dispatch", (f"machine.nodes={gpus // 32}",)), yardstick),
            figure=time_ratio,
            target=Target("at most", 10),
        ),
    ]


def _collective_rows(gpus: int, yardstick: Peer) -> list[Row]:
    sweep = EidolaCommand("collective all_reduce --topology dgx-h100 --nodes 1 -b 8 -e 8G")
    size = f"machine.nodes={gpus // 32}"
    merged = Eidola("all-reduce", (size,))
    return [
        Row(
            name="collective-sweep",
            meaning="yardsticks",
            programs=(sweep, yardstick),
            figure=time_ratio,
            target=Target("at most", 3),
        ),
        Row(
            name="all-reduce-yardsticks",
            meaning="yardsticks",
            programs=(merged, yardstick),
            figure=time_ratio,
            target=Target("at most", 8),
        ),
        Row(
            name="all-reduce-memory",
            meaning="MiB at the peak",
            programs=(merged,),
            figure=lambda eidola: eidola.peak_mib,
            target=Target("under", 1024),
        ),
        Row(
            name="all-reduce-merging",
            meaning="per cent from the unmerged run's time",
            programs=(merged, Eidola("all-reduce", (size, "simulation.burst=1GiB"), max_runs=1)),
            figure=_per_cent_apart,
            target=Target("at most", 2),
            same=("payload_bytes",),
        ),
    ]


def _largest_rows(gpus: int, yardstick: Peer) -> list[Row]:
    nodes = 2 * gpus if gpus > 64 else 20
    large, tenth = (Eidola("all-reduce", (f"machine.nodes={n}",)) for n in (nodes, nodes // 10))
    split = Eidola("all-reduce", large.settings, ranks=4, max_runs=1)
    flow = Eidola("all-reduce", (*large.settings, "simulation.reuse=always"))
    return [
        Row(
            name="largest-yardsticks",
            meaning="yardsticks",
            programs=(large, yardstick),
            figure=time_ratio,
            target=Target("at most", 120),
        ),
        Row(
            name="largest-memory",
            meaning="MiB at the peak",
            programs=(large, split),
            figure=lambda one, four: one.peak_mib,
            target=Target("at most", 2048),
            same=("time_ps", "digest"),
        ),
        Row(
            name="largest-4-ranks",
            meaning="per cent of 1 rank's memory on the fullest of 4",
            programs=(split, large, PROFILE),
            figure=_share_of_memory,
            target=Target("under", 40),
        ),
        *_tenfold_rows("largest", large, tenth),
        Row(
            name="largest-flow-yardsticks",
            meaning="yardsticks",
            programs=(flow, yardstick),
            figure=time_ratio,
            target=Target("at most", 30),
        ),
        Row(
            name="largest-flow-error",
            meaning="per cent from its time in bursts",
            programs=(flow, large),
            figure=_per_cent_apart,
            target=Target("at most", 3),
            same=("payload_bytes",),
        ),
    ]


def _share_of_memory(part: Measurement, whole: Measurement, least: Measurement) -> float:
    return 100 * (part.peak_mib - least.peak_mib) / (whole.peak_mib - least.peak_mib)


def _training_rows(gpus: int, yardstick: Peer) -> list[Row]:
    rows = []
    for name, pipeline_nodes, micro, yardsticks, mib in (
        ("llm-145b", 8, 2, 80, 2048),
        ("llm-1t", 64, 1, 30, 1024),
        ("llm-405b", 16, 1, 60, 2048),
    ):
        trial = (
            *(f"machine.nodes={pipeline_nodes}", "workload.parallel.dp=1"),
            f"workload.batch.global={8 * micro}",
        )
        step = Eidola(name, () if gpus > 64 else trial, max_runs=1)
        rows += [
            Row(
                name=f"{name}-yardsticks",
                meaning="yardsticks",
                programs=(step, yardstick),
                figure=time_ratio,
                target=Target("at most", yardsticks),
            ),
            Row(
                name=f"{name}-memory",
                meaning="MiB at the peak",
                programs=(step,),
                figure=lambda eidola: eidola.peak_mib,
                target=Target("under", mib),
            ),
        ]
    return rows + _expert_rows(gpus, yardstick)


def _expert_rows(gpus: int, yardstick: Peer) -> list[Row]:
    trial = (
        *("machine.nodes=2", "workload.model={name: deepseek-v3, layers: 4, experts: 16}"),
        *("workload.parallel.pp=2", "workload.parallel.ep=8", "workload.batch.global=16"),
    )
    settings = () if gpus > 64 else trial
    step = Eidola("llm-deepseek", settings, max_runs=1)
    arguments = ["plan", str(HERE / "scenarios/llm-deepseek.yaml")]
    plan = EidolaCommand(shlex.join([*arguments, *(f"--set={each}" for each in settings)]), 1)
    return [
        Row(
            name="llm-deepseek-yardsticks",
            meaning="yardsticks",
            programs=(step, yardstick),
            figure=time_ratio,
            target=Target("at most", 60),
        ),
        Row(
            name="llm-deepseek-memory",
            meaning="MiB at the peak",
            programs=(step,),
            figure=lambda eidola: eidola.peak_mib,
            target=Target("under", 2048),
        ),
        Row(
            name="llm-deepseek-plan",
            meaning="yardsticks",
            programs=(plan, yardstick),
            figure=time_ratio,
            target=Target("at most", 300),
        ),
    ]


def _trace_rows(gpus: int, yardstick: Peer) -> list[Row]:
    size_bytes = 10**9 if gpus > 64 else 4 * 10**6
    whole = LongTrace(size_bytes)
    return [
        Row(
            name="trace-yardsticks",
            meaning="yardsticks",
            programs=(whole, yardstick),
            figure=time_ratio,
            target=Target("at most", 40),
        ),
        Row(
            name="trace-length",
            meaning="times as long for 4 times the trace",
            programs=(whole, LongTrace(size_bytes // 4)),
            figure=own_time_ratio,
            target=Target("at most", 5),
        ),
        Row(
            name="trace-memory",
            meaning="MiB at the peak",
            programs=(whole,),
            figure=lambda eidola: eidola.peak_mib,
            target=Target("under", 1024),
        ),
    ]


def _timeline_rows(gpus: int, yardstick: Peer) -> list[Row]:
    runs = {
        "star": ("all-to-all", f"machine.gpus={gpus}"),
        "detailed": ("gemv-detailed", f"machine.gpus={gpus}"),
        "all-reduce": ("all-reduce", f"machine.nodes={gpus // 32}"),
    }
    return [
        Row(
            name=f"timeline-{name}",
            meaning="times as long with a timeline",
            programs=(Eidola(file, (size, "record.timeline=true")), Eidola(file, (size,))),
            figure=time_ratio,
            target=Target("at most", 1.5),
            same=("time_ps", "digest"),
        )
        for name, (file, size) in runs.items()
    ]


def _start_rows(gpus: int, yardstick: Peer) -> list[Row]:
    return [
        Row(
            name="start-up",
            meaning="times as long as importing the packages",
            programs=(PROFILE, Imports("numpy, h5py, mpi4py.MPI")),
            figure=time_ratio,
            target=Target("at most", 2),
        )
    ]


def _large_rank_rows(gpus: int, yardstick: Peer) -> list[Row]:
    step = ("machine.nodes=64", "workload.parallel.dp=1", "workload.batch.global=8")
    runs = {
        "llm-1t": Eidola("llm-1t", () if gpus > 64 else step),
        "all-reduce-512": Eidola("all-reduce", (f"machine.nodes={gpus // 2}",)),
        "leaf-spine-2048": Eidola("leaf-spine", (f"machine.gpus={2 * gpus}",)),
    }
    return [
        Row(
            name=f"{name}-2-ranks",
            meaning="times faster than 1 rank",
            programs=(one, replace(one, ranks=2)),
            figure=time_ratio,
            target=Target("at least", 1.7),
            same=("time_ps", "digest"),
        )
        for name, one in runs.items()
    ]


def _ethernet_rows(gpus: int, yardstick: Peer) -> list[Row]:
    large = (
        f"machine.gpus={gpus}",
        "workload={kind: pattern, pattern: permutation, message: 40 MB}",
    )
    rows = []
    for transport in ("roce", "ultra-ethernet"):
        choice = f"machine.transport={transport}"
        rows += [
            Row(
                name=f"{transport}-yardsticks",
                meaning="yardsticks",
                programs=(Eidola("permutation", (choice,)), yardstick),
                figure=time_ratio,
                target=Target("at most", 4),
            ),
            Row(
                name=f"{transport}-2-ranks",
                meaning="times faster than 1 rank",
                programs=tuple(Eidola("permutation", (choice, *large), n) for n in (1, 2)),
                figure=time_ratio,
                target=Target("at least", 1.7),
                same=("time_ps", "digest"),
            ),
        ]
    return rows


def _projected_rows(gpus: int, yardstick: Peer) -> list[Row]:
    many, fewer = (64, 16) if gpus > 64 else (4, 2)
    step = (f"machine.nodes={gpus // 2}", f"workload.parallel.dp={gpus // 16}")
    runs = {
        "leaf-spine": (Eidola("leaf-spine", (f"machine.gpus={4 * gpus}",), max_runs=1), 40),
        "all-reduce": (Eidola("all-reduce", (f"machine.nodes={gpus // 2}",), max_runs=1), 25),
        "step": (Eidola("llm-145b", (*step, f"workload.batch.global={6 * gpus}"), max_runs=1), 25),
    }
    rows = []
    for name, (one, target) in runs.items():
        most, some = (Counted(replace(one, ranks=ranks)) for ranks in (many, fewer))
        rows += [
            Row(
                name=f"projected-{name}",
                meaning=f"times faster on {many} ranks without the start-up, projected",
                programs=(most, one),
                figure=lambda most, one: most.counts.speed_up(max(0.1, one.wall_s - START_S)),
                target=Target("at least", target),
                same=("time_ps", "digest", "events"),
            ),
            Row(
                name=f"balance-{name}",
                meaning=f"times the mean events on the busiest of {many} ranks",
                programs=(most, one),
                figure=lambda most, one: most.counts.imbalance,
                target=Target("at most", 1.25),
            ),
            Row(
                name=f"chain-{name}",
                meaning=f"times the events of the longest chain, on {fewer} ranks",
                programs=(some, one),
                figure=lambda some, one: some.counts.parallelism,
                target=Target("at least", 10),
                same=("time_ps", "digest", "events"),
            ),
            Row(
                name=f"round-{name}",
                meaning=f"events in a rank's mean round, on {fewer} ranks",
                programs=(some, one),
                figure=lambda some, one: some.counts.round_events,
                target=Target("at least", 500),
            ),
        ]
    return rows


def _process_rows(gpus: int, yardstick: Peer) -> list[Row]:
    """A trial has only the smallest, on 2 ranks."""
    runs = {
        "llm-145b": (Eidola("llm-145b"), 3),
        "llm-1t": (Eidola("llm-1t"), 8),
        "all-reduce-512": (Eidola("all-reduce", ("machine.nodes=512",)), 10),
        "all-reduce": (Eidola("all-reduce"), 1.5),
        "leaf-spine-2048": (Eidola("leaf-spine", ("machine.gpus=2048",)), 12),
        "leaf-spine-buffers": (Eidola("leaf-spine", ("machine.buffer=256KiB",)), 12),
        "detailed": (Eidola("gemv-detailed"), 4),
    }
    return [
        Row(
            name=f"{name}-16-ranks",
            meaning="times faster than 1 rank, projected for the whole process",
            programs=(Counted(replace(one, ranks=16 if gpus > 64 else 2, max_runs=1)), one),
            figure=lambda many, one: many.counts.process_speed_up(one.wall_s),
            target=Target("at least", target),
            same=("time_ps", "digest", "events"),
        )
        for name, (one, target) in runs.items()
        if gpus > 64 or name == "all-reduce"
    ]


def _per_cent_apart(first: Measurement, second: Measurement) -> float:
    times = [int(each.runs[0].answer["time_ps"]) for each in (first, second)]
    return 100 * abs(times[0] / times[1] - 1)

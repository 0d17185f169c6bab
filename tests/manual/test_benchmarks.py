"""The benchmarks' machinery. Verdicts are tested on made-up times, never on measured ones."""

import shlex
import shutil
import sys

import pytest
from harness import ROOT, launcher
from terminal import shell

import eidola_par

sys.path.append(str(ROOT))  # last, so that the checkout hides no installed package

from benchmarks import measure
from benchmarks.judge import judge
from benchmarks.measure import Measurement, Run
from benchmarks.programs import Imports
from benchmarks.projection import Counts
from benchmarks.rows import all_rows

ROWS = {row.name: row for row in all_rows(full_size=True)}
ANSWER = {"time_ps": 7, "packet_hops": 3, "digest": "ab"}


def took(*walls_s, mib=1, **answer):
    return Measurement([Run(wall_s, mib * 2**20, ANSWER | answer) for wall_s in walls_s])


def took_inside(own_s):
    """A process whose start-up would hide any ratio."""
    return Measurement([Run(1000 + own_s, 2**20, ANSWER | {"wall_s": own_s})])


def counts(**ranks):
    return {"ranks": ranks, "file_bytes": 0, "has_flows": False}


def benchmarks(*arguments, **env):
    return shell(shlex.join([sys.executable, "-m", "benchmarks", *arguments]), ROOT, env)


def verdicts(done):
    lines = [[cell.strip() for cell in line.split("|")[1:-1]] for line in done.stdout.splitlines()]
    return {cells[0]: cells[-1] for cells in lines if cells and cells[0] in ROWS}


@pytest.mark.parametrize(
    ("name", "measurements", "verdict"),
    [
        ("star-ns3", [took(60), took(1, 2, 99)], "met"),  # by the median
        ("star-ns3", [took(59), took(1, 2, 99)], "MISSED"),
        ("star-ns3", [took(99), took(1, time_ps=8)], "WRONG"),
        ("star-yardsticks", [took(4), took(2)], "met"),
        ("star-yardsticks", [took(5), took(2)], "MISSED"),
        ("ring-simgrid", [took(15, payload_bytes=1), took(1, payload_bytes=2)], "WRONG"),
        ("ring-tenfold-time", [took(15, events=10), took(1, events=1)], "met"),
        ("ring-tenfold-time", [took(16, events=10), took(1, events=1)], "MISSED"),
        ("largest-4-ranks", [took(1, mib=139), took(1, mib=200), took(1, mib=100)], "met"),
        ("largest-4-ranks", [took(1, mib=140), took(1, mib=200), took(1, mib=100)], "MISSED"),
        ("balance-leaf-spine", [took(1, counts=counts(events=[5, 3])), took(1)], "met"),
        ("balance-leaf-spine", [took(1, counts=counts(events=[6, 3])), took(1)], "MISSED"),
        ("star-memory", [took(1, mib=399)], "met"),
        ("star-memory", [took(1, mib=400)], "MISSED"),
        ("leaf-spine-2-ranks", [took(2), took(1, digest="cd")], "WRONG"),
        ("gemv-matrix", [took_inside(24), took_inside(1)], "met"),
        ("gemv-matrix", [took_inside(25), took_inside(1)], "MISSED"),
        ("gemv-eidolons", [took_inside(84), took_inside(1)], "met"),
        ("gemv-eidolons", [took_inside(85), took_inside(1)], "MISSED"),
        ("detailed-yardsticks", [took(16), took(2)], "met"),
        ("detailed-yardsticks", [took(17), took(2)], "MISSED"),
        ("detailed-memory", [took(1, mib=1024)], "MISSED"),
        ("detailed-ranks", [took(2), took(1), took(1, digest="cd")], "WRONG"),
    ],
)
def test_a_verdict_follows_the_target_and_the_answers(name, measurements, verdict):
    given = judge(ROWS[name], measurements, full_size=True)
    assert given.text.startswith(verdict)
    assert given.failed == (verdict != "met")


def test_a_rows_programs_run_side_by_side_and_a_long_one_is_not_repeated(monkeypatch):
    order = []

    def run(command):
        order.extend(command)
        return Run(measure.LONG_S + 1 if command == ["L"] else 1, 0, {})

    monkeypatch.setattr(measure, "_run", run)
    rows = [{Imports(name): [name] for name in row} for row in ("ab", "b", "cb", "La", "Lc")]
    groups = measure.measure_groups(rows, 2)
    assert "".join(order) == "abab" + "cbcb" + "LaLa" + "cc"
    for row, group in zip(rows, groups, strict=True):
        assert [len(group[program].runs) for program in row] == [2] * len(row)


def test_the_projection_adds_the_chain_the_rounds_the_messages_and_the_bytes():
    ranks = {
        "events": [10**8, 10**8],  # 5 s on one rank
        "chain_events": [12 * 10**7, 0],  # 3 s
        "rounds": [10**6, 10**6],  # 2 s
        "messages": [0, 10**7],  # 20 s
        "sent_bytes": [6 * 10**10, 1],  # 6 s
    }
    projection = Counts(**counts(**ranks))
    assert projection.speed_up(5) == pytest.approx(5 / 31)
    assert projection.speed_up(5, serial_s=5) == pytest.approx(10 / 36)
    relayed = Counts(**counts(**{name: column * 32 for name, column in ranks.items()}))
    assert relayed.speed_up(32 * 5) == pytest.approx(32 * 5 / (3 + 3 * 2 + 20 + 6 + 2.4))


@pytest.mark.skipif(not shutil.which("g++"), reason="no g++")
def test_a_small_trial_agrees_with_the_yardstick_and_across_ranks():
    launcher(2)  # skips where there is none
    done = benchmarks("--small", "--runs=1", "star-yardsticks", "leaf-spine-2-*", CXX="g++")
    assert done.returncode == 0, done.stdout + done.stderr
    agreed = {name: text.endswith("same answer") for name, text in verdicts(done).items()}
    assert agreed == {"star-yardsticks": True, "leaf-spine-2-ranks": True}


def test_a_small_trial_projects_from_its_counts():
    launcher(2)
    done = benchmarks("--small", "--runs=1", "*-16-ranks")
    assert done.returncode == 0, done.stdout + done.stderr
    assert set(verdicts(done)) == {"all-reduce-16-ranks"}
    assert "Events over chain" in done.stdout


def test_the_kernel_rows_run_and_report_their_events():
    done = benchmarks("--small", "--runs=1", "gemv-*", "detailed-memory")
    assert done.returncode == 0, done.stdout + done.stderr
    assert set(verdicts(done)) == {"gemv-matrix", "gemv-eidolons", "detailed-memory"}
    events = eidola_par.run(ROOT / "benchmarks/scenarios/gemv-eidolons.yaml").events
    assert f" {events:,} " in done.stdout


@pytest.mark.parametrize(
    ("compiler", "reason"), [("false", "install ns-3"), ("./absent", "no C++ compiler")]
)
def test_a_row_that_cannot_run_here_is_skipped_with_the_reason(compiler, reason):
    done = benchmarks("star-ns3", CXX=compiler)
    assert done.returncode == 0, done.stderr
    assert reason in verdicts(done)["star-ns3"]


def test_a_failed_build_or_an_unknown_row_is_an_error():
    assert benchmarks("star-yardsticks", CXX="false").returncode == 2
    assert "no row matches" in benchmarks("star-ns4").stderr


def test_every_row_is_documented():
    page = (ROOT / "benchmarks/README.md").read_text()
    assert [name for name in ROWS if f"| `{name}` |" not in page] == []

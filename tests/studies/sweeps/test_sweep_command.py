"""`eidola sweep`: its files, its failed points, and what it does when run again."""

import io
import json
import mmap
import os
import re
import shutil
from pathlib import Path

import h5py
import pytest
from harness import ROOT, eidola, pattern, profile, scenario
from sweeping import AWKWARD, STEP_PS, SWEEP, awkward_profiles, names, printed, read_csv

import eidola_par
from eidola_par.cli.progress import SweepBar
from eidola_par.plots.static.scaling import scaling_figure
from eidola_par.studies.sweeps import grid_sweep
from eidola_par.studies.sweeps.metrics import check_measured

STEPS = [*SWEEP, "--json", "--vary", "workload.steps=1,2,3"]


def test_each_point_is_the_run_that_set_would_give(command):
    done = command(*STEPS, "--vary", "machine.gpus=3,5", "--set", "workload.compute=1 us")
    rows = printed(done)["rows"]
    assert names() == ["out.csv", "out.h5", "ring.yaml"]
    grid = [(steps, gpus) for steps in (1, 2, 3) for gpus in (3, 5)]
    with eidola_par.open_sweep("out.h5") as sweep:
        assert sweep.rows() == rows
        for number, (line, (steps, gpus)) in enumerate(zip(read_csv(), grid, strict=True)):
            varied = {"workload.steps": steps, "machine.gpus": gpus}
            alone = eidola_par.run("ring.yaml", overrides=varied | {"workload.compute": "1 us"})
            assert list(line) == ["point", *varied, "status", *alone.summary(), "error"]
            expected = varied | {"time_ps": steps * (STEP_PS + 10**6), "digest": alone.digest}
            assert line.items() >= {key: str(value) for key, value in expected.items()}.items()
            stored = sweep.results(number)
            assert stored.scenario == alone.scenario
            assert (stored.traffic_matrix() == alone.traffic_matrix()).all()


def test_a_frame_sorts_by_value_and_a_point_must_exist(command):
    command(*SWEEP, "--vary", "machine.gpus=16,4", "--with", "workload.message=16 KiB,4 KiB")
    with eidola_par.open_sweep("out.h5") as sweep:
        assert sorted(sweep.frame()["machine.gpus"]) == [4, 16]
        assert list(sweep.frame()["workload.message"].sort_values()) == ["4 KiB", "16 KiB"]
        with pytest.raises(eidola_par.InputError, match=r"no point 99\n  Its points are 0 to 1"):
            sweep.results(99)


def test_a_metric_that_these_points_lack_leaves_the_other_outputs(command):
    done = command(*STEPS, "--plot", "out.svg", "--metric", "mfu")
    assert (done.returncode, names()) == (2, ["out.csv", "out.h5", "ring.yaml"])
    assert "out.h5 and out.csv are saved" in done.stderr


def test_the_file_says_what_it_is(command):
    command(*STEPS)
    with h5py.File("out.h5") as file:
        assert (file.attrs["format"], file.attrs["format_version"]) == ("eidola sweep", 1)
        assert file["points/time_ps"][()].tolist() == [STEP_PS, 2 * STEP_PS, 3 * STEP_PS]
        assert file["points/time_ps"].attrs["units"] == "ps"
        assert all("units" in column.attrs for column in file["points"].values())
    with pytest.raises(eidola_par.InputError, match=r"out\.h5: holds a sweep"):
        eidola_par.open_results("out.h5")
    with h5py.File("out.h5", "r+") as file:
        file.attrs["format_version"] = 2
    with pytest.raises(eidola_par.InputError, match="Upgrade"):
        eidola_par.open_sweep("out.h5")


def test_columns_come_from_the_summaries(command, monkeypatch):
    plain = eidola_par.Results.summary

    def summary(results):
        return plain(results) | ({"mfu": 0.5} if results.time_ps > STEP_PS else {})

    monkeypatch.setattr(eidola_par.Results, "summary", summary)
    command(*STEPS)
    assert [line["mfu"] for line in read_csv()] == ["", "0.5", "0.5"]


def test_without_names_it_writes_beside_no_runs_file_and_prints_a_table(command):
    done = command("sweep", "ring.yaml", "--vary", "seed=1,2")
    assert names() == ["ring-sweep.csv", "ring-sweep.h5", "ring.yaml"]
    assert done.stdout.splitlines()[2].split() == ["1", "2", "3.393", "us", "done"]
    assert done.stderr.count("warning: point 0 and 1 more: seed has no effect") == 1


def test_failed_points_are_recorded_and_tried_again(command):
    profile(Path(), [(0, 0, 1, 64), (0, 3, 0, 64, "", "never")])
    Path("good.csv").write_text("time_ps,src,dst,bytes\n0,0,1,64\n")
    paths = "workload.path=profile.csv,gone.csv,good.csv"
    arguments = [*SWEEP, "--json", "--set", "workload={kind: profile}", "--vary", paths]
    done = command(*arguments)
    assert printed(done, 3).items() >= {"done": 1, "failed": 2, "ran": 2}.items()
    assert "no results for 2 of 3 points" in done.stderr
    stuck, gone, good = read_csv()
    assert (stuck["status"], stuck["time_ps"], good["status"]) == ("failed", "", "done")
    assert "gpu3 waits for the flag 'never'" in stuck["error"]
    assert "cannot read 'gone.csv'" in gone["error"]
    assert "out.h5.points" not in names()

    assert printed(command(*arguments, "--merge"), 3)["rows"] == printed(done, 3)["rows"]
    assert printed(command(*arguments), 3)["ran"] == 1


def test_finished_points_are_skipped_in_any_later_grid(command):
    first = printed(command(*STEPS))
    assert printed(command(*STEPS)) == first | {"ran": 0}
    assert printed(command(*SWEEP, "--json", "--vary", "workload.steps=4,2"))["ran"] == 1
    assert [line["time_ps"] for line in read_csv()] == [str(4 * STEP_PS), str(2 * STEP_PS)]
    assert printed(command(*STEPS)) == first | {"ran": 0}


def test_a_changed_scenario_is_run_again_but_not_a_reworded_one(command):
    command(*STEPS)
    Path("ring.yaml").write_text("# a remark\n" + json.dumps(scenario(pattern("ring")), indent=1))
    assert printed(command(*STEPS))["ran"] == 0
    Path("ring.yaml").write_text(json.dumps(scenario(pattern("ring", compute="1 us"))))
    done = command(*STEPS)
    assert printed(done)["rows"][0]["time_ps"] == STEP_PS + 10**6
    assert "3 of the points in out.h5 must run again" in done.stderr


def test_an_input_counts_by_its_content_not_its_place(command, monkeypatch):
    Path("a").mkdir()
    Path("a/s.yaml").write_text(json.dumps(scenario({"kind": "profile", "path": "profile.csv"})))
    profile(Path("a"), [(0, 0, 1, 64)])
    arguments = ["s.yaml", "--json", "--vary", "machine.gpus=2,3"]
    monkeypatch.chdir("a")
    command("sweep", *arguments)
    monkeypatch.chdir(shutil.copytree(".", "../b"))
    assert printed(command("sweep", *arguments))["ran"] == 0
    profile(Path(), [(0, 0, 1, 65)])
    assert [row["payload_bytes"] for row in printed(command("sweep", *arguments))["rows"]] == [
        65
    ] * 2


def test_an_edit_during_the_sweep_is_not_filed_under_the_old_scenario(command, monkeypatch):
    def execute_and_edit(*arguments, execute=grid_sweep.execute, **options):
        execute(*arguments, **options)
        Path("ring.yaml").write_text(json.dumps(scenario(pattern("incast"))))

    monkeypatch.setattr(grid_sweep, "execute", execute_and_edit)
    assert command(*STEPS).returncode == 2
    assert [line["status"] for line in read_csv()] == ["done", "failed", "failed"]
    assert "changed during the sweep" in read_csv()[1]["error"]


def test_a_point_that_killed_its_sweep_is_tried_last(command, monkeypatch):
    def execute_or_die(source, overrides, *rest, execute=grid_sweep.execute, **options):
        if overrides[-1][1].value == "1":
            raise KeyboardInterrupt
        execute(source, overrides, *rest, **options)

    monkeypatch.setattr(grid_sweep, "execute", execute_or_die)
    assert command(*STEPS).returncode == command(*STEPS).returncode == 130
    rows = printed(command(*STEPS, "--merge"), 2)["rows"]
    assert [row["status"] for row in rows] == ["missing", "done", "done"]
    assert "killed" in rows[0]["error"]


def test_tasks_share_the_points_and_a_merge_joins_them(command):
    assert [row["point"] for row in printed(command(*STEPS, "--task", "0/2"))["rows"]] == [0, 2]
    assert names() == ["out.h5.points", "ring.yaml"]
    assert printed(command(*STEPS, "--merge"), 2).items() >= {"done": 2, "missing": 1}.items()
    assert printed(command(*STEPS, "--task", "0/2"))["ran"] == 0
    assert printed(command(*STEPS, "--task", "1/2"))["ran"] == 1
    assert printed(command(*STEPS, "--task", "5/6"))["points"] == 0
    assert printed(command(*STEPS, "--merge"))["done"] == 3
    assert names() == ["out.csv", "out.h5", "ring.yaml"]


def test_a_damaged_point_is_run_again(command):
    command(*STEPS, "--task", "0/1")
    os.truncate(next(Path("out.h5.points").glob("*.h5")), 1000)
    assert printed(command(*STEPS)).items() >= {"done": 3, "ran": 1}.items()


@pytest.mark.skipif(not Path("/proc/self/clear_refs").exists(), reason="the peak cannot be reset")
def test_a_point_reports_its_own_peak_of_memory(command):
    with mmap.mmap(-1, 2**28) as ballast:  # malloc could reuse pages that are resident already
        ballast[:: mmap.PAGESIZE] = b"x" * (2**28 // mmap.PAGESIZE)
    before = eidola_par.run("ring.yaml").peak_rss_bytes
    assert printed(command(*STEPS))["rows"][0]["peak_rss_bytes"] < before - 2**27


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (SWEEP, "required: --vary"),
        ([*SWEEP, "--vary", "machine.gups=2,3"], "unknown key 'gups'"),
        ([*SWEEP, "--vary", "workload.message=1,2"], "1 has no unit"),
        (["sweep", "gone.yaml", "--vary", "seed=1"], "gone.yaml: cannot be read"),
        ([*STEPS, "-o", "gone/out.h5"], "the folder gone does not exist"),
        ([*STEPS, "-o", "."], "names no file"),
        ([*STEPS, "-o", "run.h5"], "run.h5: cannot be written: it holds a run's results"),
        ([*STEPS, "-o", "notes.h5"], "notes.csv: cannot be written: it holds something"),
        ([*STEPS, "-o", "notes.csv", "--csv", "x.csv"], "something other than a sweep"),
        ([*STEPS, "-o", "out.csv"], "names of their own"),
        ([*STEPS, "--csv", "ring.yaml"], "it is an input"),
        ([*STEPS, "--plot", "out.gif"], "ends in .svg, .png or .pdf"),
        ([*STEPS, "--metric", "events"], "--metric needs --plot"),
        ([*STEPS, "--plot", "out.svg", "--metric", "event"], "Did you mean 'events'?"),
        ([*STEPS, "--array-size", "2"], "--array-size needs --slurm"),
        ([*STEPS, "--ranks-per-point", "0"], "not a whole number of 1 or more"),
        ([*STEPS, "--ranks-per-point", "2"], "does not divide the number of ranks, 1"),
        ([*STEPS, "--task", "2/2"], "I below N"),
        ([*STEPS, "--slurm", "notes.csv"], "notes.csv: cannot be written"),
    ],
)
def test_a_slip_ends_it_before_any_file_changes(command, arguments, cause):
    eidola_par.run("ring.yaml", output="run.h5")
    Path("notes.csv").write_text("my,own\n")
    before = {name: Path(name).read_bytes() for name in names()}
    done = command(*arguments)
    assert (done.returncode, done.stdout, done.stderr.count("error: ")) == (2, "", 1)
    assert cause in done.stderr
    assert {name: Path(name).read_bytes() for name in names()} == before


def test_awkward_values_stay_text_in_the_csv_and_the_plot(command):
    printed(command(*SWEEP, "--json", *awkward_profiles(), "--vary=seed=-1", "--plot", "out.svg"))
    lines = read_csv()
    guarded = [f"'{name}" if name[0] in "=@" else name for name in AWKWARD]
    assert [line["workload.path"] for line in lines] == guarded
    assert [int(line["payload_bytes"]) for line in lines] == list(range(1, len(AWKWARD) + 1))
    assert lines[0]["seed"] == "-1"  # a number is no formula
    assert [point.values["workload.path"] for point in eidola_par.open_sweep("out.h5").points] == (
        AWKWARD
    )
    assert "$(touch pwned)" in Path("out.svg").read_text()


def test_the_manual_names_each_public_member_of_a_sweep(command):
    command(*SWEEP, "--vary", "workload.steps=1")
    section = (
        (ROOT / "docs/guides/sweeps.md").read_text().partition("## In Python")[2].partition("##")[0]
    )
    with eidola_par.open_sweep("out.h5") as sweep:
        public = {name for name in (*dir(sweep), *dir(sweep.points[0])) if name[0] != "_"}
    assert public <= set(re.findall(r"`(\w+)", section))


def test_the_plot_has_a_line_for_each_value_of_the_other_keys(command):
    sizes = "workload.message=1 MiB,64 KiB,4 MiB"
    command(*SWEEP, "--vary", sizes, "--vary", "machine.gpus=2,x,4")
    sweep = eidola_par.open_sweep("out.h5")
    figure = scaling_figure("", sweep.axes, sweep.points, ["payload_bytes"])
    (panel,) = figure.axes
    two, failed, four = (line.get_xydata().tolist() for line in panel.lines)
    assert (panel.get_ylabel(), panel.get_xscale()) == ("payload (MiB)", "log")
    assert two == [[2**16, 1 / 8], [2**20, 2], [2**22, 8]]
    assert [height for _, height in four] == [1 / 4, 4, 16]
    assert [str(height) for _, height in failed] == ["nan"] * 3
    with pytest.raises(eidola_par.InputError, match="Did you mean 'events'"):
        check_measured(["evnets"], sweep.points)


def test_progress_counts_points_with_those_that_were_finished(command, monkeypatch):
    log = io.StringIO()
    with SweepBar(log, iter([0, 3]).__next__) as bar:
        bar.update(lambda: 2.5, 10)
    assert log.getvalue() == "[######..................] 2 of 10 points in 3 s\n"
    command(*STEPS, "--task", "0/2")
    monkeypatch.setattr("eidola_par.cli.progress._QUIET_S", 0)
    assert "2 of 3 points" in command(*STEPS).stderr


@pytest.mark.parametrize(
    ("ranks", "flags", "steps", "sizes"),
    [
        (3, [], "1,2,3,4,5,6,7", [1] * 7),
        (3, [], "1,2", [2, 1]),
        (4, ["--ranks-per-point", "2"], "1,2,3", [2] * 3),
    ],
)
def test_groups_of_ranks_give_the_digests_of_one(command, ranks, flags, steps, sizes):
    grid = ["--json", "--vary", f"workload.steps={steps}"]
    split = printed(eidola(*SWEEP, *grid, *flags, ranks=ranks))["rows"]
    assert names() == ["out.csv", "out.h5", "ring.yaml"]
    alone = printed(command("sweep", "ring.yaml", *grid))["rows"]
    assert [row["ranks"] for row in split] == sizes
    assert [row["digest"] for row in split] == [row["digest"] for row in alone]


@pytest.mark.parametrize("ranks", [4])
def test_a_point_that_fails_in_one_group_stops_no_other(ranks):
    stuck = profile(Path(), [(0, 0, 1, 64), (0, 3, 0, 64, "", "never")])
    good = json.dumps(pattern("ring"))
    grid = ["--vary", f"workload={good},{json.dumps(stuck)}", "--vary", "machine.gpus=4,5"]
    done = eidola(*SWEEP, "--json", *grid, "--ranks-per-point", "2", ranks=ranks)
    assert [row["status"] for row in printed(done, 3)["rows"]] == ["done"] * 2 + ["failed"] * 2
    assert done.stderr.count("error: ") == 1

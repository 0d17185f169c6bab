"""The progress bar, on a clock that the test moves."""

import io
import json

from harness import pattern, scenario

from eidola_par.cli.main import main
from eidola_par.cli.progress import ProgressBar


class Terminal(io.StringIO):
    def isatty(self):
        return True


def shown(stream, seconds):
    with ProgressBar(stream, iter([0, *seconds]).__next__) as bar:
        for _ in seconds:
            bar.update(1_500_000, 0.25)
    return stream.getvalue()


def test_a_short_run_shows_nothing():
    assert shown(Terminal(), [0.1, 1.9]) == shown(io.StringIO(), [0.1, 1.9]) == ""


def test_a_log_gets_plain_lines():
    line = "[######..................]  25% done, 1.5 us simulated in 3 s\n"
    assert shown(io.StringIO(), [3, 3.5]) == line


def test_a_long_log_gets_about_a_line_a_minute():
    assert 60 <= shown(io.StringIO(), range(3600)).count("\n") <= 90


def test_a_terminal_gets_one_line_that_is_redrawn_and_then_erased():
    text = shown(Terminal(), [3, 3.01, 4])
    assert (text.count("\r["), text.count("\n")) == (2, 0)
    assert text.endswith("\r\x1b[K")


def test_a_run_reports_progress_on_standard_error_only(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("eidola_par.cli.progress._QUIET_S", 0)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "s.json").write_text(json.dumps(scenario(pattern("ring"))))
    assert main(["run", "s.json", "--json"]) == 0
    out, err = capsys.readouterr()
    assert json.loads(out)["gpus"] == 4
    assert "% done" in err

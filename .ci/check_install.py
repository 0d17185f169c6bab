"""Check the eidola-par that is installed for this Python, which must not be the checkout."""

import json
import subprocess
import sys
from importlib.resources import files
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
BIN = Path(sys.executable).parent
HOMES = {"eidola_par": "", "topologies": "topologies"}  # in the checkout, and in the package


def check_files() -> None:
    package = Path(str(files("eidola_par")))
    assert package.is_relative_to(sys.prefix), f"{package} is not the installed package"
    for source, home in HOMES.items():
        names = subprocess.check_output(["git", "ls-files", "-z"], cwd=ROOT / source, text=True)
        missing = [n for n in names.split("\0")[:-1] if not (package / home / n).is_file()]
        assert not missing, f"not installed from {source}/: {missing}; see pyproject.toml"


def run_example(*launcher: str | Path) -> Any:
    command = [*launcher, BIN / "eidola", "run", ROOT / "examples/all-to-all.yaml", "--json"]
    return json.loads(subprocess.check_output(command, stdin=subprocess.DEVNULL, timeout=120))


def check_run() -> None:
    alone, split = run_example(), run_example(BIN / "mpiexec", "-n", "2")
    assert (alone["ranks"], split["ranks"]) == (1, 2), split
    assert split["payload_bytes"] > 0, split
    assert split["digest"] == alone["digest"], (alone, split)
    print(f"all files are installed, and 1 and 2 ranks give the digest {split['digest']}")


if __name__ == "__main__":
    check_files()
    check_run()

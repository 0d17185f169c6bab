"""Runs the eidola command that follows, and adds to its answer what `projection.py` needs."""

import json
import subprocess
import sys
from pathlib import Path

from eidola_par import open_results


def main(command: list[str]) -> int:
    done = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    if done.returncode == 0:
        path = Path(command[command.index("-o") + 1])
        with open_results(path) as results:
            ranks = {name: column.tolist() for name, column in results.table("ranks").items()}
            has_flows = "collisions" in results.tables
        counts = {"ranks": ranks, "file_bytes": path.stat().st_size, "has_flows": has_flows}
        print(json.dumps(json.loads(done.stdout) | {"counts": counts}))
    return done.returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

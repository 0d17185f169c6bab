"""Runs the command that follows beside a process that keeps one core busy."""

import os
import subprocess
import sys

SPIN = "import os, sys\nparent = int(sys.argv[1])\nwhile os.getppid() == parent: pass"


def main(command: list[str]) -> int:
    with subprocess.Popen([sys.executable, "-c", SPIN, str(os.getpid())]) as spinner:
        try:
            return subprocess.run(command, check=False).returncode
        finally:
            spinner.kill()


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

"""The programs that are timed. Each prints one JSON object."""

import os
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

HERE = Path(__file__).resolve().parent

# -P: time the installed package, not a checkout in the working directory.
_EIDOLA = (sys.executable, "-P", "-m", "eidola_par")


class UnavailableError(Exception):
    """This machine lacks something that a program needs. Its rows are skipped."""


class BenchmarkError(Exception):
    """A program did not build or run."""


class Program(Protocol):
    """Hashable, so that rows which name equal programs share their runs."""

    @property
    def label(self) -> str: ...

    @property
    def max_runs(self) -> int | None: ...

    def prepare(self, scratch: Path) -> list[str]:
        """Build what is needed in `scratch`, and return the command line."""


@dataclass(frozen=True, slots=True)
class Eidola:
    scenario: str  # a file in scenarios/, without its suffix
    settings: tuple[str, ...] = ()  # as for --set
    ranks: int = 1
    max_runs: int | None = None
    cores: int | None = None  # that the ranks must share
    has_rival: bool = False  # a busy process on those cores

    @property
    def label(self) -> str:
        shared = [f"on {self.cores} cores"] if self.cores else []
        shared += ["beside a busy process"] * self.has_rival
        return " ".join(["eidola", self.scenario, *self.settings, f"-n {self.ranks}", *shared])

    def prepare(self, scratch: Path) -> list[str]:
        scenario = HERE / "scenarios" / f"{self.scenario}.yaml"
        command = [*_EIDOLA, "run", str(scenario), "--json", "-o", str(scratch / "results.h5")]
        command += [f"--set={setting}" for setting in self.settings]
        if self.ranks == 1:
            return command
        places = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
        mpiexec = shutil.which("mpiexec", path=places)
        if mpiexec is None:
            raise UnavailableError("no mpiexec: install the mpich extra, or load an MPI")
        rival = [sys.executable, "-P", str(HERE / "busy.py")] * self.has_rival
        return [*_confined(self.cores), *rival, mpiexec, "-n", str(self.ranks), *command]


@dataclass(frozen=True, slots=True)
class Counted:
    """A run whose answer also holds the results' table of ranks. Its time means nothing."""

    run: Eidola
    max_runs: int = 1

    @property
    def label(self) -> str:
        return self.run.label

    def prepare(self, scratch: Path) -> list[str]:
        return [sys.executable, "-P", str(HERE / "counting.py"), *self.run.prepare(scratch)]


@dataclass(frozen=True, slots=True)
class Imports:
    modules: str
    max_runs: int | None = None

    @property
    def label(self) -> str:
        return f"python -c 'import {self.modules}'"

    def prepare(self, scratch: Path) -> list[str]:
        return [sys.executable, "-P", "-c", f"import {self.modules}; print({{}})"]


@dataclass(frozen=True, slots=True)
class EidolaCommand:
    arguments: str
    max_runs: int | None = None

    @property
    def label(self) -> str:
        return f"eidola {self.arguments}"

    def prepare(self, scratch: Path) -> list[str]:
        return [*_EIDOLA, *shlex.split(self.arguments), "--json"]


@dataclass(frozen=True, slots=True)
class Library:
    """A C++ library that the system provides."""

    header: str
    flags: tuple[str, ...]
    remedy: str


@dataclass(frozen=True, slots=True)
class Peer:
    source: str  # a C++ file in peers/, without its suffix
    arguments: tuple[int, ...]
    library: Library | None = None
    max_runs: int | None = None

    @property
    def label(self) -> str:
        return " ".join([self.source, *map(str, self.arguments)])

    def prepare(self, scratch: Path) -> list[str]:
        binary = scratch / self.source
        if not binary.exists():
            self._build(binary)
        return [str(binary), *map(str, self.arguments)]

    def _build(self, binary: Path) -> None:
        compiler = [*shlex.split(os.environ.get("CXX") or "g++"), "-O2", "-std=c++17"]
        if shutil.which(compiler[0]) is None:
            raise UnavailableError(f"no C++ compiler {compiler[0]}: install g++, or set CXX")
        command = [*compiler, str(HERE / "peers" / f"{self.source}.cc"), "-o", str(binary)]
        if self.library:
            probe = [*compiler, "-E", "-x", "c++", "-include", self.library.header, os.devnull]
            if subprocess.run(probe, capture_output=True, check=False).returncode:
                raise UnavailableError(f"no {self.library.header}: {self.library.remedy}")
            command += self.library.flags
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode:
            raise BenchmarkError(f"{shlex.join(command)} failed:\n{done.stderr}")


def _confined(cores: int | None) -> list[str]:
    if cores is None:
        return []
    if shutil.which("taskset") is None:
        raise UnavailableError("no taskset: install util-linux")
    return ["taskset", "-c", ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))]

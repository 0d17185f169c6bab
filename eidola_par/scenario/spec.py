"""What the workloads of all kinds have in common."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, slots=True, kw_only=True)
class WorkloadSpec:
    kind: str = ""  # its name in the table of kinds, which fills it in

    def files(self) -> Iterable[Path | None]:
        """The files that a run reads."""
        return ()

    def python_files(self) -> Iterable[Path | None]:
        """The files that a run executes."""
        return ()

    def stage_gpus(self, gpus: int) -> int:
        """Of the job's GPUs: how many in a row are busy at the same moments, or 0 if unknown."""
        return gpus

    def fills_pipeline(self) -> bool:
        """Whether all its stages have work for most of the run."""
        return False

    def holds_function(self) -> bool:
        """Whether the spec holds a caller's function, which cannot be sent to another rank."""
        return False

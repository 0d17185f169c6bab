"""Starting MPI, and telling a launcher that does not match it."""

import os
import sys
import warnings
from collections.abc import Sequence

from eidola_par.errors import InputError
from eidola_par.team import Team

# The first variable that is set counts: mpiexec inside a Slurm job has a step of one task.
_SIZE_VARIABLES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")
_RANK_VARIABLES = ("OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "SLURM_PROCID")
_LAUNCHER_PREFIXES = (
    *("PMI_", "PMIX_RANK", "OMPI_COMM_WORLD_", "SLURM_STEP", "HYDI_", "MPIRUN_", "MV2_COMM_WORLD_"),
    *("MPI_LOCAL", "PALS_", "ALPS_", "JSM_", "FLUX_TASK"),
)


def launcher_rank() -> int:
    """This process's number as its launcher sees it, which holds even if MPI does not work."""
    return _first_number(_RANK_VARIABLES, 0)


def join_world() -> Team:
    """Return the team of all launched processes. MPI starts only under a launcher."""
    launched = _first_number(_SIZE_VARIABLES, 1)
    if "mpi4py.MPI" not in sys.modules:
        if not any(name.startswith(_LAUNCHER_PREFIXES) for name in os.environ):
            return Team()
        import mpi4py

        mpi4py.rc(initialize=False, finalize=True)
        if _first_number(["MPI_LOCALNRANKS"], 1) > (os.cpu_count() or 1):
            # MPICH would spin through its time slice in each collective, where Open MPI yields.
            # A rank's affinity is no guide: it has one core too when each has its own.
            os.environ.setdefault("MPIR_CVAR_ENABLE_HEAVY_YIELD", "1")
    try:
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # on a mismatch
            from mpi4py import MPI
    except (ImportError, RuntimeError):
        if launched == 1 and "PMIX_RANK" not in os.environ:
            return Team()
        raise InputError(
            "a launcher started this run, but no MPI library could be loaded",
            fix="Load your cluster's MPI module, or install eidola-par with the [mpich] extra.",
        ) from None

    if not MPI.Is_initialized():
        if _cannot_start(*MPI.get_vendor()):
            if launched == 1:
                return Team()
            raise _wrong_launcher(launched)
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            MPI.Init_thread(MPI.THREAD_FUNNELED)
    if MPI.COMM_WORLD.size == 1 and launched > 1:
        raise _wrong_launcher(launched)
    return Team(MPI.COMM_WORLD)


def _cannot_start(vendor: str, version: tuple[int, ...]) -> bool:
    """Whether the library would abort while starting, or bury the cause in messages of its own."""
    by_hydra, by_open_mpi = "PMI_SIZE" in os.environ, "OMPI_COMM_WORLD_SIZE" in os.environ
    if vendor != "Open MPI":
        return by_open_mpi and not by_hydra
    return version >= (5,) and by_hydra and not by_open_mpi and "PMIX_RANK" not in os.environ


def _first_number(variables: Sequence[str], default: int) -> int:
    values = (os.environ.get(name, "") for name in variables)
    return next((int(value) for value in values if value.isdecimal()), default)


def _wrong_launcher(launched: int) -> InputError:
    from mpi4py import MPI

    vendor, version = MPI.get_vendor()
    library = f"{vendor} {'.'.join(map(str, version))}"
    return InputError(
        f"the launcher started {launched} processes, but the MPI library, {library}, "
        "cannot join them: the launcher belongs to another MPI",
        fix=f"Use the mpiexec of {library}. With srun, add --mpi=pmi2 (MPICH) or --mpi=pmix "
        "(Open MPI).\n  To use a cluster's own MPI, install eidola-par without the [mpich] extra.",
    )

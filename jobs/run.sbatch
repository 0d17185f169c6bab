#!/bin/bash
# One run, with a rank for each Slurm task:
#
#   sbatch -A ACCOUNT -p PARTITION jobs/run.sbatch [SCENARIO [OPTIONS OF eidola run]]
#
# Options before the script's name, such as -N 2 -n 64 -t 2:00:00, override those below. Without a
# scenario it runs examples/all-to-all.yaml. Without -o it writes <scenario name>-<job id>.h5.
#
#   EIDOLA_PYTHON   The Python that has eidola-par. By default that of the active virtual
#                   environment, else .venv/bin/python if it exists, else python3.
#   SLURM_MPI_TYPE  How srun starts MPI (see srun --mpi=list). By default pmix for Open MPI and
#                   pmi2 for the others. Cray's MPICH needs cray_shasta.
#
#SBATCH --job-name=eidola
#SBATCH --ntasks=4
#SBATCH --time=00:30:00

set -euo pipefail

fail() {
    echo "error: $*" >&2
    exit 2
}

[[ -n ${SLURM_JOB_ID:-} ]] ||
    fail "this is a Slurm job: sbatch -A ACCOUNT -p PARTITION $0 SCENARIO"

scenario=${1:-examples/all-to-all.yaml}
[[ $scenario != -* ]] || fail "give the scenario first, then options such as $scenario"

if [[ -n ${EIDOLA_PYTHON:-} ]]; then
    python=$EIDOLA_PYTHON
elif [[ -n ${VIRTUAL_ENV:-} ]]; then
    python=$VIRTUAL_ENV/bin/python
elif [[ -x .venv/bin/python ]]; then
    python=$PWD/.venv/bin/python
else
    python=python3
fi

# -P keeps an unbuilt checkout in the working directory from hiding the installed package.
vendor=$("$python" -P -c '
import eidola_par, mpi4py
mpi4py.rc.initialize = False
from mpi4py import MPI
print(MPI.get_vendor()[0])
') || fail "$python cannot load eidola-par and MPI." \
    "Load your MPI module before sbatch, or set EIDOLA_PYTHON."

case $vendor in
    "Open MPI") mpi_type=pmix ;;
    *) mpi_type=pmi2 ;;
esac

# The last -o counts, so the user's own overrides this one.
name=$(basename "$scenario")
exec srun --mpi="${SLURM_MPI_TYPE:-$mpi_type}" --kill-on-bad-exit=1 \
    "$python" -P -m eidola_par run "$scenario" -o "./${name%.*}-$SLURM_JOB_ID.h5" "${@:2}"

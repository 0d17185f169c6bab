"""``eidola sweep``: a grid of runs, on groups of ranks or as a Slurm job array."""

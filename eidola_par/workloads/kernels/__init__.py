"""Kernels on detailed GPUs, and the eidolons beside them."""

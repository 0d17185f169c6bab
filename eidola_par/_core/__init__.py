"""The compiled core. Its sources are in cython/; it takes arrays and returns arrays."""

"""The HDF5 results format: writing it and reading it."""

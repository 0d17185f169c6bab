"""Workloads. Each one lowers to programs, for one rank's GPUs."""

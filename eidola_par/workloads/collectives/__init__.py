"""Collectives as NCCL runs them: the tuner, the algorithms, and their lowering to programs."""

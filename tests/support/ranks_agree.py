"""Compares a run on several ranks with the same on one."""

import numpy as np

ABOUT_THE_SIMULATOR = {"ranks", "null_messages", "wall_s", "peak_rss_bytes"}


def assert_same(split, run_alone, mpi):
    """Only rank 0 runs the case alone, while the others sleep. Its failure ends them all."""

    def compare():
        alone = run_alone()
        assert (split.ranks, alone.ranks) == (mpi.size, 1)
        for key in alone.summary().keys() - ABOUT_THE_SIMULATOR:
            assert getattr(split, key) == getattr(alone, key), key
        for table in set(alone.tables) - {"ranks"}:
            np.testing.assert_equal(split.table(table), alone.table(table), err_msg=table)

    mpi.on_root(compare)
    assert mpi.allgather(split.summary()) == [split.summary()] * mpi.size

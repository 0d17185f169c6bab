"""Which tests run, and in what order."""

import random


def pytest_addoption(parser):
    parser.addoption("--share", type=float, default=1, help="run a seeded share, such as 0.1")


def pytest_collection_modifyitems(config, items):
    """Tests with a `ranks` parameter go last, when the other work of .ci/run is over.

    Ranks that outnumber the cores take two or three times as long beside any busy process. `nice`
    does not help under Linux's autogroups, since MPICH starts each rank in a group of its own.
    """
    share = config.getoption("--share")
    items[:] = [item for item in items if random.Random(item.nodeid).random() < share]
    items.sort(key=lambda item: "ranks" in item.fixturenames)

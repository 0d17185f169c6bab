"""Files that the product itself writes."""

import io

import h5py
import numpy as np
from harness import ROOT
from mutations import Seed


def _tree_of(item):
    """A group becomes a dict, in which the names of attributes begin with @."""
    if isinstance(item, h5py.Dataset):
        return np.asarray((item.asstr() if item.dtype.kind in "SO" else item)[()]).tolist()
    attributes = {f"@{key}": np.asarray(value).tolist() for key, value in item.attrs.items()}
    return attributes | {key: _tree_of(child) for key, child in item.items()}


def _encode(tree):
    def fill(group, tree):
        for key, value in tree.items():
            try:
                if key.startswith("@"):
                    group.attrs[key[1:]] = value
                elif isinstance(value, dict):
                    fill(group.create_group(key), value)
                else:
                    group[key] = np.array([], h5py.string_dtype()) if value == [] else value
            except (TypeError, ValueError, OverflowError):
                continue  # HDF5 cannot hold it, so it is left out

    with h5py.File(content := io.BytesIO(), "w") as file:
        fill(file, tree)
    return content.getvalue()


def _stored(name):
    with h5py.File(_FIXTURES / name) as file:
        return _tree_of(file)


_FIXTURES = ROOT / "tests/fixtures"
_RUN = _stored("format-1.h5")
_SWEEP = {
    "@format": "eidola sweep",
    "@format_version": 1,
    "@source": "ring.yaml",
    "@axes": '[["seed"]]',
    "points": {
        "seed": ["1", "x"],
        "status": ["done", "failed"],
        "error": ["", "not a number"],
        "exit_status": [0, 2],
        "run": ["a", ""],
    },
    "runs": {"a": _RUN | {"@summary": '{"time_ps": 5}'}},
}

RESULTS = [
    Seed("run.h5", _encode(tree), tree, _encode, is_hdf5=True)
    for tree in (_RUN, _stored("results-1-jobs.h5"))
]
SWEEPS = [Seed("sweep.h5", _encode(_SWEEP), _SWEEP, _encode, is_hdf5=True)]
CHECKPOINTS = [Seed("run.ckpt", (_FIXTURES / "format-1.ckpt").read_bytes())]

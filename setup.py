"""Builds the core in cython/. EIDOLA_CHECKED=1 adds assertions and bounds and overflow checks."""

import os
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, find_namespace_packages, setup

CHECKED = os.environ.get("EIDOLA_CHECKED") == "1"
VARIANT = "checked" if CHECKED else "fast"

# Without contraction, a sum of doubles has the same bits on every processor.
FLAGS = ["-g0", "-ffp-contract=off", f"-DEIDOLA_CHECKED={CHECKED:d}"]
FLAGS += ["-O1", "-fno-wrapv", "-ftrapv"] if CHECKED else ["-O3"]

extensions = [
    Extension(f"eidola_par._core.{source.stem}", [source.as_posix()], extra_compile_args=FLAGS)
    for source in sorted(Path("cython/eidola_par/_core").glob("*.pyx"))
]

setup(
    packages=[
        *find_namespace_packages(include=["eidola_par", "eidola_par.*"]),
        "eidola_par.topologies",
    ],
    ext_modules=cythonize(
        extensions,
        include_path=["cython"],
        build_dir=f"build/{VARIANT}",
        compiler_directives={
            "language_level": 3,
            "cdivision": True,
            "boundscheck": CHECKED,
            "wraparound": False,
            "initializedcheck": CHECKED,
            "auto_pickle": False,
        },
    ),
    options={
        "build": {"build_base": f"build/{VARIANT}"},
        "build_ext": {"parallel": os.cpu_count()},
    },
)

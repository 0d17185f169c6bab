"""The memory that this process holds."""

import resource
import sys
from contextlib import suppress
from pathlib import Path


def resident_bytes() -> tuple[int, int]:
    """This process's, now and at the most so far."""
    # On Linux getrusage also counts the process that started this one.
    with suppress(OSError, KeyError):
        lines = Path("/proc/self/status").read_bytes().splitlines()
        fields = dict(line.split()[:2] for line in lines if line.startswith(b"Vm"))
        return int(fields[b"VmRSS:"]) * 1024, int(fields[b"VmHWM:"]) * 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak *= 1 if sys.platform == "darwin" else 1024
    return peak, peak

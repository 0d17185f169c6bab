"""Limits on simulated quantities, chosen so that sums of them fit in 64 bits."""

MAX_TIME_PS = 2**61  # about 26 days
MAX_WRITE_BYTES = 2**50  # 1 PiB
MAX_BURST_BYTES = 2**30
MAX_GPUS = 2**20
MAX_PORTS = 2**23
MAX_TOTAL = 2**63 - 1  # of a run's bytes or packet hops: results are int64
MAX_ADDRESS = 2**62
FLAGS = 2**28  # on each GPU
FLAG_BYTES = 4
SIGNAL_BYTES = 8  # on the wire

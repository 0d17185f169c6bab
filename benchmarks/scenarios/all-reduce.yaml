# The tuner's pick for an all-reduce of 1 GiB, on 32 nodes of 8 H100.
version: 1
machine: {topology: dgx-h100, nodes: 32}
workload: {kind: collective, op: all_reduce, size: 1 GiB}

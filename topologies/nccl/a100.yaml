# What NCCL costs on the A100. The keys are those of machine.nccl, in docs/collectives.md.
# Written by python -m benchmarks.validation --fit, from sweeps in
# NVIDIA/deepops
# microsoft/superbenchmark.
family: ampere
launch: 5.522 us
host: {call: 4.128 us, channel: 225.3 ns, peer: 861.9 ns}
proxy: {post: 467.9 ns, latency: 2.031 us, flush: 7.098 us, ll_rate: 3.338 GB/s}
ll: {step: 147.1 ns, rate: 8.106 GB/s}
ll128: {tree_step: 0.7 us, step: 3.126 us, rate: 7.984 GB/s}
simple: {step: 2.279 us, rate: 54.85 GB/s}

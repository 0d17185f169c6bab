# What NCCL costs on the GB200. The keys are those of machine.nccl, in docs/collectives.md.
# Written by python -m benchmarks.validation --fit, from sweeps in
# coreweave/nccl-tests.
family: blackwell
launch: 8.132 us
host: {call: 4 us, channel: 0 us, peer: 0 us}
proxy: {post: 498.4 ns, latency: 3.568 us, flush: 8.195 us, ll_rate: 3.459 GB/s}
ll: {step: 206.5 ns, rate: 22.34 GB/s}
ll128: {tree_step: 0.7 us, step: 2.506 us, rate: 23.84 GB/s}
simple: {step: 1.7 us, rate: 61.92 GB/s}
nvls: {step: 11.9 us, efficiency: 64.31 %}

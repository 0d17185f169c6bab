# What NCCL costs on the B200. The keys are those of machine.nccl, in docs/collectives.md.
# Written by python -m benchmarks.validation --fit, from sweeps in
# dstackai/dstack.
family: blackwell
launch: 8.05 us
host: {call: 4 us, channel: 0 us, peer: 0 us}
proxy: {post: 483.3 ns, latency: 6.386 us, flush: 8.195 us, ll_rate: 5.466 GB/s}
ll: {step: 206.5 ns, rate: 22.34 GB/s}
ll128: {tree_step: 0.7 us, step: 2.506 us, rate: 23.84 GB/s}
simple: {step: 1.7 us, rate: 61.92 GB/s}
nvls: {step: 10.56 us, efficiency: 75.17 %}

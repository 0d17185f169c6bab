# What NCCL costs on the GH200. The keys are those of machine.nccl, in docs/collectives.md.
# Written by python -m benchmarks.validation --fit, from sweeps in
# boeschf/nccl-benchmark-on-alps-2025.
family: hopper
launch: 3.704 us
host: {call: 4 us, channel: 0 us, peer: 0 us}
proxy: {post: 547.4 ns, latency: 3.503 us, flush: 9.515 us, ll_rate: 2.268 GB/s}
ll: {step: 173.8 ns, rate: 6.933 GB/s}
ll128: {tree_step: 0.7 us, step: 1.5 us, rate: 22.5 GB/s}
simple: {step: 1.456 us, rate: 69.63 GB/s}
nvls: {step: 5 us, efficiency: 85%}

# What NCCL costs on the V100. The keys are those of machine.nccl, in docs/collectives.md.
# Written by python -m benchmarks.validation --fit, from sweeps in
# konnase/konnase.github.io.
family: volta
launch: 6.447 us
host: {call: 5.951 us, channel: 170.7 ns, peer: 0.8 us}
proxy: {post: 498.4 ns, latency: 3.568 us, flush: 7 us, ll_rate: 3.459 GB/s}
ll: {step: 0.2 us, rate: 9 GB/s}
ll128: {tree_step: 0.7 us, step: 2.357 us, rate: 8.329 GB/s}
simple: {step: 1.569 us, rate: 31.93 GB/s}

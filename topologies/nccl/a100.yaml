# What NCCL costs on the A100. The keys are those of machine.nccl, in docs/collectives.md.
# Written by python -m benchmarks.validation --fit, from sweeps in
# NVIDIA/deepops
# microsoft/superbenchmark.
family: ampere
launch: 4.427 us
host: {call: 4.128 us, channel: 216.7 ns, peer: 850.9 ns, exposed: 44.09 %}
ll128: {tree_step: 0.7 us, step: 2.19 us, rate: 9.116 GB/s}
proxy: {post: 462.4 ns, latency: 2.018 us, flush: 7.082 us, ll_rate: 3.327 GB/s, send_rate: 20 GB/s}
ll: {step: 141.5 ns, rate: 9.151 GB/s}
simple: {step: 1.754 us, rate: 28.55 GB/s}

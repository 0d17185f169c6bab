# What NCCL costs on the A100. The keys are those of machine.nccl, in docs/collectives.md.
# Written by python -m benchmarks.validation --fit, from sweeps in
# NVIDIA/deepops
# microsoft/superbenchmark.
family: ampere
launch: 4.579 us
host: {call: 4.112 us, channel: 222.9 ns, peer: 853.8 ns, exposed: 54.93 %}
ll128: {tree_step: 0.7 us, step: 2.135 us, rate: 9.314 GB/s}
proxy: {post: 482.1 ns, latency: 2.144 us, flush: 7.061 us, ll_rate: 3.42 GB/s, send_rate: 20 GB/s}
ll: {step: 140.9 ns, rate: 10.41 GB/s}
simple: {step: 1.466 us, rate: 28.41 GB/s}

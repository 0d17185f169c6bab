# What NCCL costs on the GH200. The keys are those of machine.nccl, in docs/collectives.md.
# Written by python -m benchmarks.validation --fit, from sweeps in
# boeschf/nccl-benchmark-on-alps-2025.
family: hopper
launch: 4.097 us
host: {call: 4 us, channel: 0 us, peer: 0 us, exposed: 0%}
ll128: {tree_step: 0.7 us, step: 1.5 us, rate: 22.5 GB/s}
proxy: {post: 659.8 ns, latency: 3.08 us, flush: 11.11 us, ll_rate: 1.077 GB/s, send_rate: 20 GB/s}
ll: {step: 165.6 ns, rate: 14.7 GB/s}
simple: {step: 1.335 us, rate: 54.01 GB/s}
nvls: {step: 5 us, efficiency: 85%}

# What NCCL costs on the B200. The keys are those of machine.nccl, in docs/collectives.md.
# Written by python -m benchmarks.validation --fit, from sweeps in
# dstackai/dstack.
family: blackwell
launch: 8.036 us
host: {call: 4 us, channel: 0 us, peer: 0 us, exposed: 0%}
ll128: {tree_step: 856.8 ns, step: 1.5 us, rate: 23.89 GB/s}
proxy: {post: 525.2 ns, latency: 6.4 us, flush: 10.37 us, ll_rate: 5.353 GB/s, send_rate: 20 GB/s}
ll: {step: 204.7 ns, rate: 21.71 GB/s}
simple: {step: 1.7 us, rate: 66.9 GB/s}
nvls: {step: 9.689 us, efficiency: 73.86 %}

# What NCCL costs on the GB200. The keys are those of machine.nccl, in docs/collectives.md.
# Written by python -m benchmarks.validation --fit, from sweeps in
# coreweave/nccl-tests.
family: blackwell
launch: 8.118 us
host: {call: 4 us, channel: 0 us, peer: 0 us, exposed: 0%}
ll128: {tree_step: 856.8 ns, step: 1.5 us, rate: 23.89 GB/s}
proxy: {post: 543.1 ns, latency: 3.414 us, flush: 10.37 us, ll_rate: 2.677 GB/s, send_rate: 20 GB/s}
ll: {step: 204.7 ns, rate: 21.71 GB/s}
simple: {step: 1.7 us, rate: 66.9 GB/s}
nvls: {step: 10.82 us, efficiency: 63.97 %}

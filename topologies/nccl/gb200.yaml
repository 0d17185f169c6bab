# What NCCL costs on the GB200. The keys are those of machine.nccl, in docs/collectives.md.
# Written by python -m benchmarks.validation --fit, from sweeps in
# coreweave/nccl-tests.
family: blackwell
launch: 8.862 us
host: {call: 4 us, channel: 0 us, peer: 0 us, exposed: 0%}
ll128: {tree_step: 915.7 ns, step: 1.5 us, rate: 21.34 GB/s}
proxy: {post: 555.8 ns, latency: 3.409 us, flush: 9.791 us, ll_rate: 2.717 GB/s, send_rate: 20 GB/s}
ll: {step: 208.7 ns, rate: 22.27 GB/s}
simple: {step: 1.7 us, rate: 67.08 GB/s}
nvls: {step: 11.12 us, efficiency: 64.11 %}

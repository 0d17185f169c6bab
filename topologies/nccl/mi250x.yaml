# What RCCL costs on the MI250X. The keys are those of machine.nccl, in docs/collectives.md.
# Written by python -m benchmarks.validation --fit, from assumed figures alone.
family: cdna2
launch: 6 us
host: {call: 4 us, channel: 0 us, peer: 0 us, exposed: 0%}
ll128: {tree_step: 0.7 us, step: 1.5 us, rate: 10 GB/s, offered: false}
proxy: {post: 555.8 ns, latency: 3.409 us, flush: 7 us, ll_rate: 2.717 GB/s, send_rate: 20 GB/s}
ll: {step: 0.2 us, rate: 6 GB/s}
simple: {step: 1.7 us, rate: 20 GB/s}

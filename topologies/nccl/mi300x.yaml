# What RCCL costs on the MI300X. The keys are those of machine.nccl, in docs/collectives.md.
# Written by python -m benchmarks.validation --fit, from sweeps in
# hisohara/ai-scripts.
family: cdna3
launch: 5.243 us
host: {call: 4 us, channel: 0 us, peer: 0 us, exposed: 0%}
ll128: {tree_step: 0.7 us, step: 1.5 us, rate: 10 GB/s, offered: false}
proxy: {post: 555.8 ns, latency: 3.409 us, flush: 7 us, ll_rate: 2.717 GB/s, send_rate: 20 GB/s}
ll: {step: 207.4 ns, rate: 10.07 GB/s}
simple: {step: 718.2 ns, rate: 15.78 GB/s}

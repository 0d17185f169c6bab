# What NCCL costs on the V100. The keys are those of machine.nccl, in docs/collectives.md.
# Written by python -m benchmarks.validation --fit, from sweeps in
# konnase/konnase.github.io.
family: volta
launch: 6.233 us
host: {call: 5.904 us, channel: 168.3 ns, peer: 0.8 us, exposed: 48.35 %}
ll128: {tree_step: 0.7 us, step: 1.691 us, rate: 9.956 GB/s}
proxy: {post: 555.8 ns, latency: 3.409 us, flush: 7 us, ll_rate: 2.717 GB/s, send_rate: 20 GB/s}
ll: {step: 0.2 us, rate: 9 GB/s}
simple: {step: 1.474 us, rate: 32.43 GB/s}

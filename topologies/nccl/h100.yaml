# What NCCL costs on the H100. The keys are those of machine.nccl, in docs/collectives.md.
# Written by python -m benchmarks.validation --fit, from sweeps in
# aws-samples/awsome-distributed-training
# xxrjun/nccl-tests-cluster.
family: hopper
launch: 4.931 us
host: {call: 4 us, channel: 0 us, peer: 0 us, exposed: 0%}
ll128: {tree_step: 0.7 us, step: 5.692 us, rate: 21.36 GB/s}
proxy: {post: 543.1 ns, latency: 3.414 us, flush: 11.88 us, ll_rate: 2.677 GB/s, send_rate: 16.63 GB/s}
ll: {step: 175.6 ns, rate: 16.71 GB/s}
simple: {step: 2.621 us, rate: 47.96 GB/s}
nvls: {step: 6.012 us, efficiency: 96.68 %}

# What NCCL costs on the H100. The keys are those of machine.nccl, in docs/collectives.md.
# Written by python -m benchmarks.validation --fit, from sweeps in
# aws-samples/awsome-distributed-training
# xxrjun/nccl-tests-cluster.
family: hopper
launch: 4.937 us
host: {call: 4 us, channel: 0 us, peer: 0 us, exposed: 0%}
ll128: {tree_step: 0.7 us, step: 5.734 us, rate: 21.8 GB/s}
proxy: {post: 555.8 ns, latency: 3.409 us, flush: 10.45 us, ll_rate: 2.717 GB/s, send_rate: 16.6 GB/s}
ll: {step: 174.9 ns, rate: 16.69 GB/s}
simple: {step: 2.608 us, rate: 47.97 GB/s}
nvls: {step: 6.154 us, efficiency: 97.32 %}

# What NCCL costs on the H100. The keys are those of machine.nccl, in docs/collectives.md.
# Written by python -m benchmarks.validation --fit, from sweeps in
# aws-samples/awsome-distributed-training
# xxrjun/nccl-tests-cluster.
family: hopper
launch: 4.876 us
host: {call: 4 us, channel: 0 us, peer: 0 us}
proxy: {post: 498.4 ns, latency: 3.568 us, flush: 9.856 us, ll_rate: 3.459 GB/s}
ll: {step: 176.4 ns, rate: 16.47 GB/s}
ll128: {tree_step: 0.7 us, step: 4.468 us, rate: 17.3 GB/s}
simple: {step: 2.884 us, rate: 35.61 GB/s}
nvls: {step: 5.852 us, efficiency: 95.76 %}

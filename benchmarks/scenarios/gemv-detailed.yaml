# A fused GEMV+AllReduce with every GPU detailed, across 32 leaves and 32 spines.
version: 1
machine:
  topology: leaf-spine
  gpus: 1024
  gpus_per_leaf: 32
  spines: 32
  link: {bandwidth: 400 Gb/s, latency: 1 us, packet: 4096 B, header: 2 B}
workload:
  kind: gemv_allreduce
  m: 131072
  k: 8192
  workgroups: 128
  detailed: all

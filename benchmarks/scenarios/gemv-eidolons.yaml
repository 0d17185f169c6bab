# The Eidola paper's set-up, on a star so that it can grow: one detailed GPU among eidolons.
version: 1
machine:
  topology: star
  gpus: 4
  gpu: mi210
  link: {bandwidth: 36 GB/s, latency: 300 ns, packet: 256 B}
workload:
  kind: gemv_allreduce
  m: 1024
  k: 8192
  detailed: [0]
  peer_writes: needed

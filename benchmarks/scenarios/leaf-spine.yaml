# For the speed-up over ranks: an all-to-all across 32 leaves and 32 spines.
version: 1
machine:
  topology: leaf-spine
  gpus: 1024
  gpus_per_leaf: 32
  spines: 32
  routing: ecmp
  link: {bandwidth: 400 Gb/s, latency: 1 us, packet: 4096 B, header: 2 B}
workload:
  kind: pattern
  pattern: all_to_all
  message: 64 KiB
simulation:
  burst: packet

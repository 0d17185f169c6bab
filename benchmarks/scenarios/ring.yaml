# The steps of a ring all-reduce of 64 MiB on 1,024 GPUs, across one switch.
version: 1
machine:
  topology: star
  gpus: 1024
  link: {bandwidth: 400 Gb/s, latency: 1 us, packet: 4096 B, header: 2 B}
workload:
  kind: pattern
  pattern: ring
  message: 64 KiB
  steps: 2046
simulation:
  burst: auto

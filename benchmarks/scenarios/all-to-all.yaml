# The model of the programs in ../peers: GPU i sends its message to i+1, then to i+2, and so on.
version: 1
machine:
  topology: star
  gpus: 1024
  link: {bandwidth: 400 Gb/s, latency: 1 us, packet: 4096 B, header: 2 B}
workload:
  kind: pattern
  pattern: all_to_all
  message: 64 KiB
simulation:
  burst: packet

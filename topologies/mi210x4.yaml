# Four AMD Instinct MI210 with an xGMI link between each pair: the machine of the Eidola paper.
topology: full-mesh
gpus: 4
gpu: mi210
link:
  bandwidth: 36 GB/s  # RCCL's budget for a link of 50 GB/s, so headers are in it
  latency: 600 ns  # RCCL's 0.8 us for a hop, less half a read of the flag
  packet: 256 B  # assumed
jitter: {launch: 500 ns, compute: 5%}  # assumed

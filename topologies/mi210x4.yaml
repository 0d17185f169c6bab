# Four AMD Instinct MI210 in an xGMI mesh: the machine of the Eidola paper.
version: 1
gpu: mi210
links:
  xgmi:
    bandwidth: 50 GB/s  # one link
    efficiency: 72%  # RCCL budgets 36 GB/s
    latency: 600 ns  # RCCL's 0.8 us for a hop, less half a read of the flag
    packet: 256 B  # assumed
  pcie:
    bandwidth: 31.5 GB/s  # PCIe 4 x16
    efficiency: 84%  # assumed: a little below PCIe 5's share
    latency: 150 ns  # assumed
    packet: 256 B
  network:
    bandwidth: 200 Gb/s  # assumed: the builder chooses
    efficiency: 96%  # NCCL's plan for InfiniBand
    latency: 250 ns  # assumed: a cable and a switch
node:
  gpus: 4
  nics: 1  # assumed
  switches: [cpu0]
  wiring:
    - {a: gpu0..3, b: gpu0..3, link: xgmi}
    - {a: [gpu0..3, nic0], b: cpu0, link: pcie}
network: fat-tree
radix: 40  # an HDR switch
routing: static  # as InfiniBand's subnet manager routes a fat tree
switch: {mode: cut-through}
jitter: {launch: 500 ns, compute: 5%}  # assumed

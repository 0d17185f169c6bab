# NVIDIA GB200 NVL72: trays of 4 GPUs, 18 to an NVLink domain, with an NDR InfiniBand NIC for each GPU.
version: 1
gpu: gb200
links:
  nvlink:
    bandwidth: 900 GB/s  # 18 NVLink 5 of 50 GB/s, over 9 switch trays
    efficiency: 75%  # as on the B200 in stas00/ml-engineering
    latency: 300 ns  # half of NCCL's 0.6 us from GPU to GPU
    packet: 256 B
  pcie:
    bandwidth: 63 GB/s  # PCIe 5 x16
    efficiency: 88%  # a copy gets 55.4 GB/s in stas00/ml-engineering
    latency: 150 ns  # assumed
    packet: 256 B
  network:
    bandwidth: 400 Gb/s  # NDR
    efficiency: 96%  # NCCL's plan for InfiniBand
    latency: 300 ns  # assumed: a cable and a switch
node:
  gpus: 4
  nics: 4
  switches: [cpu0..1]
  wiring:  # assumed: a GPU's link to its Grace CPU, and the CPUs' link, count as PCIe
    - {a: gpu0..3, b: cpu0..1, link: pcie, evenly: true}
    - {a: nic0..3, b: cpu0..1, link: pcie, evenly: true}
    - {a: cpu0, b: cpu1, link: pcie}
domain: {nodes: 18, link: nvlink}
network: fat-tree
radix: 64  # an NDR switch
routing: static  # as InfiniBand's subnet manager routes a fat tree
switch: {mode: cut-through}

# How much faster is an all-reduce within a node if PCIe and the NICs carry a part of it?
#   eidola run examples/multipath.yaml
# Takes about 2 s. The algorithm is in multipath.py. Compare with NVLink alone:
# --set "workload.parameters={pcie: 0, network: 0}".
version: 1
machine:
  topology: dgx-h100
  nodes: 2  # a single node would have no network
workload:
  kind: collective
  op: all_reduce
  size: 512 MiB
  group_size: 8  # each node by itself
  algorithm: multipath.py:all_reduce
  # Both leave by the GPU's one PCIe link, which has about an eighth of its bandwidth.
  parameters: {pcie: 0.05, network: 0.05}

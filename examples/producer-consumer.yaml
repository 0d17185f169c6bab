# Is a consumer on another GPU held back by its producer or by the link between them?
#   eidola run examples/producer-consumer.yaml
# Takes about 1 s. The kernel is in producer_consumer.py. See "busiest link" in the summary, and
# compare with --set "workload.parameters.tile=4 KiB".
version: 1
machine:
  topology: full-mesh
  gpus: 2
  gpu: h100
  link: {bandwidth: 50 GB/s, latency: 1 us}
workload:
  kind: kernel
  kernel: producer_consumer.py:stream
  parameters: {tiles: 16, tile: 64 KiB}
  workgroups: 32

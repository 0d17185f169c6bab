# How long does the queue grow when 31 GPUs write to one at once?
#   eidola run examples/incast.yaml
# Takes about 1 s. See "longest queue" in the summary. Buffers are unbounded, so nothing is lost.
version: 1
machine:
  topology: star
  gpus: 32
  link: {bandwidth: 200 Gb/s, latency: 600 ns}
workload:
  kind: pattern
  pattern: incast
  message: 1 MiB

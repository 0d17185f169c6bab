# How much time does a mixture-of-experts layer save by sending each tile as soon as it is computed?
#   eidola run examples/gemm-alltoall.yaml
# Takes about 1 s. All four GPUs are detailed. Compare with --set workload.fused=false.
version: 1
machine:
  topology: mi210x4
workload:
  kind: gemm_alltoall
  m: 8192  # tokens
  n: 4096
  k: 14336

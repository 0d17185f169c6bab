# A request and its reply between two eidolons: so small that the run is all start-up.
version: 1
machine:
  topology: full-mesh
  gpus: 2
  link: {bandwidth: 400 Gb/s, latency: 1 us, packet: 4096 B, header: 2 B}
workload:
  kind: profile
  path: profile.csv

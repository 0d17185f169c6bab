family: ampere
launch: 5 us
ll: {step: 0.3 us, rate: 8.4 GB/s}
ll128: {step: 1 us, rate: 21 GB/s}
simple: {step: 2.5 us, rate: 31.5 GB/s}
proxy: {post: 0.5 us, latency: 2.5 us, flush: 3 us, ll_rate: 5 GB/s}
host: {call: 4 us, channel: 0.2 us, peer: 0.8 us}

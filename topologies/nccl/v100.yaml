family: volta
launch: 5 us
ll: {step: 0.3 us, rate: 6 GB/s}
ll128: {step: 1 us, rate: 15 GB/s}
simple: {step: 2.5 us, rate: 22.5 GB/s}
proxy: {post: 0.5 us, latency: 2.5 us, flush: 3 us, ll_rate: 5 GB/s}
host: {call: 5.8 us, channel: 0.2 us}

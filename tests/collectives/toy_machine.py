"""A full mesh with round figures, none from a preset. Its channels are slower than its links."""

from harness import LATENCY_PS, LINK

LAUNCH_PS, STEP_PS = 5_000_000, 2_000_000
BYTE_PS, WIRE_PS = 100, 20  # in a channel, and on a link
FLAG_PS = 8 * WIRE_PS + LATENCY_PS  # Simple's data streams out ahead of it, during the step

TOY = {
    "topology": "full-mesh",
    "gpus": 4,
    "link": LINK | {"header": "0 B"},
    "nccl": {
        "launch": "5 us",
        "host": {"call": "0 us", "peer": "0 us", "channel": "0 us"},
        "simple": {"step": "2 us", "rate": "10 GB/s", "buffer": "4 MiB"},
    },
}

"""The presets, as the source of every figure that a dump leaves out."""

from functools import cache
from typing import Any, NamedTuple

from eidola_par.machine.importers.draft import Draft, plain, quantity
from eidola_par.scenario.shipped import read_shipped
from eidola_par.scenario.units import RATE, TIME

_read_once = cache(read_shipped)


class Lender(NamedTuple):
    """The preset for a GPU model, and what its link between GPUs stands for."""

    preset: str
    link_type: str
    lanes: int  # of NVLink or xGMI
    is_switched: bool

    def gpu_link(self, lanes: int, is_switched: bool) -> dict[str, Any]:
        """The preset's link with this many lanes, and with the same time from GPU to GPU."""
        figures: dict[str, Any] = preset(self.preset)["links"][self.link_type]
        bytes_per_s = RATE.parse(figures["bandwidth"]) * lanes // self.lanes
        latency_ps = TIME.parse(figures["latency"]) * (1 + self.is_switched) // (1 + is_switched)
        return figures | {
            "bandwidth": quantity(bytes_per_s, 10**9, "GB/s"),
            "latency": quantity(latency_ps, 1000, "ns"),
        }

    def switching(self) -> dict[str, Any]:
        """Without the routing, which would draw a warning on every run of a single node."""
        content = preset(self.preset)
        return {key: content[key] for key in ("buffer", "switch") if key in content}


LENDERS = {
    "v100": Lender("dgx1-v100", "nvlink", 1, is_switched=False),
    "a100": Lender("dgx-a100", "nvlink", 12, is_switched=True),
    "h100": Lender("dgx-h100", "nvlink", 18, is_switched=True),
    "h200": Lender("hgx-h200", "nvlink", 18, is_switched=True),
    "gh200": Lender("alps", "nvlink", 6, is_switched=False),
    "b200": Lender("dgx-b200", "nvlink", 18, is_switched=True),
    "gb200": Lender("gb200-nvl72", "nvlink", 18, is_switched=True),
    "mi210": Lender("mi210x4", "xgmi", 1, is_switched=False),
    "mi250x": Lender("frontier", "xgmi", 1, is_switched=False),
    "mi300x": Lender("mi300x", "xgmi", 1, is_switched=False),
}


def preset(name: str) -> dict[str, Any]:
    content: dict[str, Any] = plain(_read_once(name))
    return content


def choose_lender(draft: Draft, guess: str) -> Lender:
    """That of the user's GPU model, if it has the same type of link as the guessed one."""
    chosen = draft.settings.get("gpu", draft.settings.get("gpu.model"))
    model = str(chosen.get("model") if isinstance(chosen, dict) else chosen).lower()
    lender = LENDERS.get(model, LENDERS[guess])
    return lender if lender.link_type == LENDERS[guess].link_type else LENDERS[guess]

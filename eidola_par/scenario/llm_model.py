"""`workload.model`: a transformer's sizes, by name, from a config.json, or one by one."""

from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from pathlib import Path

from eidola_par.errors import InputError, quoted, suggestion
from eidola_par.scenario.document import Node, parse_shipped
from eidola_par.scenario.llm_config import read_config
from eidola_par.scenario.section import Section

MAX_SEQUENCE = 2**24

_LIMITS = {
    "layers": 2**12,
    "hidden": 2**20,
    "heads": 2**14,
    "kv_heads": 2**14,
    "head_size": 2**20,
    "ffn": 2**22,
    "sequence": MAX_SEQUENCE,
    "vocab": 2**24,
    "experts": 2**14,
    "top_k": 2**14,
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Model:
    name: str  # empty if it has none
    path: Path | None  # of its config.json
    layers: int
    hidden: int
    heads: int
    kv_heads: int
    head_size: int
    ffn: int  # of one expert
    sequence: int
    vocab: int
    experts: int  # 1 in a dense model
    top_k: int  # the experts that each token visits
    gated: bool  # the MLP has three matrices
    tied: bool  # the output layer shares the embedding's weights
    warnings: tuple[str, ...]

    @property
    def parameters(self) -> int:
        """In matrices. Biases and norms add less than a thousandth."""
        return self._in_layers(self.experts) + (1 if self.tied else 2) * self.vocab * self.hidden

    def forward_flops(self, context: int) -> int:
        """For one token that attends to `context` others."""
        attention = 4 * context * self.heads * self.head_size * self.layers
        return 2 * (self._in_layers(self.top_k) + self.vocab * self.hidden) + attention

    def _in_layers(self, experts: int) -> int:
        attention = 2 * (self.heads + self.kv_heads) * self.head_size
        return self.layers * self.hidden * (attention + experts * (2 + self.gated) * self.ffn)


def read_model(workload: Section) -> Model:
    if workload.is_mapping("model"):
        section = workload.section("model", ("name", *_LIMITS, "gated", "tied"))
        holder, key = section, "name"
    else:
        section = Section(Node(None, workload.place("model")), workload.place("model").key)
        holder, key = workload, "model"
    name, path, warnings = "", None, list[str]()
    if holder is workload or key in holder:
        named = _named_models()
        if holder.matches(key, named):
            name = holder.choice(key, named)
            section.fall_back_on(named[name])
        else:
            path = _config_path(holder, key)
            defaults, warnings = read_config(path, _LIMITS)
            section.fall_back_on(defaults)
    try:
        return _read_sizes(section, name, path, warnings)
    except InputError as error:
        fix = f"Sizes that workload.model leaves out come from {path}." if path else ""
        raise InputError(str(error), fix=fix) from None


def _read_sizes(section: Section, name: str, path: Path | None, warnings: list[str]) -> Model:
    def number(key: str, default: int | None = None) -> int:
        return section.integer(key, 1, _LIMITS[key], default)

    layers, hidden, heads = number("layers"), number("hidden"), number("heads")
    kv_heads = number("kv_heads", heads)
    if kv_heads > heads:
        raise section.place("kv_heads").error(f"{kv_heads} is more than the {heads} heads")
    if heads % kv_heads:
        raise section.place("kv_heads").error(
            f"{kv_heads} does not divide the {heads} heads",
            "Each key-value head serves an equal group of heads.",
        )
    if heads > hidden:
        raise section.place("heads").error(f"{heads} is more than the hidden size, {hidden}")
    experts = section.integer("experts", 0, _LIMITS["experts"], default=1) or 1
    model = Model(
        name=name,
        path=path,
        layers=layers,
        hidden=hidden,
        heads=heads,
        kv_heads=kv_heads,
        head_size=number("head_size", hidden // heads),
        ffn=number("ffn", 4 * hidden),
        sequence=number("sequence"),
        vocab=number("vocab", 51_200),
        experts=experts,
        top_k=section.integer("top_k", 1, experts, default=2) if experts > 1 else 1,
        gated=section.boolean("gated", default=False),
        tied=section.boolean("tied", default=True),
        warnings=tuple(warnings),
    )
    section.refuse_unread("a model without experts")
    return model


def _config_path(holder: Section, key: str) -> Path:
    text = holder.text(key)
    is_path = "/" in text or text.lower().endswith(".json")
    if not (is_path or holder.names_a_file(key) or _is_folder(holder.place(key).folder, text)):
        fix = f"{suggestion(text, _named_models())} Or name a Hugging Face config.json."
        raise holder.place(key).error(f"unknown model {quoted(text)}", fix)
    path = holder.path(key)
    return path / "config.json" if path.is_dir() else path


def _is_folder(start: Path, name: str) -> bool:
    try:
        return (start / name).is_dir()
    except OSError:
        return False


@cache
def _named_models() -> dict[str, Node]:
    text = (files("eidola_par.scenario") / "llm_models.yaml").read_text(encoding="utf-8")
    models = parse_shipped(text, "llm_models.yaml").value
    assert isinstance(models, dict)
    return models

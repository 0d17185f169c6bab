"""`kind: llm`: a training step of a transformer, a decode step, or the generation of a batch."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction
from math import gcd
from pathlib import Path
from typing import Any, NamedTuple

from eidola_par.limits import MAX_GPUS
from eidola_par.scenario.document import Place
from eidola_par.scenario.gpu import GpuSpec
from eidola_par.scenario.machine import MachineSpec
from eidola_par.scenario.section import Section
from eidola_par.scenario.shapes import ClusterShape
from eidola_par.scenario.spec import WorkloadSpec
from eidola_par.scenario.units import SIZE
from eidola_par.tasks.tuning import Tuning, read_tuning
from eidola_par.workloads.llm.frameworks import read_framework
from eidola_par.workloads.llm.mesh import Split, usual_etp
from eidola_par.workloads.llm.model import MAX_LAYERS, MAX_SEQUENCE, ModelSpec, read_model
from eidola_par.workloads.llm.operators import Branch, Linear, Operator
from eidola_par.workloads.llm.roofline import PRECISIONS, RooflineSpec, read_roofline
from eidola_par.workloads.llm.software import (
    Moe,
    Software,
    read_decode_software,
    read_inference_software,
    read_modules,
    read_moe,
    read_training_software,
)

KEYS = (
    *("model", "parallel", "batch", "recompute", "compression", "decode", "generate"),
    *("precision", "framework", "moe", "roofline", "software", "tuning"),
)
MAX_BATCH = 2**24
RECOMPUTE = ("none", "selective", "full")

_PARALLEL_KEYS = (
    *("tp", "pp", "dp", "ep", "cp", "etp", "interleave", "layers", "schedule"),
    *("sequence_parallel", "zero", "shard_group"),
)
_GENERATE_KEYS = ("batch", "input", "output", "prefill_gpus", "chunk", "cache")


class Recompute(NamedTuple):
    name: str  # one of RECOMPUTE, or empty for the user's own modules
    modules: tuple[str, ...] = ()

    @property
    def is_full(self) -> bool:
        return self.name == "full"

    def of(self, branch: Branch) -> Iterator[Operator]:
        """The operators that run again just before their branch's backward pass."""
        modules = {*self.modules, *(("up", "activation") if "mlp" in self.modules else ())}
        for op in branch:
            if op.module in modules:
                yield op
            elif op.module == "up" and "gate" in modules:
                assert isinstance(op, Linear)
                yield op._replace(outputs=-(-op.outputs // 2), kept_bytes=op.kept_bytes / 2)


@dataclass(frozen=True, slots=True, kw_only=True)
class LlmSpec(WorkloadSpec):
    model: ModelSpec
    split: Split  # checked only when it is run, since a plan replaces it
    precision: str
    framework: str
    moe: Moe
    gpu: GpuSpec
    domain_gpus: int  # that NVLink or the like joins
    roofline: RooflineSpec
    software: Software
    tuning: Tuning
    places: Mapping[str, Place]  # for errors about the split and the size of the step
    given: frozenset[str]  # of the keys of `parallel`

    def files(self) -> list[Path | None]:
        return [self.model.path]

    @property
    def splits_sequence(self) -> bool:
        return False

    @property
    def overlaps_experts(self) -> bool:
        return self.moe.overlaps

    @property
    def attention_precision(self) -> str:
        return self.precision

    @property
    def has_expert_kernels(self) -> bool:
        return False

    def is_untuned(self, purpose: str) -> bool:
        """`tuning` is for the library, so it keeps the calls that it names there."""
        choices = self.tuning.get(purpose) or self.tuning.get("")
        return not (choices and choices.places)

    def stage_gpus(self, gpus: int) -> int:
        return self.split.stage_gpus


@dataclass(frozen=True, slots=True, kw_only=True)
class TrainingSpec(LlmSpec):
    global_batch: int
    sequence_parallel: bool
    zero: int
    recompute: Recompute
    defers_weights: bool  # the schedule is zero-bubble
    compression: Fraction

    @property
    def micro_batches(self) -> int:
        return self.global_batch // (self.split.micro * self.split.dp)

    def fills_pipeline(self) -> bool:
        return self.split.pp > 1 and self.micro_batches * self.split.interleave >= 2 * self.split.pp

    @property
    def splits_sequence(self) -> bool:
        return self.sequence_parallel and self.split.tp > 1

    @property
    def overlaps_experts(self) -> bool:
        return self.moe.overlaps and self.micro_batches > 1

    @property
    def overlaps_data(self) -> bool:
        """Left open, it goes with the stage, which a plan changes. FSDP and DeepSpeed overlap."""
        return self.zero > 1 if self.software.overlaps_dp is None else self.software.overlaps_dp


@dataclass(frozen=True, slots=True, kw_only=True)
class InferenceSpec(LlmSpec):
    """A replica has `split.micro` sequences."""

    cache_bytes: int  # of an element

    @property
    def attention_precision(self) -> str:
        """Models with experts are published with only their MLPs in 4 bits."""
        return "bf16" if self.precision == "nvfp4" and self.model.experts > 1 else self.precision


@dataclass(frozen=True, slots=True, kw_only=True)
class DecodeSpec(InferenceSpec):
    context: int
    is_fused: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class GenerateSpec(InferenceSpec):
    batch: int
    input: int
    output: int
    chunk: int  # the most tokens of whole prompts that are prefilled at once
    prefill_gpus: int
    is_real: bool  # the machine is no generator, whose communication is ideal

    @property
    def has_expert_kernels(self) -> bool:
        return self.is_real and self.moe.dispatcher == "deepep" and self.is_untuned("ep")


def read(section: Section, machine: MachineSpec) -> LlmSpec:
    default = "vllm" if "generate" in section else "trtllm" if "decode" in section else "megatron"
    framework = read_framework(section, machine, default)
    model = read_model(section)
    parallel = section.section("parallel", _PARALLEL_KEYS, required=False)
    places = {key: parallel.place(key) for key in _PARALLEL_KEYS}
    nodes = max(machine.shape.domains, default=1) if isinstance(machine.shape, ClusterShape) else 1
    common = {
        "model": model,
        "precision": section.choice("precision", PRECISIONS, "bf16"),
        "framework": framework,
        "gpu": machine.gpu,
        "domain_gpus": nodes * machine.gpus_per_node,
        "roofline": read_roofline(section, machine),
        "tuning": read_tuning(section),
        "places": places | {key: section.place(key) for key in KEYS},
        "given": frozenset(key for key in _PARALLEL_KEYS if key in parallel),
    }
    spec: LlmSpec
    if "generate" in section:
        spec, work = _read_generate(section, parallel, machine, common), "generation"
    elif "decode" in section:
        spec, work = _read_decode(section, parallel, machine.gpus, common), "a decode step"
    else:
        return _read_training(section, parallel, machine.gpus, common)
    parallel.refuse_unread(work)
    section.refuse_unread(work)
    return spec


def _read_training(
    section: Section, parallel: Section, gpus: int, common: dict[str, Any]
) -> TrainingSpec:
    tp, pp, cp = (parallel.integer(key, 1, MAX_GPUS, default=1) for key in ("tp", "pp", "cp"))
    dp = parallel.integer("dp", 1, MAX_GPUS, default=max(1, gpus // (tp * pp * cp)))
    ep, etp = _expert_degrees(parallel, tp, tp * cp * dp, folds="framework" in section)
    batch = section.section("batch", ("micro", "global"))
    sequence_parallel = parallel.boolean("sequence_parallel", default=False)
    zero = parallel.integer("zero", 0, 3)
    if dp * cp == 1 and "zero" not in parallel:
        del parallel.resolved["zero"]  # or the stored scenario would ask for it
    software = read_training_software(section, sequence_parallel=sequence_parallel)
    if not common["roofline"].speed_up(common["precision"]):
        raise section.place("precision").error(
            f"the {common['gpu'].model.upper()} has no {common['precision']} arithmetic",
            f"To give it some, set {section.place('roofline').key}.{common['precision']} to its "
            "speed-up over 16 bits.",
        )
    common["places"]["global"] = batch.place("global")
    return TrainingSpec(
        split=Split(
            *(tp, pp, dp, ep),
            interleave=parallel.integer("interleave", 1, MAX_LAYERS, default=1),
            micro=batch.integer("micro", 1, MAX_BATCH, default=1),
            cp=cp,
            etp=etp,
            shard_group=parallel.integer("shard_group", 1, MAX_GPUS)
            if "shard_group" in parallel
            else cp * dp,
            layers=parallel.integers("layers", 0, MAX_LAYERS) if "layers" in parallel else (),
            output_layers=common["model"].output_layers * software.balances,
        ),
        global_batch=batch.integer("global", 1, MAX_BATCH),
        sequence_parallel=sequence_parallel,
        zero=zero,
        recompute=(
            Recompute("", read_modules(section, "recompute"))
            if section.is_list("recompute")
            else named_recompute(section.choice("recompute", RECOMPUTE, "none"), software)
        ),
        defers_weights=parallel.choice("schedule", ("1f1b", "zero-bubble"), "1f1b") != "1f1b",
        compression=section.ratio("compression", 1, 10**6, "1"),
        moe=read_moe(section, common["model"]),
        software=software,
        **common,
    )


def named_recompute(name: str, software: Software) -> Recompute:
    return Recompute(name, software.selective if name == "selective" else ())


def _read_decode(
    section: Section, parallel: Section, gpus: int, common: dict[str, Any]
) -> DecodeSpec:
    decode = section.section("decode", ("batch", "context", "fused", "cache"))
    tp, dp = _replicas(parallel, gpus, gpus)
    batch = decode.integer("batch", 1, MAX_BATCH, default=1)
    return DecodeSpec(
        split=Split(tp, 1, dp, ep=1, interleave=1, micro=batch, cp=1, etp=tp, shard_group=dp),
        context=decode.integer("context", 1, MAX_SEQUENCE, default=common["model"].sequence),
        is_fused=decode.boolean("fused", default=False),
        cache_bytes=_cache_bytes(decode, common["precision"]),
        moe=Moe(),
        software=read_decode_software(section),
        **common,
    )


def _read_generate(
    section: Section, parallel: Section, machine: MachineSpec, common: dict[str, Any]
) -> GenerateSpec:
    gpus = machine.gpus
    generate = section.section("generate", _GENERATE_KEYS)
    prefill_gpus = generate.integer("prefill_gpus", 0, MAX_GPUS, default=0)
    pp, decoding = parallel.integer("pp", 1, MAX_GPUS, default=1), max(1, gpus - prefill_gpus)
    tp, dp = _replicas(parallel, decoding // pp, gcd(decoding, prefill_gpus) // pp)
    ep, etp = _expert_degrees(parallel, tp, tp * dp)
    batch = generate.integer("batch", 1, MAX_BATCH, default=1)
    common["places"]["prefill_gpus"] = generate.place("prefill_gpus")
    return GenerateSpec(
        split=Split(
            *(tp, pp, dp, ep),
            interleave=1,
            micro=-(-batch // dp),
            cp=1,
            etp=etp,
            shard_group=dp,
            layers=parallel.integers("layers", 0, MAX_LAYERS) if "layers" in parallel else (),
        ),
        batch=batch,
        input=generate.integer("input", 1, MAX_SEQUENCE),
        output=generate.integer("output", 1, MAX_SEQUENCE),
        chunk=generate.integer("chunk", 1, MAX_SEQUENCE, default=8192),
        prefill_gpus=prefill_gpus,
        is_real=isinstance(machine.shape, ClusterShape),
        cache_bytes=_cache_bytes(generate, common["precision"]),
        moe=read_moe(section, common["model"]),
        software=read_inference_software(section),
        **common,
    )


def _replicas(parallel: Section, stage_gpus: int, widest: int) -> tuple[int, int]:
    """tp and dp. By default tp takes the GPUs that dp leaves."""
    replicas = parallel.integer("dp", 1, MAX_GPUS, default=1)
    tp = parallel.integer("tp", 1, MAX_GPUS, default=max(1, gcd(stage_gpus // replicas, widest)))
    return tp, parallel.integer("dp", 1, MAX_GPUS, default=max(1, stage_gpus // tp))


def _expert_degrees(
    parallel: Section, tp: int, stage_gpus: int, *, folds: bool = False
) -> tuple[int, int]:
    """Recipes of today's frameworks fold: they leave experts whole once ep can stand in for tp."""
    ep = parallel.integer("ep", 1, MAX_GPUS, default=1)
    etp = 1 if folds and ep >= tp else usual_etp(tp, ep, stage_gpus)
    if ep == 1 and "etp" not in parallel:  # a stored scenario must not ask for it then
        return ep, etp
    return ep, parallel.integer("etp", 1, MAX_GPUS, default=etp)


def _cache_bytes(section: Section, precision: str) -> int:
    return section.quantity("cache", SIZE, 1, 4, "2 B" if precision == "bf16" else "1 B")

"""What a results file holds. docs/reference/results.md describes the same for users."""

from typing import NamedTuple

FORMAT = "eidola results"
FORMAT_VERSION = 1
SWEEP_FORMAT = "eidola sweep"
SWEEP_FORMAT_VERSION = 1
POINT_STATUS_FORMAT_VERSION = 1  # of the JSON files in OUT.h5.points
CHECKPOINT_FORMAT = "eidola checkpoint"

# Columns of /steps that `eidola run --json` also has.
STEP_KEYS = ("tokens_per_s", "mfu", "memory_bytes", "parameters", "active_parameters")
GENERATION_KEYS = ("ttft_ps", "tpot_ps")

# Root attributes, and the keys of `eidola run --json`.
SUMMARY_KEYS = (
    *("time_ps", "digest", "gpus", "ranks", "events", "packet_hops", "payload_bytes"),
    *("flag_reads", "data_reads", "null_messages", "wall_s", "peak_rss_bytes"),
)
# Likewise, and sums of /congestion. A run on Ethernet whose jobs are all flows lacks them.
CONGESTION_KEYS = ("marks", "pauses", "trims", "retransmits")

ACTIVITIES = ("launch", "compute", "memory", "transfer", "drain", "wait", "queue")
MEMORIES = ("L2", "HBM")
TASK_CAUSES = (
    "compute",
    "tensor",
    "expert",
    "data",
    "pipeline",
    "other",
    "peers",
    "host",
    "bubble",
)
CAUSES = (
    *("compute", "memory", "serialization", "propagation", "queueing", "launch"),
    *("unrecorded", "outage", "loss"),
)


def _numbered(names: tuple[str, ...]) -> str:
    return ", ".join(f"{number} {name}" for number, name in enumerate(names))


class Column(NamedTuple):
    units: str
    description: str
    dtype: str = "int64"


# A table is a group of datasets of one length. Its rows rise by its first column.
TABLES = {
    "gpus": {
        "gpu": Column("index", "the GPU", "int32"),
        "finish_ps": Column("ps", "when its programs had ended and its writes had landed"),
        "job": Column("index", "its job, or -1 if it had none", "int32"),
        "wait_ps": Column("ps", "time in which at least one of its programs waited for a flag"),
        "writes": Column("count", "writes of data that it issued"),
        "flag_writes": Column("count", "flags and counters that it wrote, alone or with data"),
        "sent_bytes": Column("B", "payload that it sent"),
        "received_bytes": Column("B", "payload that it received"),
    },
    "links": {
        "src": Column("index", "the sending component, in /components", "int32"),
        "dst": Column("index", "the receiving component, in /components", "int32"),
        "payload_bytes": Column("B", "payload carried, without headers"),
        "packets": Column("count", "data packets carried"),
        "busy_ps": Column("ps", "time spent sending"),
        "mean_queue_ps": Column("ps", "mean wait of a data packet behind other traffic"),
        "max_queue_ps": Column("ps", "longest wait behind other traffic"),
        "utilization": Column("fraction", "share of the run spent sending", "float64"),
        "mean_queue_bytes": Column("B", "mean payload waiting, over the whole run", "float64"),
        "max_queue_bytes": Column("B", "most payload waiting"),
        "stall_ps": Column("ps", "time idle with bytes to send, paused or without credits"),
    },
    "traffic": {
        "src": Column("index", "the sending GPU", "int32"),
        "dst": Column("index", "the receiving GPU", "int32"),
        "payload_bytes": Column("B", "payload; pairs with none are left out"),
    },
    "workgroups": {  # only if a GPU was detailed
        "gpu": Column("index", "its GPU", "int32"),
        "kernel": Column("index", "its kernel, among those of the GPU", "int32"),
        "workgroup": Column("index", "its index in the kernel", "int32"),
        "compute_unit": Column("index", "where it ran", "int32"),
        "start_ps": Column("ps", "when it was dispatched"),
        "end_ps": Column("ps", "when it ended"),
        "compute_ps": Column("ps", "time computing, or queueing for its compute unit"),
        "memory_ps": Column("ps", "time in reads, writes and fences that no computing hid"),
        "wait_ps": Column("ps", "time waiting for flags"),
        "flag_reads": Column("count", "its reads of flags"),
        "wait_energy_pj": Column("pJ", "an estimate of the energy of its polls and its waiting"),
        "data_reads": Column("count", "cache lines of data that it read"),
        "data_writes": Column("count", "cache lines of local data that it wrote"),
    },
    "writes": {  # only with record.profile
        "src": Column("index", "the sending GPU", "int32"),
        "time_ps": Column("ps", "when the write was issued"),
        "dst": Column("index", "the receiving GPU", "int32"),
        "bytes": Column("B", "its size"),
        "op": Column("index", "0 put, 1 put_add, 2 signal, 3 signal_add", "int32"),
        "flag": Column("index", "the flag that it changes, or -1", "int32"),
        "value": Column("count", "what the flag is set to, or what is added", "int32"),
        "address": Column("B", "where it writes, or -1"),
        "workgroup": Column("index", "the workgroup that issued it, or -1", "int32"),
    },
    "jobs": {  # only if the scenario lists jobs
        "job": Column("index", "its position in the scenario", "int32"),
        "name": Column("text", "its name", "text"),
        "gpus": Column("count", "its GPUs"),
        "start_ps": Column("ps", "when it started"),
        "duration_ps": Column("ps", "from then until its GPUs had finished"),
        "alone_ps": Column("ps", "the same, with no other job on the machine"),
        "slowdown": Column("ratio", "duration_ps over alone_ps", "float64"),
    },
    "job_links": {  # only if it lists several: a row for each job on each link that they share
        "src": Column("index", "the sending component, in /components", "int32"),
        "dst": Column("index", "the receiving component, in /components", "int32"),
        "job": Column("index", "a job that uses the link when it runs alone", "int32"),
        "payload_bytes": Column("B", "the payload that the link then carries"),
    },
    "collectives": {  # if there are any: a row for each group's call, or each series of them
        "job": Column("index", "its job", "int32"),
        "call": Column("index", "its position among the workload's calls", "int32"),
        "op": Column("text", "the operation", "text"),
        "bytes": Column("B", "its size, as nccl-tests counts it"),
        "first_gpu": Column("index", "the group's first GPU, as the workload counts", "int32"),
        "gpus": Column("count", "GPUs in the group"),
        "algorithm": Column("text", "the algorithm that was simulated", "text"),
        "protocol": Column("text", "its protocol", "text"),
        "channels": Column("count", "its channels, of which a small size may leave some idle"),
        "times": Column("count", "how often the group made it"),
        "reused": Column("count", "1 if it ran as a flow, and 0 if in bursts", "int32"),
        "groups": Column("count", "the groups that the row stands for"),
        "purpose": Column("text", "its kind of parallelism, if that is known", "text"),
    },
    "traffic_kinds": {  # this and the next only if a job ran at the flow level
        "traffic": Column("index", "a kind of traffic", "int32"),
        "job": Column("index", "its job", "int32"),
        "name": Column("text", "its operation, and what that is for", "text"),
    },
    "collisions": {
        "src": Column("index", "the sending component, in /components", "int32"),
        "dst": Column("index", "the receiving component, in /components", "int32"),
        "traffic": Column("index", "the kind that the link held up, in /traffic_kinds", "int32"),
        "other_traffic": Column("index", "the kind that took most of the link then", "int32"),
        "lost_ps": Column("ps", "the time that its flows lost there, summed over them"),
    },
    "congestion": {  # this and the next only on Ethernet; links with none of these are left out
        "src": Column("index", "the sending component, in /components", "int32"),
        "dst": Column("index", "the receiving component, in /components", "int32"),
        "marks": Column("count", "packets that it marked with ECN"),
        "pauses": Column("count", "how often its receiver paused it"),
        "trims": Column("count", "packets that its full queue cut to their headers"),
        "drops": Column("count", "packets lost on it, or for want of headroom before it"),
        "retransmits": Column("count", "packets that a GPU sent on it again"),
    },
    "completions": {
        "gpu": Column("index", "the sending GPU", "int32"),
        "time_ps": Column("ps", "from a write's issue to its last acknowledgement, to within 1%"),
        "writes": Column("count", "its writes across Ethernet that took that long"),
    },
    "breakdown": {  # only for the GPUs of a trace or an LLM step; a row's times sum to time_ps
        "gpu": Column("index", "the GPU", "int32"),
        "compute_ps": Column("ps", "time in which it ran a kernel"),
        "tensor_ps": Column("ps", "of the rest, time in transfers for tensor parallelism"),
        "expert_ps": Column("ps", "of the rest, likewise for expert parallelism"),
        "data_ps": Column("ps", "of the rest, likewise for data parallelism"),
        "pipeline_ps": Column("ps", "of the rest, likewise for pipeline parallelism"),
        "other_ps": Column("ps", "of the rest, time in other transfers"),
        "peers_ps": Column("ps", "of the rest, time waiting for a peer to start its part"),
        "host_ps": Column("ps", "of the rest, time in which its host was at work"),
        "bubble_ps": Column("ps", "of the rest, time waiting for another stage of a pipeline"),
        "idle_ps": Column("ps", "the rest"),
    },
    "steps": {  # a row for each LLM step
        "job": Column("index", "its job", "int32"),
        "time_ps": Column("ps", "the step time"),
        "tokens": Column("count", "tokens that it processed"),
        "tokens_per_s": Column("1/s", "tokens over the step time", "float64"),
        "model_flops": Column("FLOP", "the model's arithmetic, without recomputation", "float64"),
        "mfu": Column("fraction", "model_flops over the GPUs' peak in that time", "float64"),
        "memory_bytes": Column("B", "memory that the fullest GPU needs"),
        "parameters": Column("count", "the model's weights"),
        "active_parameters": Column("count", "of those, the ones that a token meets"),
        "ttft_ps": Column("ps", "the time to a generation's first tokens; else 0"),
        "tpot_ps": Column("ps", "the mean time for each of its later tokens; else 0"),
    },
    "timeline": {  # this and all up to critical_collisions only with record.timeline
        "gpu": Column("index", "the GPU", "int32"),
        "rows": Column("count", "its spans, sends, landings and flows, or its tasks if more"),
        "recorded_ps": Column("ps", "when its rows ran out, or time_ps if they did not"),
    },
    "spans": {  # a program's follow each other without gaps
        "gpu": Column("index", "the GPU", "int32"),
        "program": Column("index", "the stream, channel or workgroup, among the GPU's", "int32"),
        "workgroup": Column("index", "its index in its kernel, or -1 on an eidolon", "int32"),
        "start_ps": Column("ps", "when the span began"),
        "end_ps": Column("ps", "when it ended"),
        "activity": Column("index", _numbered(ACTIVITIES), "int8"),
        "memory": Column("index", f"of a workgroup's access: {_numbered(MEMORIES)}; or -1", "int8"),
        "by_gpu": Column("index", "the GPU whose write ended it, or -1", "int32"),
        "by": Column(
            "index",
            "that write's serial; the GPU's own program that did; for a flow, -2 less its "
            "position among the GPU's /flows; or -1",
        ),
        "by_ps": Column(
            "ps", "when that write landed, that program acted or that flow began; or -1"
        ),
    },
    "names": {
        "name": Column("index", "its number", "int32"),
        "text": Column("text", "a kernel, a call, a pass or a program's role", "text"),
        "phase": Column("text", "of a pass of an LLM step, such as forward; or empty", "text"),
        "micro_batch": Column("index", "of such a pass, or -1", "int32"),
        "first_layer": Column("index", "of such a pass, or -1", "int32"),
    },
    "programs": {  # those that have names, in runs of one name
        "gpu": Column("index", "the GPU", "int32"),
        "first_program": Column("index", "the run's first, as in /spans", "int32"),
        "programs": Column("count", "how many the run has", "int32"),
        "role": Column("index", "what each is, in /names", "int32"),
        "work": Column("index", "the call that they carry out, in /names; or -1", "int32"),
    },
    "tasks": {  # only for a trace or an LLM step; a GPU's rise by their start
        "gpu": Column("index", "the GPU", "int32"),
        "program": Column("index", "its stream, as in /spans", "int32"),
        "start_ps": Column("ps", "when it began"),
        "ready_ps": Column("ps", "when the last of its peers had begun too"),
        "end_ps": Column("ps", "when it ended"),
        "cause": Column("index", f"once it is ready: {_numbered(TASK_CAUSES)}", "int8"),
        "name": Column("index", "what it is, in /names", "int32"),
        "within": Column("index", "its pass or its recorded name, in /names; or -1", "int32"),
        "amount": Column("count", "a message's bytes, a call's times in a row, or -1"),
    },
    "sends": {
        "src": Column("index", "the sending GPU", "int32"),
        "program": Column("index", "its program, as in /spans", "int32"),
        "put_ps": Column("ps", "when the program made the write"),
        "sent_ps": Column("ps", "when it joined a port: later, if a proxy issued it"),
        "dst": Column("index", "the receiving GPU", "int32"),
        "bytes": Column("B", "its size, or -1 for a flag alone"),
        "serial": Column("index", "tells apart the writes from src to dst", "uint32"),
    },
    "landings": {
        "dst": Column("index", "the receiving GPU", "int32"),
        "src": Column("index", "the sending GPU", "int32"),
        "serial": Column("index", "the write's, as in /sends", "uint32"),
        "time_ps": Column("ps", "when its last byte landed"),
    },
    "flows": {
        "gpu": Column("index", "a GPU on which a call or a send at the flow level ended", "int32"),
        "start_ps": Column("ps", "when its last member came, or its sender began"),
        "end_ps": Column("ps", "when it ended there"),
        "by_gpu": Column("index", "that member or sender", "int32"),
        "traffic": Column("index", "its kind, in /traffic_kinds", "int32"),
        "lost_ps": Column("ps", "what other traffic and faults added to its time"),
    },
    "link_load": {  # the run in up to 64 equal intervals; idle ones are left out
        "src": Column("index", "the sending component, in /components", "int32"),
        "dst": Column("index", "the receiving component, in /components", "int32"),
        "start_ps": Column("ps", "when the interval began"),
        "end_ps": Column("ps", "when it ended"),
        "busy_ps": Column("ps", "time in it spent sending"),
    },
    "link_queues": {  # only on Ethernet; intervals without a queue are left out
        "src": Column("index", "the sending component, in /components", "int32"),
        "dst": Column("index", "the receiving component, in /components", "int32"),
        "start_ps": Column("ps", "when the interval began"),
        "end_ps": Column("ps", "when it ended"),
        "max_queue_bytes": Column("B", "the longest queue in it, with headers"),
    },
    "critical_path": {  # in order of time; the durations sum to time_ps
        "step": Column("index", "its position on the path", "int32"),
        "start_ps": Column("ps", "when it began"),
        "duration_ps": Column("ps", "its length"),
        "cause": Column("index", _numbered(CAUSES), "int8"),
        "gpu": Column("index", "the GPU that worked or sent", "int32"),
        "program": Column("index", "its program, as in /spans, or -1", "int32"),
        "memory": Column("index", f"of a workgroup's access: {_numbered(MEMORIES)}; or -1", "int8"),
        "peer": Column("index", "the GPU that it sent to, or -1", "int32"),
        "link_src": Column(
            "index", "the link that it is put down to, in /components, or -1", "int32"
        ),
        "link_dst": Column("index", "that link's other end, or -1", "int32"),
    },
    "critical_collisions": {  # only with a timeline at the flow level
        "step": Column("index", "a step of /critical_path in which a flow was held up", "int32"),
        "traffic": Column("index", "its kind, in /traffic_kinds", "int32"),
        "other_traffic": Column("index", "the kind that took most of the link then", "int32"),
    },
    "ranks": {
        "rank": Column("index", "the MPI rank", "int32"),
        "gpus": Column("count", "GPUs that it simulated"),
        "switches": Column("count", "switches and NICs that it simulated, whole or in part"),
        "events": Column("count", "arrivals and wake-ups that it handled"),
        "rounds": Column("count", "rounds, and batches that it sent between them"),
        "chain_events": Column("count", "events on the longest chain of rounds that ends here"),
        "messages": Column("count", "batches, or bundles of them, that it sent"),
        "null_messages": Column("count", "its batches that held only a promise"),
        "sent_bytes": Column("B", "size of the messages"),
        "blocked_s": Column("s", "wall time spent waiting for other ranks", "float64"),
        "peak_rss_bytes": Column("B", "its peak resident memory"),
    },
}

"""Algorithms from MSCCL files."""

import re

import pytest
from harness import shared
from symbolic import collective
from toy_machine import BYTE_PS, FLAG_PS, LAUNCH_PS, STEP_PS, TOY

import eidola_par

CHUNK = 4800
CHUNK_PS = STEP_PS + CHUNK * BYTE_PS


def step(kind, cnt=1, after=(-1, -1), dstoff=0):
    return (
        f'type="{kind}" srcbuf="s" srcoff="0" dstbuf="o" dstoff="{dstoff}" cnt="{cnt}" '
        f'depid="{after[0]}" deps="{after[1]}" hasdep="1"'
    )


def block(*steps, send=-1, recv=-1, chan=0):
    return f'send="{send}" recv="{recv}" chan="{chan}"', steps


def xml(*gpus, proto="Simple", coll="allreduce"):
    """An element to a line. The buffer has 4 chunks."""
    lines = [f'<algo proto="{proto}" nchunksperloop="4" ngpus="{len(gpus)}" coll="{coll}">']
    for gpu, blocks in enumerate(gpus):
        lines.append(f'<gpu id="{gpu}" i_chunks="4" o_chunks="4" s_chunks="0">')
        for number, (ends, steps) in enumerate(blocks):
            lines.append(f'<tb id="{number}" {ends}>')
            lines += [f'<step s="{s}" {each}/>' for s, each in enumerate(steps)]
            lines.append("</tb>")
        lines.append("</gpu>")
    return "\n".join([*lines, "</algo>"])


SENDER, RECEIVER = block(step("s"), send=1), block(step("r"), recv=0)
PAIR = xml([SENDER], [RECEIVER])  # its steps are at lines 4 and 9


@pytest.fixture
def run(tmp_path):
    def run(text, gpus=2, size=4 * CHUNK, op="all_reduce", encoding="utf-8", **keys):
        (path := tmp_path / "own.xml").write_text(text, encoding)
        keys |= {"op": op, "size": f"{size} B", "algorithm": str(path)}
        return eidola_par.run(collective(TOY | {"gpus": gpus}, **keys))

    return run


@pytest.mark.parametrize(("middle", "last"), [("rcs", "r"), ("rrs", "rrc"), ("rrcs", "r")])
def test_each_type_of_step_receives_and_sends_as_its_name_says(run, middle, last):
    text = xml(
        [block(step("s", 3), send=1)],
        [block(step(middle, 3), recv=0, send=2)],
        [block(step(last, 3), recv=1)],
    )
    results = run(text, gpus=3)
    assert results.traffic_matrix().tolist() == [[0, 3 * CHUNK, 0], [0, 0, 3 * CHUNK], [0, 0, 0]]
    assert results.time_ps == LAUNCH_PS + 3 * (STEP_PS + 3 * CHUNK * BYTE_PS) + 2 * FLAG_PS


@pytest.mark.parametrize(
    ("steps", "time_ps"),
    [
        ([step("nop", 0)], 0),
        ([step("cpy"), step("cpy")], 2 * CHUNK_PS),
        ([step("re"), step("re", dstoff=1)], 2 * CHUNK_PS),
        ([step("re")] * 3, STEP_PS + 3 * CHUNK * BYTE_PS),
        ([step("re"), step("re", after=(0, 0))], 2 * CHUNK_PS),
    ],
)
def test_local_steps_take_time_and_reductions_into_one_place_are_fused(run, steps, time_ps):
    results = run(xml([block(*steps)], []))
    assert (results.time_ps, results.payload_bytes) == (LAUNCH_PS + time_ps, 0)


def test_a_step_waits_for_a_later_block_and_for_more_through_nops(run):
    sender = block(step("nop", 0, after=(1, 1)), step("s", after=(2, 0)), send=1)
    text = xml([sender, block(step("cpy"), step("cpy")), block(step("cpy"))], [RECEIVER])
    assert run(text).time_ps == LAUNCH_PS + 4 * CHUNK_PS + FLAG_PS


def test_sends_are_matched_by_channel(run):
    text = xml(
        [block(step("s", 1 + chan), send=1, chan=chan) for chan in (0, 1)],
        [block(step("r", 1 + chan), recv=0, chan=chan) for chan in (1, 0)],
    )
    results = run(text)
    assert (results.payload_bytes, results.table("collectives")["channels"][0]) == (3 * CHUNK, 2)


@pytest.mark.parametrize(("proto", "wire"), [("Simple", 4800), ("LL", 9600), ("LL128", 5120)])
def test_the_files_protocol_holds_unless_the_call_names_one(run, proto, wire):
    text = xml([SENDER], [RECEIVER], proto=proto)
    assert run(text).payload_bytes == wire
    assert run(text, protocol="Simple").payload_bytes == CHUNK


@pytest.mark.parametrize(("size", "chunk"), [(0, 0), (1, 1), (4001, 1001)])
def test_a_chunk_is_rounded_up(run, size, chunk):
    assert run(PAIR, size=size).payload_bytes == chunk


@pytest.mark.parametrize("coll", ["reducescatter", "reduce_scatter", "custom"])
def test_a_collective_is_known_by_each_of_its_names(run, coll):
    assert run(PAIR.replace("allreduce", coll), op="reduce_scatter").payload_bytes == CHUNK


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_is_read(run, encoding):
    text = f'<?xml version="1.0"?>\n<!-- a -- b -->\n{PAIR}'.replace("\n", "\r\n")
    assert run(text, encoding=encoding).payload_bytes == CHUNK


def edited(old, new):
    assert old in PAIR
    return PAIR.replace(old, new, 1)


WAITING = [block(step("cpy", after=(1 - own, 0))) for own in (0, 1)]
RELAYS = [[block(step("rcs"), send=peer, recv=peer)] for peer in (1, 0)]
REFUSALS = [
    ("", "line 1: there is no <algo>"),
    ('<!DOCTYPE a [<!ENTITY b "c">]>\n' + PAIR, "line 1: XML entities and DTDs are refused"),
    (PAIR[: PAIR.rindex("</tb>")], "not valid XML: the file ends inside"),
    (edited("allreduce", "allgather"), "line 1: it is for 'allgather', but the call's op is all_r"),
    (xml([], [], []), "line 1: it is for 3 GPUs, but the call's group has 2"),
    (xml([]).replace('ngpus="1"', 'ngpus="2"'), 'line 1: there is no <gpu id="1">'),
    (edited("Simple", "LL64"), "line 1: unknown proto 'LL64'"),
    (edited('nchunksperloop="4"', ""), "line 1: <algo> has no nchunksperloop"),
    (edited('loop="4"', 'loop="0"'), "line 1: nchunksperloop is '0', but must be a whole number"),
    (edited('gpu id="1"', 'gpu id="0"'), 'line 7: a second <gpu id="0">; the first is at line 2'),
    (
        edited('send="1"', 'send="2"'),
        "line 3: send is '2', but must be a whole number from -1",
    ),
    (edited('send="1"', 'send="0"'), "line 3: GPU 0 cannot be its own peer"),
    (edited('chan="0"', 'chan="128"'), "line 3: chan is '128'"),
    (edited('send="1"', 'send="-1"'), "line 4: a step of type 's' needs a peer"),
    (edited("<step", "<Step"), "line 4: 'Step' does not belong in <tb>"),
    (edited(' s="0"', ' s="1"'), "line 4: step 1 stands where step 0 should"),
    (edited('type="s"', 'type="put"'), "line 4: unknown type 'put'"),
    (edited('cnt="1"', 'cnt="1.5"'), "line 4: cnt is '1.5'"),
    (edited('cnt="1"', 'cnt="5"'), "line 4: cnt is '5', but must be a whole number from 0 to 4"),
    (
        edited('cnt="1"', 'cnt="2"'),
        "line 4: this send has cnt 2, but its receive at line 9",
    ),
    (xml([SENDER], []), "line 4: no receive matches this send on channel 0 from GPU 0 to GPU 1"),
    (xml([], [RECEIVER]), "line 6: no send matches this receive on channel 0 from GPU 0 to GPU 1"),
    (xml([SENDER] * 2, [RECEIVER]), "line 6: the thread block at line 3 already uses channel 0"),
    (xml(WAITING[:1], []), "line 4: it waits for step 0 of thread block 1, which GPU 0 lacks"),
    (xml([block(step("cpy", after=(0, 1)))], []), "line 4: it waits for step 1 of thread block 0"),
    (xml([block(step("cpy", after=(0, 0)))], []), "each for the next, at lines 4, 4"),
    (xml(WAITING, []), "line 4: steps wait in a cycle, each for the next, at lines 4, 7, 4"),
    (xml(*RELAYS), "line 4: steps wait in a cycle, each for the next, at lines 4, 9, 4"),
    (xml([], []), "it has no steps"),
]


@pytest.mark.parametrize(("text", "cause"), REFUSALS, ids=[cause for _, cause in REFUSALS])
def test_a_bad_file_is_refused_with_its_line_and_cause(run, text, cause):
    with pytest.raises(eidola_par.InputError, match=rf"own\.xml.*{re.escape(cause)}"):
        run(text)


@pytest.mark.parametrize(
    ("name", "op", "gpus", "buffers"),
    [
        ("ring_allreduce_8", "all_reduce", 8, 2 * 7 * 128 / 120),
        ("ar_tree_12_LL", "all_reduce", 4, 2 * 3 * 2),
        ("ag_hier_4_Simple", "all_gather", 4, 3),
        ("a2a2ll", "all_to_all", 8, 7 * 2),
    ],
)
def test_published_files_send_what_their_collectives_need(run, name, op, gpus, buffers):
    text, size = shared(f"data/traces/msccl/{name}.xml").read_text(), 48 * CHUNK
    assert run(text, gpus, size, op).payload_bytes == round(buffers * size)

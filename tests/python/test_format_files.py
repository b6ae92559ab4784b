""".ulna files hold whatever Ulna imports, and are refused clearly once damaged."""

import io
import os
import resource
import signal
import stat

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal

import ulna
from cli_driver import DEMO_MODEL
from cli_driver import ulna as program
from native_files import FIXTURES, converted, nodes_of, pack, seal, unpack
from onnx_node_cases import all_cases as onnx_cases
from onnx_node_cases import as_array, as_ulna_takes, refusal
from onnx_writer import noise, write
from small_models import arithmetic, endless_loop, matrix_product, running_total
from tflite_cases import all_cases as tflite_cases
from tflite_cases import drafts

pytestmark = pytest.mark.filterwarnings("ignore::ulna.FallbackWarning")


def described(session):
    return [
        (each.name, each.shape, each.dtype, each.quantization and each.quantization.scales.tolist())
        for name in session.get_signatures()
        for each in session.get_inputs(name) + session.get_outputs(name)
    ]


def assert_survives(model, feeds, what=""):
    content = converted(model)
    assert converted(content) == content, what
    original, copy = (ulna.InferenceSession(each, threads=1) for each in (model, content))
    assert copy.get_signatures() == original.get_signatures(), what
    assert described(copy) == described(original), what
    assert copy.report(rewritten=False).dot.count("\n") == original.report(
        rewritten=False
    ).dot.count("\n")
    for feed in feeds:
        for ours, theirs in zip(copy.run(None, feed), original.run(None, feed), strict=True):
            assert ours.tobytes() == theirs.tobytes(), what


@pytest.mark.slow
def test_every_onnx_node_case_gives_the_same_bits():
    cases = {name: case for name, case in onnx_cases().items() if not refusal(name)}
    assert len(cases) > 1000
    for name, case in cases.items():
        feeds = [[as_ulna_takes(as_array(x)) for x in inputs] for inputs, _ in case.data_sets]
        assert_survives(case.model.SerializeToString(), feeds, name)


@pytest.mark.slow
def test_every_tflite_operator_gives_the_same_bits():
    for operator, kinds in tflite_cases().items():
        for draft in (draft for kind in kinds for draft in drafts(operator, kind, range(2))):
            assert_survives(draft.model.pack(), [draft.model.feed] * 2, operator)


@pytest.mark.slow
def test_every_real_model_gives_the_same_bits(shared):
    paths = list((shared / "models").iterdir())
    assert len(paths) > 40
    for path in paths:
        inputs = ulna.InferenceSession(path, threads=1).get_inputs()
        is_fixed = all(None not in each.shape[1:] for each in inputs)
        shapes = [[size or 1 for size in each.shape] for each in inputs]
        feed = [
            noise(*shape, dtype=each.dtype)
            if each.dtype.itemsize < 4 or each.dtype.kind == "f"
            else np.ones(shape, each.dtype)
            for shape, each in zip(shapes, inputs, strict=True)
        ]
        assert_survives(path, [feed] * 2 if is_fixed else [], path.name)


def test_weights_kept_beside_an_onnx_file_move_inside(tmp_path):
    model = onnx.load_from_string(matrix_product(32))
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="weights")
    ulna.convert(tmp_path / "m.onnx", tmp_path / "m.ulna")
    (tmp_path / "weights").unlink()
    assert (tmp_path / "m.ulna").read_bytes() == converted(matrix_product(32))


def test_equal_constants_are_stored_once():
    text = "g (float[500] x) => (float[500] y) { s = Add (x, a)  y = Mul (s, b) }"
    _, blobs = unpack(converted(write(text, a=noise(500), b=noise(500)).SerializeToString()))
    assert blobs == [noise(500).tobytes()]


def test_checksums_are_xxh64_at_every_length():
    for length in range(70):
        text = f"g (uint8[{length}] x) => (uint8[{length}] y) {{ y = Add (x, k) }}"
        weights = noise(length, dtype=np.uint8)
        _, blobs = unpack(converted(write(text, k=weights).SerializeToString()))
        assert blobs == [weights.tobytes()]


# ---- Damage ----

SMALL = converted(matrix_product(3))


def refusal_of(content):
    with pytest.raises((ulna.InvalidModelError, ulna.UnsupportedError)) as caught:
        ulna.InferenceSession(content, threads=1)
    return str(caught.value)


def test_a_change_to_any_byte_is_found():
    for place in range(len(SMALL)):
        damaged = bytearray(SMALL)
        damaged[place] ^= 0x10
        message = refusal_of(damaged)
        assert place < 32 or "do not match their checksum" in message


def test_the_cause_of_damage_is_named():
    assert all("cut short" in refusal_of(SMALL[:size]) for size in range(5, len(SMALL)))
    assert "2 bytes follow its end" in refusal_of(SMALL + b"\r\n")
    assert "copied as text" in refusal_of(SMALL.replace(b"\r\n", b"\n"))


def first_node(model):
    return model.signature[0].graph.node[0]


def first_constant(model):
    return model.signature[0].graph.constant[0]


def assign(message, **fields):
    for name, value in fields.items():
        message.ClearField(name)
        message.MergeFrom(type(message)(**{name: value}))


WRONGS = {
    "no signature": lambda m: assign(m, signature=[]),
    "a value from later": lambda m: assign(first_node(m), input=[1, 3]),
    "no such body": lambda m: assign(first_node(m), body=[1]),
    "no such blob": lambda m: assign(first_constant(m), blob=2),
    "no data": lambda m: assign(first_constant(m), blob=0),
    "too little data": lambda m: assign(first_constant(m).shape, dimension=[3, 4]),
    "rank 9": lambda m: assign(first_constant(m).shape, dimension=[3, 3] + [1] * 7),
    "no truths": lambda m: assign(first_constant(m), type="bool", shape={"dimension": [36]}),
    "uneven zero points": lambda m: assign(first_constant(m), zero_point=[1]),
    "a missing key": lambda m: assign(m.signature[0], input_key=[]),
    "a missing output": lambda m: assign(m.signature[0].graph, output=[]),
}


@pytest.mark.parametrize("wrong", WRONGS)
def test_a_description_that_breaks_the_rules_is_refused_though_its_checksum_holds(wrong):
    model, blobs = unpack(SMALL)
    WRONGS[wrong](model)
    assert "breaks the format's rules" in refusal_of(pack(model, blobs))


def test_an_unknown_field_is_not_passed_over():
    assert "breaks the format's rules" in refusal_of(pack(*unpack(SMALL), extra=b"\x20\x01"))


def test_nodes_are_checked_like_any_others():
    model, blobs = unpack(SMALL)
    assign(first_constant(model).shape, dimension=[1, 9])
    assert "node 'y' (MatMul of float32[3,3], float32[1,9])" in refusal_of(pack(model, blobs))


def test_a_body_cannot_hold_itself():
    model, blobs = unpack(converted(endless_loop()))
    model.signature[0].body[0].node[0].body.append(1)
    assert "breaks the format's rules" in refusal_of(pack(model, blobs))


def test_any_description_gives_a_model_or_an_error():
    model, blobs = unpack((FIXTURES / "version-1-primitives.ulna").read_bytes())
    description, random = model.SerializeToString(), np.random.default_rng(0)
    outcomes = set()
    for _ in range(500):
        changed = bytearray(description)
        changed[random.integers(len(changed))] = random.integers(256)
        for read in (ulna.survey, converted):
            try:
                outcomes.add(type(read(seal(bytes(changed), blobs))))
            except ulna.Error as error:
                outcomes.add(type(error))
    assert outcomes == {ulna.Survey, bytes, ulna.InvalidModelError, ulna.UnsupportedError}


# ---- Files from later releases ----


def test_a_later_version_is_refused_by_number():
    assert "version 2 of the .ulna format" in refusal_of(pack(*unpack(SMALL), version=2))


def test_later_names_are_refused_and_all_listed():
    text = "g (float[2] x) => (float[2] y) { a = Cos (x)  b = Sin (a)  c = Tan (b)  y = Exp (c) }"
    model, blobs = unpack(converted(write(text).SerializeToString()))
    nodes = nodes_of(model)
    nodes[0].primitive = "WAVELET"
    nodes[1].attribute[0].choice = "gamma"
    nodes[2].attribute.add(name="delta", real=[1])
    nodes[3].output[0].type = "float8"
    content = pack(model, blobs)
    assert "lacks the primitive WAVELET" in refusal_of(content)
    assert ulna.survey(content).missing == [
        "operator WAVELET",
        "the primitive UNARY with function=gamma",
        "the primitive UNARY with delta",
        "type float8",
    ]


def test_a_choice_that_is_left_out_is_the_first_that_was_ever_listed():
    model, blobs = unpack(converted(arithmetic((1,))))
    for node in nodes_of(model):
        del node.attribute[:]
    assert ulna.InferenceSession(pack(model, blobs)).run(None, [[5], [2]]) == [9, 7]


# ---- Writing ----


def test_the_program_converts_and_runs(tmp_path):
    assert "Wrote" in program("convert", DEMO_MODEL, tmp_path / "shapes.ulna")
    before, after = (program("run", each) for each in (DEMO_MODEL, tmp_path / "shapes.ulna"))
    assert after.splitlines()[-1] == before.splitlines()[-1]
    assert "no output file was named" in program("convert", DEMO_MODEL, status=2)


def test_a_file_of_another_kind_is_never_replaced(tmp_path):
    path = tmp_path / "model.onnx"
    path.write_bytes(arithmetic())
    assert "exists and is not a .ulna file" in program("convert", path, path, status=1)
    assert path.read_bytes() == arithmetic()
    os.mkfifo(tmp_path / "pipe")
    assert "not a regular file" in program("convert", path, tmp_path / "pipe", status=1)
    assert "a directory" in program("convert", path, tmp_path, status=1)
    assert "No such file" in program("convert", path, tmp_path / "absent" / "m.ulna", status=1)


def test_a_full_disk_leaves_the_earlier_file_and_nothing_else(tmp_path):
    def limit_file_sizes():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)

    path = tmp_path / "model.ulna"
    path.write_bytes(SMALL)
    assert "too large" in program(
        "convert", DEMO_MODEL, path, status=1, preexec_fn=limit_file_sizes
    )
    assert path.read_bytes() == SMALL
    assert list(tmp_path.iterdir()) == [path]


def test_replacing_keeps_links_permissions_and_open_sessions(tmp_path):
    path, link = tmp_path / "model.ulna", tmp_path / "latest.ulna"
    ulna.convert(matrix_product(64), path)
    path.chmod(0o640)
    link.symlink_to(path)
    session = ulna.InferenceSession(link, backends="reference")
    expected = session.run(None, [noise(64, 64)])
    ulna.convert(running_total(), link)
    assert link.is_symlink()
    assert path.read_bytes() == converted(running_total())
    assert stat.S_IMODE(path.stat().st_mode) == 0o640
    assert_array_equal(session.run(None, [noise(64, 64)]), expected)


def test_a_streams_own_failure_is_raised():
    closed = io.BytesIO()
    closed.close()
    with pytest.raises(ValueError, match="closed file"):
        ulna.convert(arithmetic(), closed)

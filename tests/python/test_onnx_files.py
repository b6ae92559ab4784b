"""The file itself: how tensors are stored, external data, refusals and damage."""

import contextlib

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import ulna
from agreement import assert_identical
from onnx_writer import load, noise, run, write

pytestmark = pytest.mark.filterwarnings("ignore::ulna.FallbackWarning")

REFUSALS = (ulna.InvalidModelError, ulna.UnsupportedError, ulna.InvalidArgumentError)
WEIGHTS = noise(4)


def giving_w():
    return write("g () => (y) { y = Identity(w) }")


@pytest.mark.parametrize("is_raw", [False, True])
@pytest.mark.parametrize(
    "dtype", ["f2", "f4", "f8", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"]
)
def test_elements_are_read_from_raw_bytes_or_from_lists(dtype, is_raw):
    array, model = noise(2, 3, dtype=dtype), giving_w()
    code = helper.np_dtype_to_tensor_dtype(array.dtype)
    data = array.tobytes() if is_raw else array.ravel()
    model.graph.initializer.append(helper.make_tensor("w", code, array.shape, data, is_raw))
    assert_identical(run(model, "cpu")[0], array)


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_a_sparse_initializer_is_filled_out(indices):
    model = giving_w()
    parts = (
        numpy_helper.from_array(np.float32([7, 8]), "w"),
        numpy_helper.from_array(np.int64(indices)),
    )
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [2, 3]))
    assert_identical(run(model, "cpu")[0], np.float32([[0, 7, 0], [0, 0, 8]]))


def test_inputs_keep_their_names_and_symbolic_dimensions_and_exclude_weights():
    session = load(write("g (float[N, 4] x, float[4] w) => (y) { y = Add(x, w) }", w=WEIGHTS))
    assert [(each.name, each.shape) for each in session.get_inputs()] == [("x", [None, 4])]


def test_all_unsupported_operators_are_listed_once():
    model = write(
        """g (bool x) => (y) {
          a = Mystery(x)  b = Mystery(a)  c = ai.onnx.ml.Scaler(b)
          y = If(x) <then_branch = t () => (d) { d = local.Riddle(c) },
                     else_branch = e () => (f) { f = StringConcat(c, c) }> }"""
    )
    with pytest.raises(ulna.UnsupportedError) as caught:
        load(model)
    assert str(caught.value).endswith(
        "4 unsupported ONNX operators: Mystery, ai.onnx.ml.Scaler (classical ML is out of scope), "
        "local.Riddle, StringConcat (strings are out of scope)"
    )


@pytest.mark.parametrize("opset", [6, 1000])
def test_an_opset_out_of_range_is_refused(opset):
    with pytest.raises(ulna.UnsupportedError, match=f"opset {opset}; .* from 7 to"):
        load(write("g (float x) => (y) { y = Relu(x) }", opset))


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("y = Relu(z)", "no input or earlier node gives 'z'"),
        ("y = Add(x)", r"node 'y' \(Add\): input 1 is missing"),
        ("y = MatMul(x, x)", r"node 'y' \(MatMul of float32\[2,3\], float32\[2,3\]\)"),
        ("y = Softmax <axis = 1.0> (x)", "attribute 'axis' must be an integer"),
        ('y = Gelu <approximate = "fast"> (x)', "attribute 'approximate' cannot be 'fast'"),
        ("y, z = Relu(x)", "no output 1"),
    ],
)
def test_an_invalid_node_is_named(nodes, message):
    with pytest.raises(ulna.InvalidModelError, match=message):
        load(write(f"g (float[2, 3] x) => (y) {{ {nodes} }}"))


def test_a_tensor_that_claims_more_than_it_holds_is_refused():
    model = giving_w()
    model.graph.initializer.add(name="w", data_type=1, dims=[1 << 30], float_data=[1])
    with pytest.raises(ulna.InvalidModelError, match="holds 4 bytes"):
        load(model)


# ---- External data ----


def save_external(path, **entries):
    model = giving_w()
    tensor = model.graph.initializer.add(name="w", data_type=1, dims=[4], data_location=1)
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=str(value))
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(model.SerializeToString())
    return path


def assert_gives_the_weights(path):
    assert_identical(ulna.InferenceSession(path).run(None, [])[0], WEIGHTS)


@pytest.mark.parametrize("is_one_file", [False, True])
def test_external_data_is_read_as_onnx_writes_it(is_one_file, tmp_path, monkeypatch):
    model = write("g () => (y) { y = Sub(a, b) }", a=WEIGHTS * 2, b=WEIGHTS)
    options = {"all_tensors_to_one_file": is_one_file, "size_threshold": 0}
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, **options)
    assert_gives_the_weights(tmp_path / "model.onnx")
    monkeypatch.chdir(tmp_path)
    assert_gives_the_weights("model.onnx")


@pytest.mark.parametrize("offset", [0, 3, (1 << 32) + 64])
def test_external_data_may_lie_at_any_offset_in_a_subfolder(offset, tmp_path):
    (tmp_path / "data").mkdir()
    with (tmp_path / "data/w.bin").open("wb") as file:
        file.seek(offset)
        file.write(WEIGHTS.tobytes())
    assert_gives_the_weights(
        save_external(tmp_path / "m.onnx", location="data/w.bin", offset=offset)
    )


def test_a_model_and_its_data_may_both_be_links_into_a_cache(tmp_path):
    save_external(tmp_path / "blobs/1", location="w.bin")
    (tmp_path / "blobs/2").write_bytes(WEIGHTS.tobytes())
    (tmp_path / "snapshot").mkdir()
    (tmp_path / "snapshot/m.onnx").symlink_to("../blobs/1")
    (tmp_path / "snapshot/w.bin").symlink_to("../blobs/2")
    assert_gives_the_weights(tmp_path / "snapshot/m.onnx")


@pytest.mark.parametrize(
    "location", ["../model-2/w.bin", "./../model-2/w.bin", "{other}/w.bin", "link", "folder/w.bin"]
)
def test_external_data_outside_the_folder_is_refused(location, tmp_path):
    other = tmp_path / "model-2"
    path = save_external(tmp_path / "model/m.onnx", location=location.format(other=other))
    other.mkdir()
    (other / "w.bin").write_bytes(WEIGHTS.tobytes())
    (tmp_path / "model/link").symlink_to(other / "w.bin")
    (tmp_path / "model/folder").symlink_to(other)
    with pytest.raises(ulna.InvalidModelError, match="outside the model's folder"):
        ulna.InferenceSession(path)


@pytest.mark.parametrize(
    "entries", [{"offset": 4}, {"offset": -1}, {"offset": 1 << 70}, {"offset": "x"}, {"length": 12}]
)
def test_external_data_that_does_not_fit_its_file_is_refused(entries, tmp_path):
    (tmp_path / "w.bin").write_bytes(WEIGHTS.tobytes())
    with pytest.raises(ulna.InvalidModelError, match="do not fit"):
        ulna.InferenceSession(save_external(tmp_path / "m.onnx", location="w.bin", **entries))


def test_external_data_that_cannot_be_found_is_named(tmp_path):
    path = save_external(tmp_path / "m.onnx", location="w.bin")
    with pytest.raises(OSError, match=r"external data 'w\.bin': No such file"):
        ulna.InferenceSession(path)
    with pytest.raises(ulna.InvalidArgumentError, match="loaded by its path"):
        ulna.InferenceSession(path.read_bytes())


# ---- Damage ----


def varied_model():
    return write(
        """g (float[1, 2, 4, 4] x, bool p) => (y) {
          a = Conv <pads = [1, 1, 1, 1]> (x, w)
          b = MaxPool <kernel_shape = [2, 2]> (a)
          c = Einsum <equation = "abij->ji"> (b)
          y = If(p) <then_branch = t () => (d) { d = Softmax <axis = 0> (c) },
                     else_branch = e () => (f) { f = Constant <value_floats = [1.0]> () }> }""",
        w=noise(1, 2, 2, 2),
    ).SerializeToString()


def test_a_truncated_file_is_refused():
    data = varied_model()
    # What follows the standard's opset is the list's unused entries.
    for size in range(data.rindex(b"local") - 4):
        with pytest.raises(ulna.InvalidModelError):
            ulna.InferenceSession(data[:size], threads=1)


@pytest.mark.parametrize("mask", [0x01, 0x02, 0x08, 0x80, 0xFF])
def test_a_changed_byte_gives_a_model_or_an_error(mask):
    data, survivors = varied_model(), 0
    for place in range(len(data)):
        changed = bytearray(data)
        changed[place] ^= mask
        with contextlib.suppress(*REFUSALS):
            session = ulna.InferenceSession(bytes(changed), threads=1)
            session.run(None, [noise(1, 2, 4, 4), np.array(True)])
            survivors += 1
    assert 0 < survivors < len(data)

"""The opencl back end's devices, buffers, cache, tuner and failures, and the layers that the seeded
trials lack. It needs a device, so `make test-opencl` runs it."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from onnx import helper, numpy_helper

import agreement
import ulna

pytestmark = pytest.mark.filterwarnings("error::ulna.FallbackWarning")

RANDOM = np.random.default_rng(0)


def noise(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def model(nodes, inputs, **constants):
    """Of inputs like these arrays, but for their batches, and with the output `y`."""
    ports = [
        helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(x.dtype), [None, *x.shape[1:]]
        )
        for name, x in inputs.items()
    ]
    weights = [numpy_helper.from_array(array, name) for name, array in constants.items()]
    graph = helper.make_graph(
        nodes, "test", ports, [helper.make_empty_tensor_value_info("y")], weights
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)]).SerializeToString()


def node(kind, inputs, output="y", **attributes):
    return helper.make_node(kind, inputs.split(), [output], **attributes)


FEED = {"x": noise(5, 64)}
DENSE = model([node("MatMul", "x w", "product"), node("Relu", "product")], FEED, w=noise(64, 32))


def on_device(source, **options):
    return ulna.InferenceSession(source, backends=["opencl"], **options)


def assert_agrees(session, source, feed, relative=agreement.LAYER):
    (expected,) = ulna.InferenceSession(source, backends=["reference"]).run(None, feed)
    agreement.assert_agrees(session.run(None, feed)[0], expected, relative=relative)


def kernels(session, feed):
    found = []
    session.run(None, feed, on_layer=lambda layer: found.append(layer.kernel))
    return found


def test_a_device_is_chosen_by_place_kind_or_name():
    (default,) = [each for each in ulna.devices() if each.is_default]
    for wanted in (None, ulna.devices().index(default), default.kind, default.name.upper()):
        assert on_device(DENSE, device=wanted).device.name == default.name


def test_a_missing_device_is_an_error_or_a_reported_fallback():
    with pytest.raises(ulna.DeviceError, match="no OpenCL device 'abacus'"):
        on_device(DENSE, device="abacus")
    with pytest.warns(ulna.FallbackWarning, match="abacus"):
        session = ulna.InferenceSession(DENSE, backends=["opencl", "cpu"], device="abacus")
    assert_agrees(session, DENSE, FEED)


def test_tensor_cores_that_fail_their_check_are_not_used():
    with pytest.warns(ulna.FallbackWarning, match="tensor cores in float16 failed"):
        session = on_device(DENSE, device="cpu", device_features="local-memory,tensor-cores")
    assert_agrees(session, DENSE, FEED)


def test_an_unknown_feature_is_refused():
    with pytest.raises(ulna.InvalidArgumentError, match="'no-wings'"):
        on_device(DENSE, device_features="no-wings")


@pytest.mark.parametrize("kind", ["Neg", "Identity", "TopK"])
def test_inputs_and_outputs_stay_on_the_device(kind):
    """The first is run there, and the others by the host, which maps the buffers."""
    feed = {"x": noise(3, 4)}
    nodes = (
        [node(kind, "x")] if kind != "TopK" else [helper.make_node("TopK", ["x", "k"], ["y", "i"])]
    )
    source = model(nodes, feed, k=np.array([4]))
    session = ulna.InferenceSession(source, backends=["opencl", "cpu"])
    for _ in range(2):
        feed = {"x": noise(3, 4)}
        result = session.to_device(noise(3, 4))
        session.run(None, {"x": session.to_device(feed["x"])}, out=[result])
        agreement.assert_identical(result.numpy(), ulna.InferenceSession(source).run(None, feed)[0])


def page_aligned(*shape):
    count = np.prod(shape)
    block = noise(count + 1024)
    start = -block.ctypes.data % 4096 // 4
    return block[start : start + count].reshape(shape)


@pytest.mark.parametrize("features", ["shared-memory", "no-shared-memory"])
def test_the_hosts_memory_is_used_where_it_lies(features):
    """Only then does a later layer see what the host writes during the run."""
    feed = {"x": page_aligned(1024, 64)}
    source = model(
        [node("Softmax", "x", "a"), node("ReduceMax", "a", "b"), node("Mul", "x b")], feed
    )
    session = on_device(source, device="cpu", device_features=features)
    assert_agrees(session, source, feed)
    (y,) = session.run(None, feed, on_layer=lambda _: feed["x"].fill(0))
    assert y.any() == (features == "no-shared-memory")


def test_inputs_may_overlap():
    x = page_aligned(1040, 64)
    feed = {"a": x[:1024], "b": x[16:]}
    source = model([node("Sub", "a b")], feed)
    assert_agrees(on_device(source, device_features="shared-memory"), source, feed)


def test_new_shapes_share_programs_and_the_arena(tmp_path):
    session = on_device(DENSE, cache_folder=tmp_path)
    for rows in [*range(100, 140), 100]:
        assert_agrees(session, DENSE, {"x": noise(rows, 64)})
    assert 1 <= len(list(tmp_path.glob("*.program"))) <= 4


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:-9], lambda b: b[:40] + b"?" * 8 + b[48:]]
)
def test_a_damaged_cache_is_mended(tmp_path, damage):
    on_device(DENSE, cache_folder=tmp_path).run(None, FEED)
    damaged = {path: damage(path.read_bytes()) for path in tmp_path.iterdir()}
    assert damaged
    for path, contents in damaged.items():
        path.write_bytes(contents)
    assert_agrees(on_device(DENSE, cache_folder=tmp_path), DENSE, FEED)
    assert all(path.read_bytes() != contents for path, contents in damaged.items())


def test_a_sound_cache_is_read_and_left_alone(tmp_path):
    on_device(DENSE, cache_folder=tmp_path).run(None, FEED)
    before = {path: path.stat().st_ino for path in tmp_path.iterdir()}
    assert_agrees(on_device(DENSE, cache_folder=tmp_path), DENSE, FEED)
    assert {path: path.stat().st_ino for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("mode", [0o660, 0o606])
def test_an_entry_that_others_could_write_is_replaced(tmp_path, mode):
    on_device(DENSE, cache_folder=tmp_path).run(None, FEED)
    for path in tmp_path.iterdir():
        path.chmod(mode)
    assert_agrees(on_device(DENSE, cache_folder=tmp_path), DENSE, FEED)
    assert {path.stat().st_mode & 0o777 for path in tmp_path.iterdir()} == {0o600}


def test_an_entry_that_is_a_link_harms_no_other_file(tmp_path):
    folder, notes = tmp_path / "cache", tmp_path / "notes"
    notes.write_text("the user's own")
    on_device(DENSE, cache_folder=folder).run(None, FEED)
    for path in list(folder.iterdir()):
        path.unlink()
        path.symlink_to(notes)
    assert_agrees(on_device(DENSE, cache_folder=folder), DENSE, FEED)
    assert notes.read_text() == "the user's own"


def test_a_full_cache_loses_only_its_oldest_entries(tmp_path):
    names = ["notes", *(f"{0:016x}-{age:016x}.program" for age in range(4))]
    for used, name in enumerate(names):
        with (tmp_path / name).open("wb") as file:
            file.truncate(100 * 2**20)
        os.utime(tmp_path / name, (used, used))
    on_device(DENSE, cache_folder=tmp_path).run(None, FEED)
    assert [(tmp_path / name).exists() for name in names] == [True, False, False, True, True]


def test_a_cache_that_cannot_be_written_costs_only_time():
    assert_agrees(on_device(DENSE, cache_folder="/dev/null/cache"), DENSE, FEED)


def test_tuning_shows_progress_and_is_remembered(tmp_path):
    calls = []
    for _ in range(2):
        session = on_device(
            DENSE,
            cache_folder=tmp_path,
            tuning="rapid",
            on_progress=lambda *each: calls.append(each),
        )
        assert_agrees(session, DENSE, FEED)
    assert calls == [(0, 1), (1, 1)]


def test_sessions_on_many_threads_agree():
    session = on_device(DENSE)
    with ThreadPoolExecutor(4) as pool:
        list(
            pool.map(
                lambda feed: assert_agrees(session, DENSE, feed),
                [{"x": noise(5, 64)} for _ in range(16)],
            )
        )


def test_a_layer_has_the_devices_time():
    times = []
    on_device(DENSE).run(
        None, FEED, on_layer=lambda layer: times.append((layer.backend, layer.nanoseconds > 0))
    )
    assert times == [("opencl", True)]


def failure_on_pocl(tmp_path, source, **variables):
    """PoCL reads its settings once, so this takes a process of its own."""
    (tmp_path / "model.onnx").write_bytes(source)
    program = (
        "import numpy, ulna\n"
        "options = dict(backends=['opencl'], device='cpu', cache_folder='')\n"
        "session = ulna.InferenceSession('model.onnx', **options)\n"
        "session.run(None, {'x': numpy.ones((5, 64), 'f4')})"
    )
    done = subprocess.run(
        [sys.executable, "-c", program],
        cwd=tmp_path,
        env=os.environ | variables,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 1
    return done.stderr


def test_a_failed_build_is_an_error(tmp_path):
    message = failure_on_pocl(tmp_path, DENSE, POCL_EXTRA_BUILD_FLAGS="-Dplace=if")
    assert "DeviceError" in message
    assert "failed to build a kernel" in message


def test_a_full_device_is_an_error(tmp_path):
    nodes = [node("Expand", "x shape", "large"), node("ReduceMax", "large")]
    source = model(nodes, FEED, shape=np.array([2**21, 5, 64]))
    assert "bytes of device memory" in failure_on_pocl(tmp_path, source, POCL_MEMORY_LIMIT="1")


@pytest.mark.parametrize(
    ("kind", "bad", "words"), [("Gather", 7, "index is outside"), ("Div", 0, "divided by zero")]
)
def test_bad_data_fails_one_run(kind, bad, words):
    feed = {"a": np.arange(5), "b": np.array([1, -2, 4, 3, -1])}
    source = model([node(kind, "a b")], feed)
    session = on_device(source)
    with pytest.raises(ulna.InvalidArgumentError, match=words):
        session.run(None, feed | {"b": np.array([1, 2, bad, 3, 1])})
    assert_agrees(session, source, feed)


PLACES = RANDOM.integers(-4, 4, (3, 6, 2))


@pytest.mark.parametrize(
    ("kind", "updates", "attributes"),
    [
        ("GatherElements", None, {"axis": 1}),
        ("GatherND", None, {}),
        ("ScatterElements", (3, 6, 2), {"axis": 1}),
        ("ScatterElements", (3, 6, 2), {"axis": 1, "reduction": "add"}),
        ("ScatterND", (3, 6, 8), {}),
        ("ScatterND", (3, 6, 8), {"reduction": "max"}),
    ],
)
def test_indexing_agrees(kind, updates, attributes):
    feed = {"x": noise(4, 5, 8), "places": PLACES} | (
        {"updates": noise(*updates)} if updates else {}
    )
    source = model([node(kind, " ".join(feed), **attributes)], feed)
    assert_agrees(on_device(source), source, feed)


@pytest.mark.parametrize("features", ["local-memory", "no-local-memory"])
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_masked_attention_is_one_kernel_that_reads_through_transposes(features, precision):
    mask = np.where(RANDOM.random((2, 1, 1, 70)) < 0.5, 0, -np.inf).astype(np.float32)
    mask[0, ..., :66] = -np.inf
    mask[..., -1] = 0
    mask[1] = np.finfo(np.float32).min
    feed = {
        "q": noise(2, 21, 3, 32),
        "k": noise(2, 70, 3, 32),
        "v": noise(2, 70, 3, 32),
        "mask": mask,
    }
    nodes = [
        node("Transpose", "q", "queries", perm=[0, 2, 1, 3]),
        node("Transpose", "k", "keys", perm=[0, 2, 3, 1]),
        node("Mul", "queries scale", "scaled"),
        node("MatMul", "scaled keys", "scores"),
        node("Add", "scores mask", "masked"),
        node("Softmax", "masked", "weights"),
        node("Transpose", "v", "values", perm=[0, 2, 1, 3]),
        node("MatMul", "weights values", "heads"),
        node("Transpose", "heads", perm=[0, 2, 1, 3]),
    ]
    source = model(nodes, feed, scale=np.array(0.2, np.float32))
    session = on_device(source, device_features=features, precision=precision)
    assert_agrees(
        session, source, feed, agreement.LAYER if precision == "fp32" else agreement.FP16_MODEL
    )
    assert kernels(session, feed) == ["attention"]


@pytest.mark.parametrize("stride", [1, 2])
def test_an_expansion_and_its_depthwise_convolution_agree(stride):
    feed = {"x": noise(2, 8, 19, 11)}
    nodes = [
        node("Conv", "x w", "wide"),
        node("Relu", "wide", "active"),
        node("Conv", "active filter bias", group=40, pads=[1] * 4, strides=[stride] * 2),
    ]
    source = model(nodes, feed, w=noise(40, 8, 1, 1), filter=noise(40, 1, 3, 3), bias=noise(40))
    session = on_device(source, device_features="local-memory")
    assert_agrees(session, source, feed)
    assert "expansion" in kernels(session, feed)


def test_long_lines_are_normalised_in_parts(tmp_path):
    feed = {"x": noise(1, 2, 400, 400) + 3}
    source = model(
        [node("InstanceNormalization", "x scale bias")], feed, scale=noise(2), bias=noise(2)
    )
    assert_agrees(on_device(source, cache_folder=tmp_path), source, feed)
    assert len(list(tmp_path.glob("*.program"))) >= 3


@pytest.mark.parametrize(("first", "others"), [(1000, 0), (0, 30)])
def test_a_variance_survives_an_outlier_or_a_large_mean(first, others):
    feed = {"x": noise(512, 8192) + others}
    feed["x"][:, 0] += first
    source = model([node("LayerNormalization", "x scale")], feed, scale=np.ones(8192, "f4"))
    assert_agrees(on_device(source), source, feed)


@pytest.mark.parametrize(
    ("kind", "inputs", "words"),
    [("CumSum", "x axis", "cumulates only"), ("ScatterElements", "x places x", "scatters only")],
)
def test_work_that_one_work_item_would_do_alone_falls_back(kind, inputs, words):
    feed = {"x": np.arange(70000)}
    source = model([node(kind, inputs)], feed, axis=np.array(0), places=feed["x"][::-1])
    with pytest.warns(ulna.FallbackWarning, match=words):
        assert_agrees(on_device(source), source, feed)


def test_float32_products_are_as_precise_on_any_kernel():
    """Sums of one sign show a bias, such as that of tensor cores, which round towards zero."""
    feed, weights = {"x": np.abs(noise(70, 4096))}, np.abs(noise(4096, 64))
    source = model([node("MatMul", "x w")], feed, w=weights)
    (y,) = on_device(source, device_features="local-memory").run(None, feed)
    agreement.assert_agrees(y, (feed["x"].astype("f8") @ weights).astype("f4"), relative=2e-6)


def test_a_product_keeps_infinities_and_the_largest_floats():
    feed = {"x": noise(5, 64)}
    feed["x"][:4, 3] = [np.inf, -np.inf, np.nan, np.finfo("f4").max]
    weights = np.round(noise(64, 32)).clip(-1, 1) / 2
    source = model([node("MatMul", "x w")], feed, w=weights)
    (y,) = on_device(source, device_features="local-memory").run(None, feed)
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(y, feed["x"].astype("f8") @ weights, rtol=1e-5, atol=1e-5)

"""Arrays and label files, in the forms that people save them."""

import io

import numpy as np
import pytest

from cli_driver import echo_model, outputs_of, top_classes, ulna
from tflite_writer import Encoding

TYPES = ["float16", "float32", "float64", "int8", "uint8", "int16", "int32", "int64", "bool"]


def encode(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


def echoed(folder, contents, like):
    (folder / "array").write_bytes(contents)
    model = echo_model(folder, like.shape, Encoding(like.dtype.name))
    return outputs_of(model, "--input", folder / "array")[1]


@pytest.mark.parametrize("byte_order", "<>")
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", TYPES)
def test_npy_of_any_type_order_and_byte_order(tmp_path, dtype, order, byte_order):
    array = (np.arange(24).reshape(2, 3, 4) % 7 * 17).astype(dtype)
    stored = array.astype(array.dtype.newbyteorder(byte_order), order=order)
    np.testing.assert_array_equal(echoed(tmp_path, encode(stored), array), array, strict=True)


@pytest.mark.parametrize("shape", [(), (5,), (1, 2, 1, 2, 1, 2, 1, 2)])
@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_npy_of_any_version_and_rank(tmp_path, version, shape):
    array = np.asarray(np.random.default_rng(0).random(shape), np.float32)
    result = echoed(tmp_path, encode(array, version), array)
    np.testing.assert_array_equal(result, array, strict=True)


def test_npy_from_other_writers(tmp_path):
    array = np.float32([[1, 2, 3], [4, 5, 6]])
    header = b'{"shape":(2L, 3L),"fortran_order":False,"descr":"<f4"}\n'
    contents = b"\x93NUMPY\1\0" + len(header).to_bytes(2, "little") + header + array.tobytes()
    np.testing.assert_array_equal(echoed(tmp_path, contents, array), array)


GOOD = encode(np.zeros(4, np.float32))
BAD_ARRAYS = {
    "the file is empty": b"",
    "cut short within its header": GOOD[:6],
    "within its header": GOOD[:40],
    "takes 16 bytes, and it has 15": GOOD[:-1],
    "too long": GOOD + GOOD,
    "version 4": GOOD.replace(b"NUMPY\1", b"NUMPY\4"),
    "header is damaged": GOOD.replace(b"shape", b"shade"),
    "shape (-4) is damaged": GOOD.replace(b"(4,)", b"(-4)"),
    "cut short: float32[4611686018427387908]": GOOD.replace(
        b"(4,), }" + b" " * 18, b"(%d,), }" % (2**62 + 4)
    ),
    "more than 8 dimensions": encode(np.zeros([1] * 9, np.float32)),
    "type '<c8'": encode(np.zeros(4, np.complex64)),
    "type '|O'": encode(np.array([None])),
    "records": encode(np.zeros(4, [("x", "f4")])),
}


@pytest.mark.parametrize("cause", BAD_ARRAYS)
def test_a_bad_npy_is_refused_with_its_cause(tmp_path, cause):
    (tmp_path / "bad.npy").write_bytes(BAD_ARRAYS[cause])
    message = ulna("run", echo_model(tmp_path, [4]), "--input", tmp_path / "bad.npy", status=1)
    assert "bad.npy: " in message
    assert cause in message


def classify(folder, labels, scores=((0.3, 0.1, 0.6),), status=0):
    (folder / "labels").write_bytes(labels.encode() if isinstance(labels, str) else labels)
    np.save(folder / "scores.npy", np.float32(scores))
    return ulna(
        *("run", echo_model(folder, np.shape(scores))),
        *("--input", folder / "scores.npy", "--labels", folder / "labels"),
        status=status,
    )


@pytest.mark.parametrize(
    "labels",
    [
        "café\ndog\nred fox\n",
        "café\r\ndog\r\nred fox",
        "café\rdog\rred fox\r",
        "\ufeffcafé\ndog\nred fox\n",
        "\ncafé \n\n\tdog\nred fox\n\n",
        "0 café\n1 dog\n2 red fox\n",
        "\ufeff0:café\r\n1:dog\r\n2:red fox\r\n",
        "  2\tred fox\n  0\tcafé\n  1\tdog\n",
        "0,café\n1,dog\n2,red fox\n",
        '"2","red fox",\r\n,,\r\n"0","café",\r\n"1","dog",\r\n',
        "1 café\n2 dog\n3 red fox\n",
        "3. red fox\n1. café\n2. dog\n",
        "id;name\n1;café\n2;dog\n3;red fox\n",
        "sep=;\nClasses of 2024\nid;name\n1.0;café\n2.0;dog\n3.0;red fox\n",
        "index,name\n0,café\n1,dog\n2,red fox\n",
        "0.0;café\n1.0;dog\n2.0;red fox\n",
        "{0: 'café',\n 1: 'dog',\n 2: 'red fox'}",
        '{\n  "0": "café",\n  "1": "dog",\n  "2": "red fox"\n}\n',
    ],
)
def test_label_files_in_any_dress_give_the_same_classes(tmp_path, labels):
    assert top_classes(classify(tmp_path, labels)) == ["red fox", "café", "dog"]


@pytest.mark.parametrize(
    "names",
    [
        ["0", "1", "2"],
        ["1 euro", "2 euros", "5 euros"],
        ["0 km", "0 miles", "2 km"],
        [",", "}", "'a'"],
    ],
)
def test_numbers_that_are_not_indices_stay_in_the_name(tmp_path, names):
    assert top_classes(classify(tmp_path, "\n".join(names))) == [names[2], names[0], names[1]]


@pytest.mark.parametrize("labels", ["0 cat\n2 fox\n", "1 cat\n3 fox\n"])
def test_indexed_labels_may_leave_classes_out(tmp_path, labels):
    assert top_classes(classify(tmp_path, labels)) == ["fox", "cat", "no label"]


def test_indices_from_1_that_end_at_the_last_class_leave_out_the_background(tmp_path):
    assert top_classes(classify(tmp_path, "1 dog\n2 fox\n")) == ["fox", "no label", "dog"]


@pytest.mark.parametrize("labels", ["", "a\nb\n", "a\nb\nc\nd\n", "0 a\n1 b\n"])
def test_labels_for_another_number_of_classes_are_refused(tmp_path, labels):
    assert "fit none of the outputs: [1,3]" in classify(tmp_path, labels, status=1)


@pytest.mark.parametrize("encoding", ["utf-16", "latin-1"])
def test_labels_in_another_encoding_are_refused(tmp_path, encoding):
    assert "UTF-8" in classify(tmp_path, "café\nb\nc\n".encode(encoding), status=1)


def test_the_top_five_put_ties_in_order_and_nan_last(tmp_path):
    scores = [np.nan, 2, 7, 2, -1, 0, 2]
    assert top_classes(classify(tmp_path, "\n".join("abcdefg"), scores)) == list("cbdgf")


def test_each_item_of_a_batch_is_classified(tmp_path):
    scores = np.reshape([[1, 2], [4, 3]], (2, 2, 1, 1))
    assert top_classes(classify(tmp_path, "a\nb\n", scores)) == list("baab")

"""Writes the fuzzer's seeds, a folder for each reader: python fuzz_seeds.py FOLDER.

They are the small files that the tests make: those of the tables of cases, and whatever some other
tests hand to Ulna, for which this module is a pytest plug-in.
"""

import contextlib
import hashlib
import io
import sys
from pathlib import Path

import numpy as np
import pytest

import armnn_cases
import format_catalogue
import onnx_node_cases
import tflite_cases
import ulna
from native_files import converted

LARGEST = 8192
RECORDED_TESTS = [
    *(
        f"onnx_{topic}"
        for topic in ("files", "operators", "quantized", "structure", "transformers")
    ),
    *(f"tflite_{topic}" for topic in ("files", "pitfalls", "refusals")),
]
# Words in the names of tests that would add only the same files again, or damaged ones.
REPETITIVE = ["reference", "damage", "truncat", "corrupt"]
# And of those whose files hold a time, a temporary path or a random name.
UNREPEATABLE = ["appended_metadata", "outside_the_folder", "as_onnx_writes_it"]
CATALOGUE = "elementwise encodings movement reductions windows sampling recurrences searches"


def tabled_models():
    for operator, kinds in tflite_cases.all_cases().items():
        for kind in kinds:
            yield from (draft.model.pack() for draft in tflite_cases.drafts(operator, kind, [0, 1]))
    yield from (case.build()[0].pack() for case in armnn_cases.OLD + armnn_cases.NEW)
    yield from (case.model.SerializeToString() for case in onnx_node_cases.all_cases().values())
    for part in [*CATALOGUE.split(), "control_and_state"]:
        yield format_catalogue.build(getattr(format_catalogue, part))


def recorded_models():
    models, create = [], ulna.InferenceSession.__init__

    def record(session, model, *arguments, **options):
        if isinstance(model, bytes):
            models.append(model)
        elif isinstance(model, Path) and model.is_file() and model.stat().st_size <= LARGEST:
            models.append(model.read_bytes())
        create(session, model, *arguments, **options)

    tests = [str(Path(__file__).with_name(f"test_{name}.py")) for name in RECORDED_TESTS]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ulna.InferenceSession, "__init__", record)
        chosen = " and ".join(f"not {word}" for word in REPETITIVE + UNREPEATABLE)
        assert pytest.main(["--quiet", "-m", "not slow", "-k", chosen, *tests]) == 0
    return models


def reader_of(model):
    identified = {b"TFL3": "tflite", b"ARMN": "armnn"}.get(model[4:8])
    return identified or {b"\x89": "ulna", b"\x08": "onnx"}.get(model[:1], "armnn")


def arrays():
    for dtype in ("<f2", "<f4", ">f8", "?", "i1", ">i2", "<i4", "<i8", "u1", "<u8"):
        for shape in ((), (0,), (4,), (1, 6), (2, 3, 1)):
            yield np.arange(np.prod(shape, dtype=int)).reshape(shape).astype(dtype)


def tensor_files():
    for index, array in enumerate(arrays()):
        stream = io.BytesIO()
        stored = array.T if index % 2 else array
        np.lib.format.write_array(stream, stored, (1 + index % 3, 0))
        yield "npy", stream.getvalue()
        yield "cache", stream.getvalue()
        text = io.StringIO()
        np.savetxt(text, array.reshape(1, -1), "%g", " ,;\t"[index % 4], header="x" * (index % 2))
        heading = ("", "x: ", "x, Float32 : ")[index % 3]
        encoding = ("utf-8", "utf-8-sig", "utf-8", "utf-16")[index // 4 % 4]
        yield "text", (heading + text.getvalue()).encode(encoding)


def seeds():
    yield from tensor_files()
    for model in {*tabled_models(), *recorded_models()}:
        yield reader_of(model), model
        if len(model) <= LARGEST:
            with contextlib.suppress(ulna.Error):
                yield "ulna", converted(model)


if __name__ == "__main__":
    for reader, content in seeds():
        if 0 < len(content) <= LARGEST:
            folder = Path(sys.argv[1]) / reader
            folder.mkdir(parents=True, exist_ok=True)
            (folder / hashlib.sha1(content).hexdigest()).write_bytes(content)

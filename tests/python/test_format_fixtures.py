"""Files that a release wrote must mean the same for ever. docs/format.md says what may change."""

import hashlib
import json
import os

import numpy as np
import pytest
from numpy.testing import assert_allclose

from c_graphs import c, ffi
from format_catalogue import MODELS, answers
from native_files import FIXTURES, converted, graphs_of, nodes_of, unpack

pytestmark = pytest.mark.filterwarnings("ignore::ulna.FallbackWarning")

# The start of the SHA-256 of each file and its answers. A new fixture adds a line; none changes.
DIGESTS = {
    "version-1-primitives": "f9f881833e4647cb",
    "version-1-signatures": "7aab457201cd485a",
}

each_fixture = pytest.mark.parametrize("name", DIGESTS)


def stored(name):
    return (FIXTURES / f"{name}.ulna").read_bytes()


def test_no_fixture_is_changed_removed_or_overlooked():
    found = {
        path.stem: hashlib.sha256(path.read_bytes() + path.with_suffix(".json").read_bytes())
        for path in FIXTURES.glob("*.ulna")
    }
    assert {name: digest.hexdigest()[:16] for name, digest in found.items()} == DIGESTS


@each_fixture
@pytest.mark.parametrize("rewrites", [None, "all"])
def test_a_fixture_gives_its_recorded_answers(name, backend, rewrites):
    recorded = json.loads((FIXTURES / f"{name}.json").read_text())
    given = answers(stored(name), backends=backend, disabled_rewrites=rewrites)
    assert list(given) == list(recorded)
    for key, (dtype, shape, numbers) in recorded.items():
        assert (given[key].dtype.name, list(given[key].shape)) == (dtype, shape), key
        # The record has six digits.
        assert_allclose(given[key].ravel(), np.float64(numbers), 2e-5, 2e-6, err_msg=key)


def without_later_attributes(model, original):
    for node, old in zip(nodes_of(model), nodes_of(original), strict=True):
        names = [each.name for each in old.attribute]
        # A choice is always written, so one that was added since appears with its default.
        kept = [each for each in node.attribute if each.name in names or not each.choice]
        del node.attribute[:]
        node.attribute.extend(kept)
    for node in nodes_of(model) + nodes_of(original):
        node.attribute.sort(key=lambda each: each.name)
    return model


@each_fixture
@pytest.mark.parametrize("source", ["its graph", "the fixture"])
def test_it_is_still_written_with_the_same_names(name, source):
    """From its graph, this ties C's names to the file's. From itself, it shows nothing is lost."""
    original, blobs = unpack(stored(name))
    model, new_blobs = unpack(MODELS[name]() if source == "its graph" else converted(stored(name)))
    assert without_later_attributes(model, original) == original
    assert new_blobs == blobs


def members(ctype, path=""):
    """The path and type of each number, list of numbers or enumeration in a structure."""
    for name, field in ctype.fields:
        if field.type.kind == "struct":
            yield from members(field.type, f"{path}{name}.")
        elif field.type.kind == "array" and field.type.item.kind == "struct":
            for index in range(field.type.length):
                yield from members(field.type.item, f"{path}{name}[{index}].")
        else:
            yield path + name, field.type


def names_in(enumeration):
    names = [name for name in enumeration.relements if not name.endswith("_COUNT")]
    start = os.path.commonpath([name.replace("_", "/") for name in names])
    return {name[len(start) + 1 :] for name in names}


def group_of(primitive, groups):
    """The member of ulna_attributes that a primitive reads."""
    name = {"INTEGER_LSTM": "recurrence", "TRANSPOSED_CONVOLUTION": "convolution"}.get(primitive)
    name = name or primitive.lower().removesuffix("_nd").removesuffix("_elements")
    return name if name in groups else None


def test_the_fixtures_use_all_that_the_headers_declare():
    models = [unpack(stored(name))[0] for name in DIGESTS]
    nodes = [node for model in models for node in nodes_of(model)]
    assert {node.primitive for node in nodes} == names_in(ffi.typeof("ulna_op"))

    types = {each.type for model in models for graph in graphs_of(model) for each in graph.constant}
    assert types == {ffi.string(c.ulna_type_name(at)).decode() for at in range(c.ULNA_TYPE_COUNT)}

    groups = {name: field.type for name, field in ffi.typeof("ulna_attributes").fields}
    declared = {(group, path): kind for group in groups for path, kind in members(groups[group])}
    used = [(group_of(n.primitive, groups), each) for n in nodes for each in n.attribute]
    assert {(group, each.name) for group, each in used} == set(declared)

    for kind in {kind for kind in declared.values() if kind.kind == "enum"}:
        chosen = {each.choice.upper() for group, each in used if declared[group, each.name] is kind}
        assert chosen == names_in(kind)

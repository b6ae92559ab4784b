"""Reads and writes .ulna files as docs/format.md specifies them, with none of Ulna's code."""

import functools
import io
import re
import struct
import subprocess
import tempfile
from pathlib import Path

from google.protobuf import descriptor_pb2, message_factory
from xxhash import xxh64_intdigest as checksum

import ulna

ROOT = Path(__file__).resolve().parents[2]
FIXTURES = ROOT / "tests" / "fixtures"
HEADER = struct.Struct("<8sQQQ")
MAGIC = bytes.fromhex("89 55 4c 4e 41 0d 0a 1a")
ALIGNMENT = 16


def compile_schema(text):
    """Message classes by name."""
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "ulna.proto").write_text(text)
        subprocess.run(["protoc", "-oulna.pb", "ulna.proto"], cwd=folder, check=True)
        files = descriptor_pb2.FileDescriptorSet.FromString((Path(folder) / "ulna.pb").read_bytes())
    return message_factory.GetMessages(files.file)


@functools.cache
def model_class():
    page = (ROOT / "docs" / "format.md").read_text()
    return compile_schema(re.search(r"```proto\n(.*?)```", page, re.DOTALL)[1])["Model"]


def converted(model):
    stream = io.BytesIO()
    ulna.convert(model, stream)
    return stream.getvalue()


def unpack(content):
    """The description, and the blobs."""
    magic, version, size, description_checksum = HEADER.unpack_from(content)
    assert (magic, version) == (MAGIC, 1)
    end = HEADER.size + size
    assert checksum(content[HEADER.size : end]) == description_checksum
    model, blobs = model_class().FromString(content[HEADER.size : end]), []
    for blob in model.blob:
        start = end + -end % ALIGNMENT
        assert not any(content[end:start])
        end = start + blob.size
        blobs.append(content[start:end])
        assert checksum(blobs[-1]) == blob.checksum
    assert end == len(content)
    return model, blobs


def pack(model, blobs, version=1, extra=b""):
    """A file whose checksums hold, with `extra` at the description's end."""
    del model.blob[:]
    for blob in blobs:
        model.blob.add(size=len(blob), checksum=checksum(blob))
    return seal(model.SerializeToString() + extra, blobs, version)


def seal(description, blobs, version=1):
    content = HEADER.pack(MAGIC, version, len(description), checksum(description)) + description
    for blob in blobs:
        content += bytes(-len(content) % ALIGNMENT) + blob
    return content


def graphs_of(model):
    return [graph for each in model.signature for graph in [each.graph, *each.body]]


def nodes_of(model):
    return [node for graph in graphs_of(model) for node in graph.node]

"""Writes small .armnn files.

Field numbers, types and enumerations come from the decoder that Netron generates from Arm NN's
newest schema, so they owe nothing to Ulna's reader.
"""

import re
from dataclasses import dataclass, field
from importlib import resources

import flatbuffers
import numpy as np

_DECODER = (resources.files("netron") / "armnn-schema.js").read_text()
_CLASSES = dict(re.findall(r"^armnnSerializer\.(\w+) = class(.*?)^};", _DECODER, re.S | re.M))
_FIELD = re.compile(
    r"\$\.(\w+) = reader\.(\w+)\(position, (\d+)(?:, (?:armnnSerializer\.)?(.+))?\);"
)
TABLES = {
    table: {
        name: (kind, int(at) // 2 - 2, detail) for name, kind, at, detail in _FIELD.findall(text)
    }
    for table, text in _CLASSES.items()
}
UNIONS = {
    union: {
        name: int(code) for code, name in re.findall(r"case (\d+): \w+ \w+\.(\w+)\.decode\(", text)
    }
    for union, text in _CLASSES.items()
}
ENUMS = {
    enum: {name: int(code) for name, code in re.findall(r"(\w+): (\d+),", text)}
    for enum, text in re.findall(r"^armnnSerializer\.(\w+) = {(.*?)^};", _DECODER, re.S | re.M)
}
LAYER_KINDS = [name.removesuffix("Layer") for name in UNIONS["Layer"]]

SCALARS = {"int8_": "Int8", "bool_": "Bool", "int32_": "Int32", "uint32_": "Uint32"}
SCALARS["float32_"] = "Float32"
ELEMENTS = {"bools_": "bool", "int64s_": "int64"}
DATA_TABLES = {1: "ByteData", 2: "ShortData", 4: "IntData", 8: "LongData"}
TYPES = {
    "float16": "Float16",
    "float32": "Float32",
    "uint8": "QAsymmU8",
    "int8": "QAsymmS8",
    "int16": "QSymmS16",
    "int32": "Signed32",
    "int64": "Signed64",
    "bool": "Boolean",
}


def _number(value):
    """A number, or a member of an enumeration such as "DataLayout.NHWC"."""
    if isinstance(value, str):
        enum, member = value.split(".")
        return ENUMS[enum][member]
    return value


def _pack_child(builder, kind, detail, value):
    if kind == "string_":
        return builder.CreateString(value)
    if kind == "table":
        return _pack_table(builder, detail, value)
    if kind == "union":
        return _pack_table(builder, *value)
    if kind == "tables":
        children = [_pack_table(builder, detail, each) for each in value]
        builder.StartVector(4, len(children), 4)
        for child in reversed(children):
            builder.PrependUOffsetTRelative(child)
        return builder.EndVector()
    dtype = ELEMENTS.get(kind) or detail.removesuffix("Array").lower()
    return builder.CreateNumpyVector(np.asarray(value).astype(dtype).ravel())


def _pack_table(builder, table, values):
    fields = [(*TABLES[table][name], value) for name, value in values.items() if value is not None]
    children = {
        slot: _pack_child(builder, kind, detail, value)
        for kind, slot, detail, value in fields
        if kind not in SCALARS and kind != "struct"
    }
    builder.StartObject(len(TABLES[table]) + 1)
    for kind, slot, detail, value in fields:
        if kind in SCALARS:
            default = {"true": 1, "false": 0}.get(detail, detail)
            getattr(builder, f"Prepend{SCALARS[kind]}Slot")(slot, _number(value), float(default))
        elif kind == "struct":
            builder.Prep(4, 8)
            for part in reversed(value):
                builder.PrependUint32(part)
            builder.PrependStructSlot(slot, builder.Offset(), 0)
        elif kind == "union":
            builder.PrependUint8Slot(slot, UNIONS[detail][value[0]], 0)
            builder.PrependUOffsetTRelativeSlot(slot + 1, children[slot], 0)
        else:
            builder.PrependUOffsetTRelativeSlot(slot, children[slot], 0)
    return builder.EndObject()


def pack(graph, identifier=b"ARMN"):
    builder = flatbuffers.Builder()
    builder.Finish(_pack_table(builder, "SerializedGraph", graph), identifier)
    return bytes(builder.Output())


def base_of(layer):
    base = layer["layer"][1]["base"]
    return base.get("base", base)


def tensor_info(encoding, shape):
    """`encoding` is a tflite_writer.Encoding. The shape, or any of its sizes, may be None."""
    info = {"dataType": f"DataType.{TYPES[encoding.type]}", "quantizationScale": 0}
    if np.ndim(encoding.scale):
        info |= {"quantizationScales": encoding.scale, "quantizationDim": encoding.axis}
        info["dataType"] = "DataType.QSymmS8" if encoding.type == "int8" else info["dataType"]
    elif encoding.scale is not None:
        info |= {"quantizationScale": encoding.scale, "quantizationOffset": encoding.zero_point}
    if shape is None or len(shape) == 0:
        return info | {"dimensions": [], "dimensionality": 0 if shape is None else 2}
    if None in shape:
        info["dimensionSpecificity"] = [size is not None for size in shape]
    return info | {"dimensions": [size or 0 for size in shape]}


def const_tensor(encoding, stored):
    width = stored.dtype.itemsize
    data = {"data": np.ascontiguousarray(stored).view(f"i{width}")}
    return {"info": tensor_info(encoding, stored.shape), "data": (DATA_TABLES[width], data)}


@dataclass
class Slot:
    layer: int
    index: int
    encoding: object
    table: dict
    data: np.ndarray | None = None  # a constant's, or what an input is fed
    override: dict | None = None
    is_scratch: bool = False  # so its contents mean nothing


@dataclass
class Network:
    """Binding ids count down from 100, so that they are neither places nor layers' indices."""

    layers: list = field(default_factory=list)
    inputs: list = field(default_factory=list)
    outputs: list = field(default_factory=list)
    features: dict = field(default_factory=lambda: {"bindingIdsScheme": 1})

    def layer(self, kind, inputs, results, descriptor=None, *, name=None, shapes=None, **fields):
        """Gives a slot for each of the encodings in `results`. Their shapes are left open."""
        index = len(self.layers)
        shapes = shapes or [None] * len(results)
        slots = [
            Slot(index, at, each, {"index": at, "tensorInfo": tensor_info(each, shape)})
            for at, (each, shape) in enumerate(zip(results, shapes, strict=True))
        ]
        base = {
            "index": index,
            "layerName": f"{kind}_{index}" if name is None else name,
            "layerType": f"LayerType.{kind}",
            "inputSlots": [
                {"index": at, "connection": (each.layer, each.index)}
                | {"isOverridden": bool(each.override), "overriddenTensorInfo": each.override}
                for at, each in enumerate(inputs)
            ],
            "outputSlots": [each.table for each in slots],
        }
        if kind in ("Input", "Output"):
            base = {"base": base, "layerBindingId": fields.pop("binding")}
        if descriptor is not None:
            fields["descriptor"] = descriptor
        self.layers.append({"layer": (f"{kind}Layer", {"base": base, **fields})})
        return slots

    def input(self, encoding, stored, shape=None):
        place = len(self.inputs)
        named = {"name": f"input_{place}", "binding": 100 - place}
        [slot] = self.layer("Input", [], [encoding], shapes=[shape or stored.shape], **named)
        slot.data = stored
        self.inputs.append(slot)
        return slot

    def constant(self, encoding, stored):
        data = const_tensor(encoding, stored)
        [slot] = self.layer("Constant", [], [encoding], shapes=[stored.shape], input=data)
        slot.data = stored
        return slot

    def output(self, *slots):
        for slot in slots:
            place = len(self.outputs)
            self.outputs.append((slot, len(self.layers)))
            self.layer("Output", [slot], [], name=f"output_{place}", binding=100 - place)

    def declare(self, arrays):
        """Gives the outputs those arrays' shapes."""
        for (slot, _), array in zip(self.outputs, arrays, strict=True):
            slot.table["tensorInfo"] = tensor_info(slot.encoding, array.shape)

    def feed(self):
        return {f"input_{place}": each.data for place, each in enumerate(self.inputs)}

    def graph(self):
        ids = [each.layer for each in self.inputs], [index for _, index in self.outputs]
        if self.features.get("bindingIdsScheme"):
            ids = [[100 - place for place in range(len(each))] for each in ids]
        features = self.features or None
        return {
            "layers": self.layers,
            "inputIds": ids[0],
            "outputIds": ids[1],
            "featureVersions": features,
        }

    def pack(self, identifier=b"ARMN"):
        return pack(self.graph(), identifier)

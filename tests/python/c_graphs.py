"""Builds graphs through the public C headers, runs them, and judges them against NumPy."""

import re
from dataclasses import dataclass
from pathlib import Path

import cffi
import numpy as np

import ulna
from agreement import LAYER, assert_agrees

HEADERS = Path(__file__).resolve().parents[2] / "include" / "ulna"
BUILD = Path(ulna.__file__).parents[2]


def _declarations(name):
    text = (HEADERS / name).read_text()
    text = re.sub(r"#ifdef __cplusplus.*?#endif", "", text, flags=re.DOTALL)
    return re.sub(r"^#.*$|ULNA_API", "", text, flags=re.MULTILINE)


ffi = cffi.FFI()
ffi.cdef("".join(map(_declarations, ["ulna.h", "ops.h", "graph.h", "layers.h", "save.h"])))
c = ffi.dlopen(str(BUILD / "lib" / "libulna.so"))

LAYOUTS = ["ULNA_CHANNELS_LAST", "ULNA_CHANNELS_FIRST"]
TYPES = ["float32", "float16", "int8", "uint8", "int16"]  # the integers are quantised


class GraphError(Exception):
    pass


@dataclass
class Data:
    """Stored elements, and their quantisation if they have any."""

    stored: np.ndarray
    scale: object = None  # a number, or one for each slice of `axis`
    zero_point: int = 0
    axis: int = 0

    @property
    def _steps(self):
        scale = np.float32(self.scale).astype(np.float64)
        return (
            scale.reshape([-1] + [1] * (self.stored.ndim - 1 - self.axis)) if scale.ndim else scale
        )

    @property
    def real(self):
        wide = self.stored.astype(np.float64)
        return wide if self.scale is None else (wide - self.zero_point) * self._steps

    def holding(self, stored):
        return Data(np.asarray(stored, self.stored.dtype), self.scale, self.zero_point, self.axis)


def encode(real, kind, axis=None):
    """Real values in a type. Integers get a scale that fits, or one for each slice of an axis."""
    real = np.asarray(real, np.float64)
    if "float" in kind:
        return Data(real.astype(kind))
    limits = np.iinfo(kind)
    zero_point = {"int8": -5, "uint8": 120}.get(kind, 0) if axis is None else 0
    others = None if axis is None else tuple(set(range(real.ndim)) - {axis})
    room = min(limits.max - zero_point, zero_point - limits.min)
    data = Data(
        real, np.maximum(np.abs(real).max(others, initial=0), 1e-3) / room, zero_point, axis or 0
    )
    data.stored = np.asarray(np.rint(real / data._steps) + zero_point).astype(kind)
    return data


def sample(shape, kind="float32", low=-3, high=3, seed=0, axis=None):
    return encode(np.random.default_rng([seed, *shape]).uniform(low, high, shape), kind, axis)


def in_layout(data, layout):
    """Channels-last data as that layout holds it."""
    return data if layout == LAYOUTS[0] else data.holding(np.moveaxis(data.stored, -1, 1))


def _as_data(given):
    return given if isinstance(given, Data) else Data(np.asarray(given))


class Graph:
    """A builder. `graph.pool(x, ...)` calls ulna_add_pool.

    In arguments, a dict is a struct, a string names a constant of the headers, and Data or an array
    stands for a constant value or, where a result is described, for its encoding.
    """

    def __init__(self, is_dynamic=False):
        self.is_dynamic = is_dynamic
        self.feed = []
        self._kept = []
        self.builder = self._create(c.ulna_builder_create, "ulna_builder", ffi.NULL)

    def _new(self, ctype, value=None):
        self._kept.append(ffi.new(ctype, value))
        return self._kept[-1]

    def _call(self, function, *arguments):
        error = ffi.new("ulna_error *")
        if function(*arguments, error) != c.ULNA_OK:
            raise GraphError(ffi.string(error.message).decode())

    def _create(self, function, name, *arguments):
        made = ffi.new(f"{name} **")
        self._call(function, *arguments, made)
        return made[0]

    def _tensor(self, given, dims=None):
        data = _as_data(given)
        stored = np.array(data.stored, order="C")
        self._kept.append(stored)
        fields = {
            "type": getattr(c, f"ULNA_{stored.dtype.name.upper()}"),
            "shape": {"rank": stored.ndim, "dims": dims or stored.shape},
            "data": ffi.cast("void *", stored.ctypes.data),
        }
        if data.scale is not None:
            scales = np.ravel(data.scale).tolist()
            zero_points = self._new("int32_t[]", [data.zero_point] * len(scales))
            fields["quantization"] = [
                len(scales),
                self._new("float[]", scales),
                zero_points,
                data.axis,
            ]
        return fields

    def _convert(self, given, ctype):
        if isinstance(given, str):
            return getattr(c, given)
        if given is None or isinstance(given, ffi.CData):
            return ffi.NULL if given is None else given
        if ctype is ffi.typeof("ulna_value *"):
            return self.constant(given)
        if ctype is ffi.typeof("ulna_tensor"):
            return self._tensor(given)
        if ctype.kind in ("struct", "union"):
            fields = dict(ctype.fields)
            return {name: self._convert(value, fields[name].type) for name, value in given.items()}
        if ctype.kind not in ("array", "pointer"):
            return given
        items = [
            self._convert(each, ctype.item)
            for each in (given if isinstance(given, list | tuple) else [given])
        ]
        return items if ctype.kind == "array" else self._new(ffi.getctype(ctype.item, "[]"), items)

    def __getattr__(self, name):
        function = getattr(c, f"ulna_add_{name}")
        ctypes = ffi.typeof(function).args[1:]
        return lambda *arguments: function(
            self.builder, *(self._convert(*pair) for pair in zip(arguments, ctypes, strict=True))
        )

    def constant(self, given):
        return c.ulna_add_constant(self.builder, self._new("ulna_tensor *", self._tensor(given)))

    def input(self, given, is_fixed=False):
        """An input, whose dimensions a dynamic graph does not know."""
        self.feed.append(self._tensor(given))
        dims = [c.ULNA_UNKNOWN] * _as_data(given).stored.ndim
        described = self._tensor(given, dims if self.is_dynamic and not is_fixed else None)
        return c.ulna_add_input(self.builder, self._new("ulna_tensor *", described))

    def integers(self, values):
        """A list that only a run of a dynamic graph reveals."""
        array = np.asarray(values, np.int32)
        return self.input(array, is_fixed=True) if self.is_dynamic else self.constant(array)

    def op(self, name, inputs, results=(), outputs=None, **attributes):
        """A primitive's first output, or a list of that many."""
        description = {"op": f"ULNA_OP_{name}", "attributes": attributes}
        description |= {"inputs": list(inputs), "input_count": len(inputs)}
        first = self.node(description | {"results": list(results), "result_count": len(results)})
        if outputs is None:
            return first
        return [c.ulna_value_sibling(self.builder, first, index) for index in range(outputs)]

    def parts(self, name, count, *arguments):
        """The values that a call such as ulna_add_split stores."""
        parts = self._new("ulna_value *[]", count)
        getattr(self, name)(*arguments, parts, count)
        return list(parts)

    def save(self):
        """Finishes the graph, and gives it as a .ulna file."""
        pieces = []

        @ffi.callback("ulna_write_callback")
        def write(_, data, size):
            pieces.append(ffi.buffer(data, size)[:])
            return True

        model = self._create(c.ulna_builder_finish, "ulna_model", self.builder)
        self._call(c.ulna_model_write, model, write, ffi.NULL)
        c.ulna_model_free(model)
        return b"".join(pieces)

    def run(self, outputs, backend):
        for value in outputs:
            self.output(value, None)
        names = [backend.encode(), b"all" if backend == "reference" else b""]
        options = [ffi.sizeof("ulna_plan_options"), *(self._new("char[]", name) for name in names)]
        model = plan = session = ffi.NULL
        try:
            model = self._create(c.ulna_builder_finish, "ulna_model", self.builder)
            plan = self._create(
                c.ulna_plan_create, "ulna_plan", model, self._new("ulna_plan_options *", options)
            )
            session = self._create(c.ulna_session_create, "ulna_session", plan)
            inputs = self._new("ulna_tensor[]", self.feed)
            self._call(c.ulna_session_run, session, inputs, len(inputs), ffi.NULL)
            promised = c.ulna_model_signature(model, 0).outputs
            return [
                _read(c.ulna_session_output(session, index), promised[index])
                for index in range(len(outputs))
            ]
        finally:
            c.ulna_session_free(session)
            c.ulna_plan_free(plan)
            c.ulna_model_free(model)


def _read(tensor, promised):
    shape = list(tensor.shape.dims)[: tensor.shape.rank]
    if promised.shape.rank != c.ULNA_UNKNOWN:
        inferred = list(promised.shape.dims)[: promised.shape.rank]
        assert all(
            size in (actual, c.ULNA_UNKNOWN) for size, actual in zip(inferred, shape, strict=True)
        )
    content = ffi.buffer(tensor.data, c.ulna_tensor_size(tensor))[:]
    return np.frombuffer(content, ffi.string(c.ulna_type_name(tensor.type)).decode()).reshape(shape)


def _listed(given):
    return given if isinstance(given, list) else [given]


def results(build):
    """The outputs of `build(graph)` on each back end, with shapes known and then unknown."""
    for backend in ("reference", "cpu"):
        for is_dynamic in (False, True):
            graph = Graph(is_dynamic)
            what = f"{backend}, {'unknown' if is_dynamic else 'known'} shapes"
            yield what, graph.run(_listed(build(graph)), backend)


def check(build, expected, is_exact=False):
    """Holds every result to the numerical contract or, if exact, to the very same integers."""
    for what, outputs in results(build):
        for actual, wanted in zip(outputs, map(_as_data, _listed(expected)), strict=True):
            assert_agrees(
                actual,
                wanted.stored,
                quantized=wanted.scale is not None and not is_exact,
                relative=2**-10 if actual.dtype == np.float16 else LAYER,
                what=what,
            )

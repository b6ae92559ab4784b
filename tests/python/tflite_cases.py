"""Seeded small models for each TFLite operator, and how to judge an engine on them.

A case is a function that fills a Draft. The modules tflite_cases_*.py register theirs with @case,
and each then runs for every type that it names and every seed.
"""

import importlib
import os
import zlib
from collections import defaultdict
from functools import cache
from pathlib import Path

import numpy as np

from agreement import DYNAMIC_RANGE, LAYER, assert_agrees
from tflite_writer import FLOAT32, Encoding, LiteRT, Model

SEEDS = range(int(os.environ.get("ULNA_TFLITE_SEEDS", "10")))

# A case's type is that of its activations. These three are quantised, and "plain int8" is not.
QUANTIZED = ("int8", "uint8", "int16")
# These have float32 activations and weights of the type that they give.
WEIGHT_TYPES = {"dynamic int8": "int8", "dynamic int4": "int4", "float16 weights": "float16"}

_CASES = defaultdict(lambda: defaultdict(list))


def case(operators, types):
    """Registers a case for operators separated by spaces, and types separated by commas."""

    def register(function):
        for operator in operators.split():
            for kind in types.split(","):
                _CASES[operator][kind.strip()].append(function)
        return function

    return register


@cache
def all_cases():
    """For each operator and each of its types, the functions that make models."""
    for path in sorted(Path(__file__).parent.glob("tflite_cases_*.py")):
        importlib.import_module(path.stem)
    return {operator: dict(kinds) for operator, kinds in sorted(_CASES.items())}


def drafts(operator, kind, seeds=SEEDS):
    for function in all_cases()[operator][kind]:
        for seed in seeds:
            draft = Draft(operator, kind, seed)
            function(draft)
            assert operator in draft.model.codes, f"{function.__name__} does not use {operator}"
            yield draft


class Draft:
    """A model in the making, with the random choices that make it."""

    def __init__(self, operator, kind, seed):
        self.operator, self.kind, self.seed = operator, kind, seed
        self.random = np.random.default_rng([seed, zlib.crc32(f"{operator} {kind}".encode())])
        self.model = Model()
        self.graph = self.model.main
        self.is_quantized = kind in QUANTIZED
        self.type = "float32" if kind in WEIGHT_TYPES else kind.removeprefix("plain ")
        # A case may change how it is judged:
        self.kernels = "reference"  # which of LiteRT's
        self.judge_in_float = kind == "int16"  # LiteRT's own int16 kernels are many steps off
        self.expected = None  # the outputs, where LiteRT cannot give them
        self.relative = DYNAMIC_RANGE if kind.startswith("dynamic") else LAYER
        self.runs = 1  # more, for a model with state

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def flip(self):
        return self.pick(False, True)

    def between(self, low, high):
        return int(self.random.integers(low, high + 1))

    def shape(self, least_rank=0, most_rank=4):
        """Small dimensions, of which one is sometimes longer than a vector."""
        dims = [self.between(1, 4) for _ in range(self.between(least_rank, most_rank))]
        if dims and self.flip():
            dims[self.pick(-1, self.between(0, len(dims) - 1))] = self.between(5, 37)
        return dims

    def axis(self, rank):
        return self.between(-rank, rank - 1)

    def encoding(self, low=-4, high=4):
        """This case's type, with room for that range."""
        if not self.is_quantized:
            return Encoding(self.type)
        low, high = np.array([min(low, 0), max(high, 0)]) * self.random.uniform(1, 1.3, 2)
        if self.type == "int16":
            return Encoding("int16", max(-low, high) / 32767)
        scale = (high - low) / 255
        return Encoding(self.type, scale, round(-low / scale) + np.iinfo(self.type).min)

    def loosely_like(self, encoding):
        """Sometimes another quantisation, for an operator whose 8-bit kernel never rescales."""
        may_differ = self.is_quantized and not self.judge_in_float
        return self.pick(encoding, self.encoding(-2, 7)) if may_differ else encoding

    def values(self, shape, low=-4, high=4):
        if self.type == "bool":
            return self.random.random(shape) < 0.5
        if self.is_quantized or "float" in self.type:
            return self.random.uniform(low, high, shape)
        least = max(int(np.ceil(low)), np.iinfo(self.type).min)
        return self.random.integers(least, int(high) + 1, shape)

    def input(self, shape, low=-4, high=4, encoding=None):
        encoding = encoding or self.encoding(low, high)
        return self.graph.input(self.values(shape, low, high), encoding)

    def operand(self, shape, low=-4, high=4, encoding=None):
        """An input or a constant."""
        tensor = self.input(shape, low, high, encoding)
        tensor.is_input = self.flip()
        return tensor

    def integers(self, values, *types):
        """An input or a constant of plain integers, by default int32."""
        add = self.pick(self.graph.constant, self.graph.constant, self.graph.input)
        return add(values, Encoding(self.pick(*types or ["int32"])))

    def add(self, inputs, outputs=FLOAT32, settings=None, intermediates=()):
        return self.graph.add(self.operator, inputs, outputs, settings, intermediates)

    def _litert(self, model):
        try:
            return LiteRT(model.pack(), self.kernels)
        except ValueError:  # it has no reference kernel for some operators
            return LiteRT(model.pack(), "builtin")

    def answers(self):
        """The right outputs of each run."""
        if self.expected is not None:
            return [self.expected] * self.runs
        model = self.model.in_float() if self.judge_in_float else self.model
        peer = self._litert(model)
        runs = [peer.run(model.feed) for _ in range(self.runs)]
        if not self.judge_in_float:
            return runs
        encodings = [tensor.encoding for tensor in self.graph.results]
        return [list(map(Encoding.encode, encodings, outputs)) for outputs in runs]

    def check(self, session, answers, what):
        for run, expected in enumerate(answers):
            actual = session.run(None, self.model.feed)
            for index, tensor in enumerate(self.graph.results):
                assert_agrees(
                    actual[index],
                    expected[index],
                    quantized=tensor.encoding.scale is not None,
                    relative=self.relative,
                    what=f"{what}, seed {self.seed}, run {run}, output {index}",
                )

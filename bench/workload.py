"""What a case asks of the processor, as Ulna's layers report it."""

from dataclasses import dataclass

import ulna
from bench.cases import Case
from bench.peak import Peak


@dataclass(frozen=True)
class Workload:
    float_multiply_adds: int
    integer_multiply_adds: int
    outputs: list[ulna.TensorInfo]
    bytes_moved: int = 0  # those of the model's inputs and outputs
    float_dense_share: float = 0  # of the multiply-adds, in fully connected and recurrent layers

    @property
    def is_quantized(self) -> bool:
        if self.integer_multiply_adds == self.float_multiply_adds == 0:
            return any(each.quantization for each in self.outputs)
        return self.integer_multiply_adds > self.float_multiply_adds

    def floor(self, peak: Peak) -> float:
        """The seconds that the multiply-adds alone take at the peak."""
        return self.float_multiply_adds / peak.fp32 + self.integer_multiply_adds / peak.int8


def multiplies_integers(layer: ulna.Layer) -> bool:
    return any(each.dtype.itemsize == 1 for each in layer.inputs)


def _is_float_dense(layer: ulna.Layer) -> bool:
    has_matrix = any(len(each.shape or []) == 2 for each in layer.inputs)
    return has_matrix and not multiplies_integers(layer)


def measure_workload(case: Case) -> Workload:
    session = case.open(threads=1)
    layers = session.profile(case.inputs)
    total = sum(layer.multiply_adds for layer in layers)
    integer = sum(layer.multiply_adds for layer in layers if multiplies_integers(layer))
    arrays = [*case.inputs.values(), *session.run(None, case.inputs)]
    moved = sum(each.nbytes for each in arrays)
    dense = sum(layer.multiply_adds for layer in layers if _is_float_dense(layer))
    return Workload(total - integer, integer, session.get_outputs(), moved, dense / max(total, 1))

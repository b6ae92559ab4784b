"""Stand-ins for real inputs."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray


def smooth_noise(shape: Sequence[int], random: np.random.Generator) -> NDArray[np.float64]:
    """Numbers from 0 to 1 that vary slowly along every axis, as in pictures and sounds."""
    values = random.standard_normal(shape)
    for axis in range(values.ndim):
        values = values.cumsum(axis)
    return np.asarray((values - values.min()) / (np.ptp(values) or 1))

"""Times a call from Python on a model that does next to nothing: a bound on the binding's cost."""

import statistics

import numpy as np

import ulna
from bench.lone_layers import onnx_layer
from bench.timing import sample

SECONDS = 0.5


def main() -> None:
    session = ulna.InferenceSession(onnx_layer("Neg", [1]), threads=1)
    feed = {"x": np.ones(1, np.float32)}
    calls = {
        "run(None, feed)": lambda: session.run(None, feed),
        "run(['y'], feed)": lambda: session.run(["y"], feed),
    }
    for name, call in calls.items():
        print(f"{name}: {1e6 * statistics.median(sample(call, SECONDS)):.2f} us")


if __name__ == "__main__":
    main()

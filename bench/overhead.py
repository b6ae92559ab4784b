"""Times a call from Python on a model that does next to nothing: a bound on the binding's cost."""

import statistics

import numpy as np
from onnx import TensorProto, helper

import ulna
from bench.timing import sample

SECONDS = 0.5


def negation() -> bytes:
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [1]) for name in "xy")
    graph = helper.make_graph([helper.make_node("Neg", ["x"], ["y"])], "negation", [x], [y])
    return bytes(helper.make_model(graph).SerializeToString())


def main() -> None:
    session = ulna.InferenceSession(negation(), threads=1)
    feed = {"x": np.ones(1, np.float32)}
    calls = {
        "run(None, feed)": lambda: session.run(None, feed),
        "run(['y'], feed)": lambda: session.run(["y"], feed),
    }
    for name, call in calls.items():
        print(f"{name}: {1e6 * statistics.median(sample(call, SECONDS)):.2f} us")


if __name__ == "__main__":
    main()

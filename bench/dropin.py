"""Times the TFLite delegate and .armnn files beside the direct path, on the same models.

The two sides take turns, and a ratio is the median of the turns' ratios. The delegate's time is
that of LiteRT's `invoke`, with the inputs in place.
"""

import argparse
import statistics
from collections.abc import Callable, Iterator
from pathlib import Path

from ai_edge_litert.interpreter import Interpreter, OpResolverType, load_delegate

import ulna
from bench.arguments import positive, positive_list
from bench.cases import Case, make_case
from bench.timing import pause_until_quiet, sample

SHORTEST_JUDGED = 0.2e-3
LARGEST_RATIO = 1.05

Call = Callable[[], object]


def through_the_delegate(case: Case, threads: int) -> Call:
    """It fails unless the delegate takes the whole graph."""
    settings = {"number-of-threads": threads, "disable-tflite-runtime-fallback": True}
    interpreter = Interpreter(
        str(case.path),
        experimental_delegates=[load_delegate(ulna.delegate_path(), settings)],
        experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    )
    indices = {each["name"]: each["index"] for each in interpreter.get_input_details()}
    for name, array in case.inputs.items():
        interpreter.resize_tensor_input(indices[name], array.shape)
    interpreter.allocate_tensors()
    for name, array in case.inputs.items():
        interpreter.set_tensor(indices[name], array)
    call: Call = interpreter.invoke
    return call


def through_a_session(path: Path, case: Case, threads: int) -> Call:
    session = ulna.InferenceSession(path, threads=threads)
    feed = list(case.inputs.values())
    return lambda: session.run(None, feed)


def other_paths(case: Case, threads: int) -> Iterator[tuple[str, Call]]:
    try:
        yield "delegate", through_the_delegate(case, threads)
    except (ValueError, RuntimeError) as error:
        print(f"{case.path.stem}: not timed through the delegate: {str(error).splitlines()[0]}")
    if (twin := case.path.with_suffix(".armnn")).exists():
        yield ".armnn", through_a_session(twin, case, threads)


def race(direct: Call, other: Call, turns: int, seconds: float) -> tuple[float, float]:
    """The direct path's seconds, and the other's over them."""

    def measure(call: Call) -> float:
        pause_until_quiet()
        call()
        return statistics.median(sample(call, seconds))

    pairs = [(measure(direct), measure(other)) for _ in range(turns)]
    return statistics.median(a for a, _ in pairs), statistics.median(b / a for a, b in pairs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="+", help=".tflite files, or folders of them")
    parser.add_argument("--threads", type=positive_list, default=[1], help="such as 1,2")
    parser.add_argument("--turns", type=positive, default=9)
    parser.add_argument("--seconds", type=float, default=0.05, help="of each side's turn")
    asked = parser.parse_args()
    paths = [
        path
        for each in asked.models
        for path in (sorted(each.glob("*.tflite")) if each.is_dir() else [each])
    ]
    judged = []
    print(f"{'model':36}{'threads':>8}{'path':>10}{'direct, ms':>12}{'ratio':>8}")
    for case in map(make_case, paths):
        for threads in asked.threads:
            direct = through_a_session(case.path, case, threads)
            for name, other in other_paths(case, threads):
                time, ratio = race(direct, other, asked.turns, asked.seconds)
                print(f"{case.path.stem:36}{threads:8}{name:>10}{1e3 * time:12.3f}{ratio:8.3f}")
                judged += [ratio] if time > SHORTEST_JUDGED else []
    within = sum(ratio <= LARGEST_RATIO for ratio in judged)
    print(f"Of {len(judged)} that last over 0.2 ms, {within} are within 5% of the direct path.")


if __name__ == "__main__":
    main()

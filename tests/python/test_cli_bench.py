"""`ulna bench` reports consistent figures."""

import json

from cli_driver import DEMO_MODEL, echo_model, ulna


def report(*words):
    return json.loads(ulna("bench", *words, "--json"))


def test_json_has_every_figure(backend):
    figures = report(DEMO_MODEL, "--runs", 7, "--threads", 1, "--backends", backend)
    assert (figures["runs"], figures["threads"]) == (7, 1)
    assert list(figures["layers"]) == [backend]
    assert 0 < figures["load_ms"] < figures["first_result_ms"]
    latencies = [figures["latency_ms"][name] for name in ("min", "median", "p90", "p99", "max")]
    assert latencies == sorted(latencies)
    assert latencies[0] > 0
    assert figures["inputs"][0]["shape"] == [1, 32, 32, 3]
    assert "seeded" in figures["inputs"][0]["from"]


def test_peak_memory_counts_the_tensors(tmp_path):
    model = echo_model(tmp_path, [1])
    small, large = (
        report(model, "--runs", 1, "--warmup", 0, "--shape", count)["peak_memory_bytes"]
        for count in (1, 5_000_000)
    )
    assert large - small > 18_000_000


def test_names_stay_text_in_json(tmp_path):
    printed = ulna("bench", echo_model(tmp_path, [1], name=b'"\\\x1b\xff\xc2\x9b'), "--json")
    assert printed.isascii()
    assert json.loads(printed)["inputs"][0]["name"] == '"\\\x1b\ufffd\x9b'


def test_the_plain_report_has_every_figure():
    printed = ulna("bench", DEMO_MODEL, "--runs", 3)
    for part in (
        "Layers:",
        "Load:",
        "First result:",
        "over 3 runs",
        "median",
        "p99",
        "Peak memory",
    ):
        assert part in printed

"""The program's use of OpenCL devices."""

import os

import pytest

from cli_driver import DEMO_MODEL, report_of, ulna


@pytest.fixture
def no_opencl(monkeypatch):
    monkeypatch.setitem(os.environ, "ULNA_OPENCL_LIBRARY", "/nonexistent")


@pytest.mark.usefixtures("no_opencl")
def test_with_no_opencl_the_processor_is_listed_and_the_reason_given():
    report = report_of("devices")
    assert report["cpu"]["instruction_set"] == report_of("run", DEMO_MODEL)["instruction_set"]
    assert report["opencl"]["devices"] == []
    assert "/nonexistent" in report["opencl"]["problem"]
    assert "/nonexistent" in ulna("devices")
    assert "/nonexistent" in ulna("run", DEMO_MODEL, "--backends", "opencl", status=1)


@pytest.mark.usefixtures("no_opencl")
def test_a_model_is_described_though_its_back_end_is_missing():
    report = report_of("inspect", DEMO_MODEL, "--backends", "opencl", status=1)
    assert report["inputs"]
    assert report["missing"] == []


def test_wrong_device_options_are_refused():
    assert "none, rapid, normal, exhaustive" in ulna("run", DEMO_MODEL, "--tune", "hard", status=2)
    assert "runs on no device" in ulna("bench", DEMO_MODEL, "--on-device", status=1)
    assert "one word too many" in ulna("devices", "all", status=2)


@pytest.mark.slow
def test_a_device_is_chosen_from_the_list_and_keeps_tensors_and_programs(tmp_path):
    name = report_of("devices")["opencl"]["devices"][0]["name"]
    on_device = ["--backends", "opencl", "--device", 0, "--cache-folder", tmp_path]
    report = report_of("bench", DEMO_MODEL, *on_device, "--on-device", "--runs", 2)
    assert (report["device"], list(report["layers"])) == (name, ["opencl"])
    assert list(tmp_path.iterdir())
    layers = report_of("compare", DEMO_MODEL, *on_device)["layers"]
    assert all(each["backend"] == "opencl" and each["isolated"] for each in layers)
    assert "no such" in ulna("run", DEMO_MODEL, *on_device, "--device", "no such", status=1)

"""ExecuteNetwork: Arm NN's flags, tensor files and messages."""

import json
import os
import re
import subprocess

import numpy as np
import pytest

import agreement
from armnn_cases import UINT8, Maker
from cli_driver import PROGRAM, SANITIZERS, ulna

A, B = np.float32([[1, -2.5, 3], [4, 5, 0.1]]), np.float32([[1, 1, 1], [2, 2, 2]])
TEXT = "1 -2.5 3\n4 5 0.1\n"


@pytest.fixture
def execute(tmp_path):
    """In a folder with model.armnn, which gives input_0 - input_1 and the floor of input_0."""
    network = Maker()
    a, b = (network.input(network.encoding, None, (None, 3)) for _ in "ab")
    network.last("Subtraction", [a, b])
    network.last("Floor", [a])
    (tmp_path / "open.armnn").write_bytes(network.pack())
    for slot in (a, b):
        slot.table["tensorInfo"] |= {"dimensions": [2, 3], "dimensionSpecificity": None}
    (tmp_path / "model.armnn").write_bytes(network.pack())
    network = Maker(UINT8)
    network.last("Abs", [network.x(3)])
    (tmp_path / "bytes.armnn").write_bytes(network.pack())
    (tmp_path / "a").write_text(TEXT)
    np.savetxt(tmp_path / "b", B)

    def run(line, fails=False):
        words = line.split() if "-m " in line else ["-m", "model.armnn", *line.split()]
        done = subprocess.run(
            [PROGRAM.with_name("ExecuteNetwork"), *words],
            cwd=tmp_path,
            env=os.environ | SANITIZERS | {"TMPDIR": str(tmp_path)},
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert done.returncode == fails, done.stderr
        assert done.stderr.startswith("Fatal: ") if fails else done.stderr == ""
        return done.stderr if fails else done.stdout

    return run


def printed(text, name="output_0"):
    return [np.float32(each.split()) for each in re.findall(f"^{name}: (.*)", text, re.M)]


def assert_printed(text, *expected, name="output_0"):
    for actual, wanted in zip(printed(text, name), expected, strict=True):
        np.testing.assert_allclose(actual, np.ravel(wanted), atol=1e-6)


def errors_in(text):
    return list(map(float, re.findall("^Byte level root mean square error: (.*)", text, re.M)))


def test_it_prints_the_lines_that_scripts_search_for(execute):
    text = execute("-c CpuAcc -c CpuRef -d a,b")
    assert_printed(text, A - B)
    assert "===== Network Info =====\nInputs in order:\ninput_0, [2,3], Float32\n" in text
    for event in ("Initialization", "Optimization", "Execution", "Inference", "Shutdown"):
        assert re.search(rf"^Info: {event} time: \d+\.\d\d ms", text, re.M)


@pytest.mark.parametrize("suffix", [".tflite", ".armnn"])
def test_a_real_model_gives_the_result_of_ulna_run(suffix, execute, shared, tmp_path):
    path = shared / "models" / f"kws-dscnn-int8{suffix}"
    x = np.random.default_rng(0).integers(-128, 128, (1, 49, 10, 1), np.int8)
    np.savetxt(tmp_path / "x", x.ravel(), "%d")
    execute(f"-m {path} -T delegate -d x -w y.npy")
    np.save(tmp_path / "x.npy", x)
    ulna("run", path, "--input", tmp_path / "x.npy", "--output", tmp_path)
    agreement.assert_identical(np.load(tmp_path / "y.npy"), np.load(tmp_path / "output_0.npy"))


@pytest.mark.parametrize(
    "content",
    [
        b"1,-2.5,3\r\n4,5,0.1\r\n",
        b"\n\n1, -2.5, 3,\n\n4\t5\t1e-1\n\n",
        b"\xef\xbb\xbf1;-2.5;3\r4;5;0.1",
        TEXT.encode("utf-16"),
        b"[[ 1.  -2.5  3. ]\n [ 4.   5.   0.1]]",
        b"# header: x y z\n" + TEXT.encode(),
        b"layer:0, Float32 : " + TEXT.encode(),
        b"input_0: " + TEXT.encode(),
    ],
)
def test_text_as_people_save_it_reads_as_the_clean_file_does(content, execute, tmp_path):
    (tmp_path / "a").write_bytes(content)
    assert_printed(execute("-d a,b"), A - B)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"1 2 3 4 5", 'a: it holds 5 numbers, but "input_0" has the shape [2,3] and needs 6'),
        (b"1 2 3 4 5 6 7", "it holds 7 numbers"),
        (b"", "it holds 0 numbers"),
        (b"1 2 3\n4 five 6", 'line 2: "five" is not a number'),
        (b"1,2,3\n#DIV/0!,5,6", 'line 2: "#DIV/0!" is not a number'),
        (b"\0\0\x80?" * 6, "neither text nor a .npy file"),
    ],
)
def test_bad_text_is_an_error(content, message, execute, tmp_path):
    (tmp_path / "a").write_bytes(content)
    assert message in execute("-d a,b", fails=True)


def test_names_order_the_files_and_choose_the_outputs(execute):
    text = execute("-i 99,input_0 -d a,b -o output_0")
    assert_printed(text, B - A)
    assert printed(text, "output_1") == []


def test_sets_of_files_take_turns(execute, tmp_path):
    text = execute("-d a,b,b,a -I 3 -o output_0 -w first.npy,second.npy")
    assert_printed(text, A - B, B - A, A - B)
    agreement.assert_identical(np.load(tmp_path / "second.npy"), B - A)


def test_with_no_files_the_inputs_are_zeros_and_it_says_so(execute):
    text = execute("")
    assert "The input data was generated" in text
    assert_printed(text, np.zeros(6))
    assert printed(execute("-N")) == []


def test_shapes_come_from_the_flag_or_from_npy_files(execute, tmp_path):
    assert_printed(execute("-m open.armnn -d a,b -s 2,3:2,3"), A - B)
    np.save(tmp_path / "a.npy", A.astype(np.float64))
    np.save(tmp_path / "b.npy", np.asfortranarray(B))
    assert_printed(execute("-m open.armnn -d a.npy,b.npy"), A - B)
    np.save(tmp_path / "a.npy", A.T)
    assert "its shape is [3,2]" in execute("-d a.npy,b.npy", fails=True)


def test_quantised_tensors_are_stored_integers_unless_asked_otherwise(execute, tmp_path):
    (tmp_path / "x").write_text("88 120 255")
    assert "output_0: 152 120 255 \n" in execute("-m bytes.armnn -d x")
    (tmp_path / "x").write_text("-1.5 0 1")
    assert "for real numbers give -q" in execute("-m bytes.armnn -d x", fails=True)
    assert_printed(execute("-m bytes.armnn -d x -q -l"), [1.5, 0, 1])


def test_written_text_compares_equal_and_other_results_do_not(execute, tmp_path):
    execute("-d a,b -N -w y,z")
    assert (tmp_path / "y").read_text().startswith("output_0, Float32 : 0 -3.5 2 ")
    assert errors_in(execute("-d a,b -C y,z")) == [0, 0]
    distance = (A - B).view(np.uint8).astype(int) - (B - A).view(np.uint8)
    expected = np.sqrt(np.mean(distance**2))
    assert errors_in(execute("-d b,a -C y,z"))[0] == pytest.approx(expected, 1e-5)


def test_another_back_end_can_be_compared_with(execute, shared):
    assert errors_in(execute("-d a,b -B CpuRef")) == [0, 0]
    [error] = errors_in(execute(f"-m {shared}/models/anomaly-autoencoder-fp32.tflite -N -B CpuRef"))
    assert error > 0


def test_a_run_past_the_threshold_fails(execute):
    assert "Info: Threshold time: 1000000.00 ms" in execute("-r 1e6")
    assert "greater than provided threshold time" in execute("-r 1e-9", fails=True)


def profile_in(text):
    return json.loads(re.search(r"^{\n.*^}$", text, re.S | re.M)[0])["ArmNN"]


def test_the_profile_has_arm_nns_shape(execute):
    profile = profile_in(execute("-c CpuRef -e 1 -I 4 --output-network-details=true"))
    phases = ["optimize_measurements_#1", "loaded_network_measurements_#2"]
    assert list(profile) == ["Graph", *phases, "inference_measurements_#3"]
    layer = profile["inference_measurements_#3"]["Execute_#4"][
        "Subtraction_2_SubtractionWorkload_Execute_#5"
    ]
    clock = layer["Wall clock time_#5"]
    assert (layer["type"], clock["type"], clock["unit"]) == ("Event", "Measurement", "us")
    assert len(clock["raw"]) == 4
    details = profile["Graph"][int(layer["GUID"])]
    assert details["Input 1"] == {"Shape": "[2,3]", "DataType": "Float32", "Num Dims": "2"}
    assert list(profile_in(execute("-e --output-network-details-only"))) == ["Graph"]


def test_names_stay_text_in_the_profile_and_in_file_names(execute, tmp_path):
    network = Maker()
    network.last("Floor", [network.x(2)], name=b'../"a\\\n\x1b\xc3\xa9\xff')
    (tmp_path / "model.armnn").write_bytes(network.pack())
    text = execute("-e --output-network-details -p -F")
    assert "\x1b" not in text
    assert profile_in(text)["Graph"][0]["Name"] == '../"a\\\n\x1b\xe9\xff'
    [saved] = (tmp_path / "ArmNNIntermediateLayerOutputs").iterdir()
    assert np.load(saved).tolist() == [0, 0]


def test_layers_can_be_printed_and_the_graph_drawn(execute, tmp_path):
    lines = [each for each in execute("-d a,b -p -v").splitlines() if each.startswith("{")]
    layers = {each["layerName"]: each["data"] for each in map(json.loads, lines)}
    assert layers["Floor_4"] == np.floor(A).tolist()
    assert "Subtraction" in (tmp_path / "model.dot").read_text()


def test_a_loaded_back_end_is_found_on_the_given_path(execute, tmp_path):
    network = Maker()
    network.last("Addition", [network.x(2, 3), network.x(2, 3)])
    (tmp_path / "model.armnn").write_bytes(network.pack())
    text = execute(f"-c npu -b {PROGRAM.parents[1]}/tests -d a,b -e --output-network-details-only")
    assert_printed(text, A + B)
    assert profile_in(text)["Graph"][0]["Backend"] == "npu"


def test_the_other_flags_are_accepted_and_the_useless_ones_say_so(execute):
    working = "--enable-fast-math=false --fp16-turbo-mode --number-of-threads 2 --tuning-level 1"
    working += " --save-cached-network --cached-network-filepath c -R -x 0"
    working += " --infer-output-shape --allow-expanded-dims --import-inputs-if-aligned"
    assert "Warning" not in execute(f"{working} -d a,b")
    useless = "-f armnn-binary -y float -z float -n -P 2 -a -g -j o -k i -u 10 --file-format binary"
    useless += " --tuning-path t --cached-network-filepath c"
    useless += " --timeline-profiling --bf16-turbo-mode --parse-unsupported --MLGOTuningFilePath m"
    assert execute(useless).count("has no effect") == 16


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("-A", "compare with -B CpuRef"),
        ("-T tflite", "holds no TFLite"),
        ("--serialize-to-armnn", "ulna convert"),
        ("--wrong", "--wrong: unknown option"),
        ("--output-network-details", "add -e"),
        ("-I 0", "-I takes a whole number"),
        ("-r soon", "-r takes milliseconds"),
        ("-s 2x,3", "-s takes shapes"),
        ("-s 2,3", "one item for each of the inputs"),
        ("-i x", 'no input "x"; it has "input_0", "input_1"'),
        ("-i input_0,100", "named twice"),
        ("-d a", "no multiple of the 2 inputs"),
        ("-d a,missing", "missing"),
        ("-x 1", "no signature 1"),
        ("-c EthosNAcc", "no back end 'EthosNAcc'"),
    ],
)
def test_wrong_usage_is_explained(line, message, execute):
    assert message in execute(line, fails=True)

"""Each example gives the right answer on a real model. test_c_packages.py also runs classify.c."""

import ast
import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pyarrow.parquet
import pytest
from PIL import Image

import ulna
from users import EXAMPLES, classification, ray_python, run, run_python


@pytest.fixture(scope="module")
def programs(prefix, tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    run("cmake", "-G", "Ninja", "-S", EXAMPLES, "-B", folder, f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", folder)
    return folder


def test_classify_takes_a_signed_model_and_names_what_is_wrong(programs):
    model, picture, labels = (
        EXAMPLES / "shapes" / name for name in ("shapes-int8.tflite", "picture.png", "labels.txt")
    )
    assert run(programs / "classify", model, picture, labels).startswith("star")
    assert "labels.txt: " in run(programs / "classify", model, labels, labels, status=1)
    assert "fewer lines" in run(programs / "classify", model, picture, os.devnull, status=1)


def test_build_graph_finds_edges_and_saves_a_model_that_does_too(programs, tmp_path):
    drawn = run(programs / "build_graph", tmp_path / "edges.ulna").splitlines()
    assert (drawn[0], drawn[2], drawn[5]) == ("............", "..########..", "..##....##..")
    slope = np.tile(np.arange(7, dtype=np.float32), (5, 1)).reshape(1, 5, 7, 1)
    (edges,) = ulna.InferenceSession(tmp_path / "edges.ulna").run(["edges"], {"image": slope})
    assert (edges[0, 1:-1, 1:-1] == 8**2).all()


def test_detect_draws_a_box_round_the_cat(shared, tmp_path):
    model = shared / "models" / "detect-ssd-mobilenetv1-uint8.tflite"
    inputs, out = shared / "inputs", tmp_path / "boxes.png"
    printed = run_python(
        EXAMPLES / "detect.py", model, inputs / "coco-labels.txt", inputs / "cat.jpg", out
    )
    found, _, box = printed.splitlines()[0].partition(" at ")
    assert found.startswith("cat ")
    left, top, right, bottom = ast.literal_eval(box)
    picture = Image.open(out)
    assert left < picture.width / 2 < right
    assert top < picture.height / 2 < bottom
    assert picture.getpixel((left + 1, (top + bottom) // 2)) == (255, 255, 0)


def test_upscale_beats_a_cubic_filter_and_leaves_no_seam(shared, tmp_path):
    photo = Image.open(shared / "inputs" / "macaw.jpg").convert("RGB")
    original = photo.resize((690, 660), Image.Resampling.LANCZOS)  # four tiles, once it is reduced
    small = original.resize((230, 220), Image.Resampling.BILINEAR)
    small.save(tmp_path / "small.png")
    model = shared / "models" / "superres-espcn-fp32.onnx"
    run_python(EXAMPLES / "upscale.py", model, tmp_path / "small.png", tmp_path / "large.png")

    def errors(picture):
        return (np.float64(picture.convert("L")) - np.float64(original.convert("L"))) ** 2

    ours = errors(Image.open(tmp_path / "large.png"))
    cubic = errors(small.resize(original.size, Image.Resampling.BICUBIC))
    assert ours.mean() < cubic.mean()
    seam = slice(208 * 3 - 3, 208 * 3 + 3)
    assert ours[seam].mean() + ours[:, seam].mean() < cubic[seam].mean() + cubic[:, seam].mean()


def test_embed_ranks_by_meaning_and_not_by_shared_words():
    near, far = "A kitten naps on the rug.", "The stock market is falling on the news of a tax."
    query = "The cat is sleeping on the carpet."
    lines = run_python(EXAMPLES / "embed.py", query, far, near, query).splitlines()
    scores, sentences = zip(*(line.split(maxsplit=1) for line in lines), strict=True)
    assert sentences == (query, near, far)
    assert float(scores[0]) == 1
    assert float(scores[1]) > 0.5 > 0.2 > float(scores[2])


# For every Python process: notes each host that it would look up or reach, and stops it if that is
# not this machine.
WATCH_HOSTS = """
import os, socket, sys
def watch(event, details):
    if event == "socket.getaddrinfo":
        host = details[0]
    elif event in ("socket.connect", "socket.sendto") and isinstance(details[1], tuple):
        host = details[1][0]
    else:
        return
    is_local = host in (None, "localhost", "127.0.0.1", "::1", socket.gethostname())
    with open(os.path.join(os.path.dirname(__file__), "hosts"), "a") as hosts:
        print("local" if is_local else host, file=hosts)
    if not is_local:
        raise PermissionError(host)
sys.addaudithook(watch)
"""


def test_a_batch_job_on_ray_keeps_to_the_machine_and_survives_a_bad_file(shared, tmp_path):
    model, _, labels = classification(shared)
    pictures = tmp_path / "pictures"
    pictures.mkdir()
    expected = {
        f"{name}-{number}.jpg": name for name in ("macaw", "hotdog") for number in range(20)
    }
    for file, name in expected.items():
        shutil.copyfile(shared / "inputs" / f"{name}.jpg", pictures / file)
    (pictures / "notes.txt").write_text("not a picture")

    (tmp_path / "sitecustomize.py").write_text(WATCH_HOSTS)
    with tempfile.TemporaryDirectory() as folder:
        words = [EXAMPLES / "classify_on_ray.py", model, labels, pictures, tmp_path / "out"]
        modules = f"{tmp_path}:{os.environ['PYTHONPATH']}"
        run(*ray_python(folder), *words, "--workers", 2, PYTHONPATH=modules)
        # Ray logs this just after the point at which it would ask who hosts it.
        log = Path(folder, "ray/session_latest/logs/dashboard.log").read_text()
    assert "Usage reporting is disabled" in log
    assert set((tmp_path / "hosts").read_text().split()) == {"local"}

    rows = pyarrow.parquet.read_table(tmp_path / "out").to_pylist()
    answers = [
        (os.path.basename(row["path"]), row["label"].split(",")[0], bool(row["error"]))
        for row in rows
    ]
    wanted = [(file, name, False) for file, name in expected.items()] + [("notes.txt", "", True)]
    assert sorted(answers) == sorted(wanted)

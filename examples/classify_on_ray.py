"""Classifies every picture in a folder with Ray Data, and writes the answers as Parquet files.

It runs on this machine, or on the cluster that RAY_ADDRESS names. There, each node needs ulna and
Pillow, and both folders must be ones that all the nodes can reach. The model takes one quantised
RGB picture, channels last. A file that is no picture gets a row with its error; the job goes on.
"""

import argparse
import atexit
import io
import os
import secrets
import shutil
import site
import tempfile
from pathlib import Path
from typing import Any

if os.environ.get("RAY_ADDRESS", "") in ("", "local"):
    # Despite its name, this holds a Ray on Linux to loopback too. It is read as Ray is imported.
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"

import numpy as np
import ray
from PIL import Image, ImageOps

import ulna


class Classifier:
    """Each of Ray's actors plans the model once, and then takes many files."""

    def __init__(self, model: bytes, labels: list[str]) -> None:
        # Ray gives the actor one processor. Many one-thread sessions also beat one with many.
        self.session = ulna.InferenceSession(model, threads=1)
        self.labels = labels
        (self.image,), (self.scores,) = self.session.get_inputs(), self.session.get_outputs()

    def classify(self, content: bytes) -> tuple[str, float]:
        assert self.image.shape is not None
        _, height, width, _ = (size or 1 for size in self.image.shape)
        photo = ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
        if photo.mode == "I;16":  # Pillow would clip these levels, not scale them.
            photo = photo.point(lambda level: level / 257)
        photo = photo.convert("RGB")
        levels = np.asarray(photo.resize((width, height)), np.int16)[np.newaxis]
        pixels = (levels + np.iinfo(self.image.dtype).min).astype(self.image.dtype)
        scores = self.scores.dequantize(self.session.run(None, [pixels])[0]).ravel()
        return self.labels[scores.argmax()], float(scores.max())

    def __call__(self, row: dict[str, Any]) -> dict[str, Any]:
        try:
            label, score, error = *self.classify(row["bytes"]), ""
        except (OSError, Image.DecompressionBombError) as cause:
            label, score, error = "", 0.0, str(cause)
        return {"path": row["path"], "label": label, "score": score, "error": error}


def start_local_ray(workers: int | None) -> None:
    """Starts a Ray that talks to no other machine.

    Even with its statistics off, Ray asks the clouds' metadata services who hosts it, unless a
    cluster's settings in the home folder say so. Its daemons get a home that has such settings.
    """
    real_home = str(Path.home())
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", PYTHONUSERBASE=site.getuserbase())
    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex())  # Else it is kept in the home.
    os.environ["HOME"] = home = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, home)
    Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    ray.init(
        "local",
        num_cpus=workers and workers + 1,  # Reading and writing need a place beside the actors.
        resources={"TPU": 0},  # Ray would ask such a service about a TPU too.
        include_dashboard=False,
        runtime_env={"env_vars": {"HOME": real_home}},
    )
    os.environ["HOME"] = real_home


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("labels", type=Path)
    parser.add_argument("pictures", help="a folder, or a URL such as s3://bucket/pictures")
    parser.add_argument("out", help="the same; it must not exist yet")
    parser.add_argument("--workers", type=int, help="by default Ray adds them as it has room")
    arguments = parser.parse_args()

    # The model travels as bytes, so that no other node needs the file.
    setup = arguments.model.read_bytes(), arguments.labels.read_text("utf-8-sig").splitlines()
    if os.environ.get("RAY_ADDRESS", "") in ("", "local"):
        start_local_ray(arguments.workers)
    files = ray.data.read_binary_files(arguments.pictures, include_paths=True)
    pool = ray.data.ActorPoolStrategy(size=arguments.workers)
    answers = files.map(Classifier, fn_constructor_args=setup, compute=pool, num_cpus=1)
    answers.write_parquet(arguments.out, mode=ray.data.SaveMode.ERROR)


if __name__ == "__main__":
    main()

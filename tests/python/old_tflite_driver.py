"""Runs models through the delegate under tflite-runtime, which needs a process with an old NumPy.

Usage: old_tflite_driver.py DELEGATE MODELS FOLDER
FOLDER/NAME.npz holds the inputs of a series of runs, and FOLDER/outputs/NAME.npz gets the outputs.
"""

import sys
from pathlib import Path

import numpy as np
from tflite_runtime.interpreter import Interpreter, load_delegate

library, models, folder = map(Path, sys.argv[1:])
(folder / "outputs").mkdir()
delegate = load_delegate(str(library), {"disable-tflite-runtime-fallback": 1})
for path in folder.glob("*.npz"):
    interpreter = Interpreter(
        str(models / f"{path.stem}.tflite"), experimental_delegates=[delegate]
    )
    arrays, inputs, outputs = list(np.load(path).values()), interpreter.get_input_details(), []
    for details, array in zip(inputs, arrays, strict=False):
        interpreter.resize_tensor_input(details["index"], array.shape)
    interpreter.allocate_tensors()
    while arrays:
        for details in inputs:
            interpreter.set_tensor(details["index"], arrays.pop(0))
        interpreter.invoke()
        outputs += [
            interpreter.get_tensor(each["index"]) for each in interpreter.get_output_details()
        ]
    np.savez(folder / "outputs" / path.name, *outputs)

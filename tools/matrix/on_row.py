"""The work that every row does, with only what a user would have installed: `on_row.py FOLDER RESULTS EXTRA...`.

FOLDER has the inputs. RESULTS gets an .npz of every result, and facts about the run.
"""

import contextlib
import io
import json
import logging
import os
import pickle
import platform
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

import anylane as al
from anylane.onnx import InferenceSession


def graph(frame: np.ndarray) -> al.Graph:
    made = al.Graph()
    x = made.input("frame", frame.shape, frame.dtype)
    undistorted = al.remap(x, *(np.indices(frame.shape[:2], np.float32)[::-1] * np.float32(0.97) + 1))
    across, down = al.sobel(al.gaussian_blur(al.convert_color(undistorted, "rgb", "gray"), 5), 3)
    made.output("edges", al.convert_depth(al.add(al.absdiff(across, 0), al.absdiff(down, 0)), "uint8"))
    return made


def call(name: str, args: Any, options: Any, has_float64: bool) -> tuple[np.ndarray, ...]:
    """A device without float64 may refuse only the calls that take or return it. The reference then does those."""

    def run(**target: str) -> tuple[np.ndarray, ...]:
        made = getattr(al, name)(*args, **options, **target)
        return made if isinstance(made, tuple) else (made,)

    try:
        return run()
    except al.TargetUnavailable as refusal:
        if has_float64 or "float64" not in str(refusal):
            raise
        made = run(target="reference")
        if not any(str(getattr(each, "dtype", "")) == "float64" for each in (*args[:1], *made)):
            raise
        return made


def results(folder: str, extras: Sequence[str]) -> Iterator[tuple[str, np.ndarray]]:
    with open(os.path.join(folder, "inputs.pickle"), "rb") as file:
        inputs = pickle.load(file)
    for number, (name, args, options) in enumerate(inputs["calls"]):
        for index, each in enumerate(call(name, args, options, "no float64" not in extras)):
            yield f"{name} {number} {index}", each
    yield "graph", graph(inputs["frame"]).compile()(inputs["frame"])["edges"]
    yield "extension", al.extend.find("solarize")(inputs["frame"], level=100)
    session = InferenceSession(os.path.join(folder, "quantized.onnx"))
    yield from zip(("quantized scores", "quantized features"), session.run(None, inputs["quantized"]))
    for model in ("transformer", "resnet")[: 1 + ("resnet" in extras)]:
        yield model, InferenceSession(os.path.join(folder, f"{model}.onnx")).run(None, inputs[model])[0]


def demo(folder: str) -> None:
    """It fails unless every target gives the reference's pixels."""
    import importlib  # by name, so that the frozen application leaves the commands out

    arguments = ["demo", "--output", f"{folder}/demo.png", "--overwrite"]
    with contextlib.redirect_stdout(io.StringIO()):
        status = importlib.import_module("anylane._commands.main").main(arguments)
    if status:
        raise SystemExit("the demo failed")


def everything() -> None:
    """For `anylane precompile`, which runs in FOLDER."""
    dict(results(".", ["resnet"]))
    demo(".")


def main(folder: str, destination: str, *extras: str) -> None:
    if "bochs" in extras:
        __import__("bochs").take_over()
    if hasattr(sys, "_MEIPASS"):
        al.load_bundle(os.path.join(sys._MEIPASS, "matrix.bundle"))
    messages: list[str] = []
    log = logging.getLogger("anylane")
    log.setLevel(logging.INFO)
    log.addFilter(lambda record: messages.append(record.getMessage()))
    al.set_num_threads(1 if "bochs" in extras else 2)

    arrays: dict[str, Any] = dict(results(folder, extras))
    for feature in {"dotprod", "i8mm"}.intersection(extras):
        kernels = al.quantized_gemm.configure(*[al.Spec((8, 8), "int8")] * 2).kernels
        if f"int8_{feature}" not in [kernel.name for kernel in kernels]:
            raise SystemExit(f"{feature} was not used")
    if "demo" in extras:
        demo(os.path.dirname(destination))
    target, versions = al.current_target(), {"Python": platform.python_version(), "NumPy": np.__version__}
    if "numba" in sys.modules:
        versions["numba"] = sys.modules["numba"].__version__
    facts = {
        "target": target,
        "compiled": [message for message in messages if message.startswith("compiled")],
        "versions": versions,
        "driver": al.to_device([0], target)._device.info.platform if target.startswith("opencl") else None,
        "refusal": al.copy.validate(np.uint8([0]), target="opencl").reason if "no driver" in extras else None,
    }
    np.savez(destination, facts=json.dumps(facts), **arrays)
    if "bochs" in extras:
        os._exit(0)  # it aborts at the interpreter's exit


if __name__ == "__main__":
    main(*sys.argv[1:])

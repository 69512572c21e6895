"""Writes the int8 models for `python tools/benchmark int8-models`, from those that tools/export_models.py wrote.

ONNX Runtime's own tool quantises the image models, with its default settings, and calibrates them on photos. MiniLM is
the model hub's, which is quantised dynamically.
"""

import argparse
import logging
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import skimage
from onnxruntime import quantization

_MEAN, _DEVIATION = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


def photos() -> Iterator[np.ndarray]:
    """Yields ImageNet's kind of input, from scikit-image's photos."""
    for photo in (skimage.data.astronaut(), skimage.data.chelsea(), skimage.data.coffee(), skimage.data.rocket()):
        small = skimage.transform.resize(photo, (224, 224)).astype(np.float32)
        yield np.ascontiguousarray(((small - _MEAN) / _DEVIATION).transpose(2, 0, 1)[None])


class Feeds(quantization.CalibrationDataReader):
    def __init__(self, name: str, arrays: Any) -> None:
        self._feeds = ({name: each} for each in arrays)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._feeds, None)


def quantize(source: Path, destination: Path, arrays: Any, **settings: Any) -> None:
    logging.disable(logging.WARNING)
    try:
        name = onnx.load(source, load_external_data=False).graph.input[0].name
        quantization.quantize_static(source, destination, Feeds(name, arrays), **settings)
    finally:
        logging.disable(logging.NOTSET)


def _write_minilm(folder: Path, offline: bool) -> None:
    destination = folder / "int8" / "minilm.onnx"
    if offline:  # These are the settings of the hub's file.
        quantization.quantize_dynamic(folder / "minilm.onnx", destination, per_channel=True, reduce_range=True)
        return
    import huggingface_hub

    shutil.copyfile(
        huggingface_hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"), destination
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the results go into its subfolder int8")
    parser.add_argument("--offline", action="store_true", help="quantise the folder's MiniLM, and download nothing")
    options = parser.parse_args()
    (options.folder / "int8").mkdir(exist_ok=True)
    for model in ("resnet50", "mobilenet_v2"):
        source = options.folder / f"{model}.onnx"
        quantize(source, options.folder / "int8" / source.name, photos())
        # The tool advises unsigned activations for x86, and per-channel scales for accuracy.
        settings = {"activation_type": quantization.QuantType.QUInt8, "per_channel": True}
        quantize(source, options.folder / "int8" / f"{model}-uint8.onnx", photos(), **settings)
    _write_minilm(options.folder, options.offline)

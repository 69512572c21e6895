"""Runs a model or a graph that is named to `anylane precompile` or `anylane tune`, on made-up inputs."""

import contextlib
import itertools
import math
import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from .._base.errors import Error
from .._graphs.compiled import CompiledGraph
from .._graphs.open_sizes import EXAMPLE_SIZES
from . import array_files, model_inputs
from .failure import CommandFailed

# A graph is fused differently where a dimension is 1, which an image's side of 32 becomes after the usual strides.
_SMALL_SIZES = (1, 2, 32)
_MAX_OTHER_SHAPES = 64
_SMALL_INPUT_ELEMENTS = 1 << 14
_PICTURE_SIDE = 48
_BATCH = 2


def input_array(text: str, dtype: str) -> np.ndarray:
    if re.fullmatch(r"\d{1,9}([xX×]\d{1,9}){0,31}", text):
        return np.broadcast_to(np.zeros((), dtype), tuple(map(int, re.split("[xX×]", text))))
    if not text.lower().endswith(".npy"):
        raise CommandFailed(f"--input: expected a shape such as 1x3x224x224, or a .npy file, got {text!r}")
    return array_files.read(text).pixels


def _at_other_shapes(
    declared: Mapping[str, Sequence[Any]], feed: Mapping[str, np.ndarray]
) -> Iterator[dict[str, np.ndarray]]:
    """Yields a feed with its open dimensions at small sizes. Those of one name, or axis, and size change together."""
    dimensions: dict[str, list[Hashable]] = {}  # of each input: a fixed size, or what identifies an open dimension
    choices: dict[Hashable, Sequence[int]] = {}
    for name, array in feed.items():
        dimensions[name] = list(array.shape)
        for axis, (dimension, size) in enumerate(zip(declared[name], array.shape)):
            if not isinstance(dimension, int):
                dimensions[name][axis] = key = (dimension or axis, size)
                choices[key] = list(dict.fromkeys([size, *_SMALL_SIZES]))
    for sizes in itertools.islice(itertools.product(*choices.values()), 1, _MAX_OTHER_SHAPES):
        chosen: dict[Any, Any] = dict(zip(choices, sizes))
        shapes = {name: [chosen.get(each, each) for each in own] for name, own in dimensions.items()}
        if all(math.prod(shapes[name]) <= max(2 * feed[name].size, _SMALL_INPUT_ELEMENTS) for name in feed):
            yield {name: np.resize(array, shapes[name]) for name, array in feed.items()}


def _prepare_pictures(port: Any) -> None:
    """Prepares each kind of picture for an input as `anylane infer` does, if that input takes pictures."""
    side = max((size for size in port.shape[-3:] if isinstance(size, int) and size > 3), default=_PICTURE_SIDE)
    for dtype, channels, scale, size in itertools.product(
        ("uint8", "uint16"), (1, 3), (0.3, 2.3), (None, (side, side))
    ):
        options = SimpleNamespace(size=size, zoom=1, bgr=False, mean=None, std=None)
        pixels = np.zeros((math.ceil(side * scale), math.ceil(side * scale), channels), dtype)
        with contextlib.suppress(CommandFailed):
            model_inputs.from_pixels("", pixels, port, options, note=lambda text: None)


def run_open_graph(graph: CompiledGraph) -> None:
    """Runs a graph that has open dimensions, and so lowers nothing as it is compiled, at several sizes."""
    declared: dict[str, Sequence[Any]] = {name: spec.shape for name, spec in graph.inputs.items()}
    batches = {shape[0] for shape in declared.values() if len(shape) >= 4}
    names = {each for shape in declared.values() for each in shape if isinstance(each, str)}
    if not names:
        return
    # The graph's nodes were checked with this size.
    sizes = {name: _BATCH if name in batches else EXAMPLE_SIZES[0] for name in names}
    shapes = {name: [sizes.get(each, each) for each in shape] for name, shape in declared.items()}
    feed = {name: np.zeros(shapes[name], spec.dtype) for name, spec in graph.inputs.items()}
    for each in itertools.chain([feed], _at_other_shapes(declared, feed)):
        with contextlib.suppress(Error):
            graph(**each)


def run_model(path: str, inputs: dict[str, list[str]], used: set[str], every_size: bool) -> None:
    """Runs a model on each set of inputs, since whatever follows a data-dependent shape is planned only then.

    With `every_size` it also runs on small shapes, and prepares pictures for it.
    """
    try:
        from ..onnx._session import InferenceSession, model_of
    except ImportError as error:
        raise CommandFailed(str(error)) from None
    session = InferenceSession(path)
    model, ports = model_of(session), session.get_inputs()
    choices = {}
    for port in ports:
        dtype = str(model.inputs[port.name].dtype)
        if port.name in inputs:
            choices[port.name] = [input_array(text, dtype) for text in inputs[port.name]]
        elif fixed := model.fixed_input_specs().get(port.name):
            choices[port.name] = [np.zeros(fixed.shape, dtype)]
        else:
            raise CommandFailed(
                f"{path}: the input {port.name!r} has shape {port.shape}: give --input {port.name}=SHAPE"
            )
    used.update(choices)
    for run in range(max(map(len, choices.values()), default=1)):
        feed = {name: arrays[min(run, len(arrays) - 1)] for name, arrays in choices.items()}
        session.run(None, feed)
    if every_size:
        for other in _at_other_shapes({port.name: port.shape for port in ports}, feed):
            with contextlib.suppress(Error):  # Few models take every shape.
                session.run(None, other)
        for port in ports:
            _prepare_pictures(port)

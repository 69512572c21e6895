"""Runs a plan or a graph on one frame after another."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from .._base.errors import ValidationError
from .._runtimes.devices import device_of
from .._runtimes.gpu.tensor import DeviceTensor
from .arguments import as_array, spec_of
from .checks import short_repr


def _map_arrays(function: Callable[[Any, Any], Any], arrays: Any) -> Any:
    """Applies `function(key, array)` to one array, or to each in a tuple or a dictionary."""
    if isinstance(arrays, Mapping):
        return {name: function(name, each) for name, each in arrays.items()}
    return tuple(map(function, range(len(arrays)), arrays)) if isinstance(arrays, tuple) else function(0, arrays)


def _call_with_frame(run: Callable[..., Any], frame: Any) -> Any:
    return run(**frame) if isinstance(frame, Mapping) else run(*frame) if isinstance(frame, tuple) else run(frame)


def _to_host(_: Any, result: Any) -> Any:
    return result.numpy() if isinstance(result, DeviceTensor) else result


def stream_frames(run: Any, target: str, frames: Iterable[Any]) -> Iterator[Any]:
    try:
        source = iter(frames)
    except TypeError:
        raise ValidationError(f"stream: frames: expected an iterable, got {short_repr(frames)}") from None
    if target.startswith("opencl"):
        return _stream_with_overlap(run, target, source)
    return (_map_arrays(_to_host, _call_with_frame(run, frame)) for frame in source)


def _stream_with_overlap(run: Any, target: str, frames: Iterator[Any]) -> Iterator[Any]:
    """Yields each frame's results, while later frames upload and earlier ones download."""
    from .._runtimes.opencl.transfers import TransferPipeline

    specs = run.inputs
    expected = specs | dict(enumerate(specs.values()))

    def upload(key: Any, value: Any) -> Any:
        array = as_array("stream: frame", value)
        if isinstance(array, np.ndarray) and spec_of("stream: frame", array) == expected.get(key):
            return pipeline.upload(array)
        return array  # which the call refuses by name, unless it is on the device already

    with TransferPipeline(device_of(target), target) as pipeline:
        fault = None
        while not fault:
            try:
                results = _call_with_frame(run, _map_arrays(upload, next(frames)))
                pipeline.send(_map_arrays(pipeline.download, results))
            except Exception as error:  # the frames before it are still delivered
                fault = error
            while pipeline.waiting > (0 if fault else TransferPipeline.DEPTH - 1):
                yield _map_arrays(lambda _, fetch: fetch(), pipeline.oldest())
        if not isinstance(fault, StopIteration):
            raise fault

"""Runs a plan or a graph on one frame after another."""

import contextvars
import queue
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from .._base.errors import ValidationError
from .._runtimes.devices import device_of
from .._runtimes.gpu.tensor import DeviceTensor
from .arguments import as_array, spec_of
from .checks import short_repr

_CLOSING_SECONDS = 1.0  # Closing a stream waits this long for a source that is in the middle of a frame.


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
    return _stream_one_by_one(run, source)


def _stream_one_by_one(run: Any, frames: Iterator[Any]) -> Iterator[Any]:
    return (_map_arrays(_to_host, _call_with_frame(run, frame)) for frame in frames)


def _stream_with_overlap(run: Any, target: str, frames: Iterator[Any]) -> Iterator[Any]:
    """Yields each frame's results as soon as they are ready, while later frames upload and earlier ones download.

    A source may take any time over a frame, so another thread reads it and submits the work.
    """
    from .._runtimes.opencl.transfers import TransferPipeline

    specs = run.inputs
    expected = specs | dict(enumerate(specs.values()))

    def upload(key: Any, value: Any) -> Any:
        array = as_array("stream: frame", value)
        if isinstance(array, np.ndarray) and spec_of("stream: frame", array) == expected.get(key):
            return pipeline.upload(array)
        return array  # which the call refuses by name, unless it is on the device already

    pipeline = TransferPipeline(device_of(target), target)
    free_slots, closed = threading.Semaphore(TransferPipeline.DEPTH), threading.Event()
    submitted = queue.SimpleQueue[BaseException | None]()  # It gets None for each frame, and then what ended them.

    def submit_frames() -> None:
        with pipeline:
            try:
                while free_slots.acquire() and not closed.is_set():
                    frame = next(frames)
                    if closed.is_set():
                        break
                    # Uploading copies the frame, so the source may then reuse its buffer.
                    results = _call_with_frame(run, _map_arrays(upload, frame))
                    pipeline.send(_map_arrays(pipeline.download, results))
                    submitted.put(None)
            except BaseException as error:
                submitted.put(error)
            closed.wait()  # Until then, results are still fetched from the pipeline's memory.

    context = contextvars.copy_context()
    reader = threading.Thread(target=context.run, args=(submit_frames,), name="anylane-stream", daemon=True)
    try:
        try:
            reader.start()
        except RuntimeError:  # No more threads can be started.
            yield from _stream_one_by_one(run, frames)
            return
        while (ending := submitted.get()) is None:
            yield _map_arrays(lambda _, fetch: fetch(), pipeline.oldest())
            free_slots.release()
        if not isinstance(ending, StopIteration):
            raise ending
    finally:
        closed.set()
        free_slots.release()
        # The garbage collector may close a stream on any thread, and at exit.
        if reader.is_alive() and reader is not threading.current_thread() and not sys.is_finalizing():
            reader.join(_CLOSING_SECONDS)

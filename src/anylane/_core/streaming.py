"""Runs a plan or a graph on one frame after another."""

import atexit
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


class _FrameReader(threading.Thread):
    """Takes frames from a source, which may be slow to give each, and submits them while there are free slots."""

    def __init__(self, frames: Iterator[Any], submit: Callable[[Any], None], pipeline: Any) -> None:
        super().__init__(name="anylane-stream", daemon=True)
        self.free_slots = threading.Semaphore(pipeline.DEPTH)
        self.submitted = queue.SimpleQueue[BaseException | None]()  # None for each frame, and then what ended them
        self._frames, self._submit, self._pipeline = frames, submit, pipeline
        self._callers_context = contextvars.copy_context()
        self._stopping, self._idle, self._closed = threading.Event(), threading.Event(), threading.Event()
        self._in_driver = threading.Lock()

    def run(self) -> None:
        atexit.register(self._stop_at_exit)
        try:
            self._callers_context.run(self._submit_frames)
        except BaseException as error:
            self.submitted.put(error)
        self._idle.set()
        self._closed.wait()  # Until then, results are still fetched from the pipeline's memory.
        with self._in_driver:
            self._pipeline.close()
        atexit.unregister(self._stop_at_exit)

    def _submit_frames(self) -> None:
        while self.free_slots.acquire() and not self._stopping.is_set():
            frame = next(self._frames)
            with self._in_driver:
                if not self._stopping.is_set():
                    self._submit(frame)
                    self.submitted.put(None)
        raise StopIteration

    def _stop_reading(self) -> None:
        self._stopping.set()
        self.free_slots.release()

    def _stop_at_exit(self) -> None:
        """Lets the thread leave the source and the driver. Python's exit would abort the process if it were in C++."""
        if self.is_alive():  # It is not, in a forked child.
            self._stop_reading()
            self._idle.wait(_CLOSING_SECONDS)
            with self._in_driver:
                pass

    def close(self) -> None:
        self._stop_reading()
        self._closed.set()
        # The garbage collector may close a stream on any thread, and at exit.
        if self is not threading.current_thread() and not sys.is_finalizing():
            self.join(_CLOSING_SECONDS)


def _stream_with_overlap(run: Any, target: str, frames: Iterator[Any]) -> Iterator[Any]:
    """Yields each frame's results as soon as they are ready, while later frames upload and earlier ones download."""
    from .._runtimes.opencl.transfers import TransferPipeline

    specs, pipeline = run.inputs, TransferPipeline(device_of(target), target)
    expected = specs | dict(enumerate(specs.values()))

    def upload(key: Any, value: Any) -> Any:
        array = as_array("stream: frame", value)
        if isinstance(array, np.ndarray) and spec_of("stream: frame", array) == expected.get(key):
            return pipeline.upload(array)  # This copies the frame, so the source may then reuse its buffer.
        return array  # which the call refuses by name, unless it is on the device already

    def submit(frame: Any) -> None:
        results = _call_with_frame(run, _map_arrays(upload, frame))
        pipeline.send(_map_arrays(pipeline.download, results))

    reader = _FrameReader(frames, submit, pipeline)
    try:
        reader.start()
    except RuntimeError:  # No more threads can be started.
        yield from _stream_one_by_one(run, frames)
        return
    try:
        while (ending := reader.submitted.get()) is None:
            yield _map_arrays(lambda _, fetch: fetch(), pipeline.oldest())
            reader.free_slots.release()
        if not isinstance(ending, StopIteration):
            raise ending
    finally:
        reader.close()

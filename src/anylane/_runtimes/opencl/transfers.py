"""Moves frames to a device and back through pinned memory, on queues of their own, while the device computes."""

import collections
import contextlib
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from ..gpu.tensor import DeviceTensor
from ..spec import Spec, empty
from ..threads import get_num_threads
from ._import import cl
from .device import Device

_MAX_COPY_THREADS, _MIN_PARALLEL_COPY_BYTES = 4, 4 << 20  # one core cannot copy as fast as the bus carries


class TransferPipeline:
    """Overlaps transfers with computing.

    For each frame, `upload` its arrays, run it, `download` its results, and `send` those. Another thread may take
    the `oldest` meanwhile.
    """

    DEPTH = 3  # frames under way

    def __init__(self, device: Device, target: str) -> None:
        self._device, self._target = device, target
        with device.failures():
            self._upload_queue, self._download_queue = (
                cl.CommandQueue(device.context, device.handle) for _ in range(2)
            )
        self._pinned: dict[tuple[Any, ...], np.ndarray] = {}
        self._tensors: dict[tuple[Any, ...], DeviceTensor] = {}
        self._fetching: list[Any] = []
        self._held: list[Any] = []  # for the frame being sent: the pool must not reuse what another queue is using
        self._sent: collections.deque[tuple[Any, list[Any]]] = collections.deque()
        self._count = 0

    def close(self) -> None:
        """Waits for the transfers, and frees the pinned memory."""
        with contextlib.suppress(cl.Error):
            self._upload_queue.finish()
            self._download_queue.finish()
            for array in self._pinned.values():
                array.base.release(self._upload_queue)  # type: ignore[union-attr]
            self._upload_queue.finish()

    def _copy(self, to: np.ndarray, source: np.ndarray) -> None:
        """Copies in host memory, on several threads if the array is large."""
        if to.nbytes < _MIN_PARALLEL_COPY_BYTES or (parts := min(_MAX_COPY_THREADS, get_num_threads())) == 1:
            np.copyto(to, source)
            return
        if source.flags.c_contiguous:
            to, source = to.reshape(-1), source.reshape(-1)
        # An executor would refuse work once the main thread has ended.
        own, *others = zip(np.array_split(to, parts), np.array_split(source, parts))
        copiers = []
        for pair in others:
            try:
                (copier := threading.Thread(target=np.copyto, args=pair, name="anylane-stream")).start()
                copiers.append(copier)
            except RuntimeError:  # no more threads can be started
                np.copyto(*pair)
        np.copyto(*own)
        for copier in copiers:
            copier.join()

    def _staging(self, spec: Spec) -> np.ndarray:
        """Returns the pinned host buffer for the current frame's next array."""
        key = self._count % self.DEPTH, len(self._held), spec
        if key not in self._pinned:
            buffer = cl.Buffer(self._device.context, cl.mem_flags.ALLOC_HOST_PTR, spec.nbytes)
            flags = cl.map_flags.READ | cl.map_flags.WRITE
            self._pinned[key] = cl.enqueue_map_buffer(self._upload_queue, buffer, flags, 0, (spec.nbytes,), np.uint8)[0]
        return self._pinned[key].view(spec.dtype).reshape(spec.shape)

    def upload(self, array: np.ndarray) -> DeviceTensor:
        device, spec = self._device, Spec(array.shape, array.dtype)
        key = self._count % self.DEPTH, len(self._held), spec
        if key not in self._tensors:
            self._tensors[key] = DeviceTensor(device, self._target, spec)
            device.finish()  # its memory may come from work that is still queued
        tensor, copied = self._tensors[key], None
        if array.size:
            with device.failures():
                self._copy(staging := self._staging(spec), array)
                copied = cl.enqueue_copy(self._upload_queue, tensor._buffer, staging, is_blocking=False)
                self._upload_queue.flush()
                cl.enqueue_barrier(device.queue, [copied])
        self._held.append(copied)  # whose end pyopencl would wait for, if it were dropped
        return tensor

    def download(self, _: Any, result: Any) -> Callable[[], np.ndarray]:
        """Starts to download a result, and returns a function that waits for it."""
        if not isinstance(result, DeviceTensor) or not result._spec.size:
            return lambda: np.asarray(result)
        device = self._device
        with device.failures():
            staging, made = self._staging(result._spec), cl.enqueue_marker(device.queue)
            device.queue.flush()
            copied = cl.enqueue_copy(self._download_queue, staging, result._buffer, is_blocking=False, wait_for=[made])
            self._download_queue.flush()
        self._held.append(result)

        def fetch() -> np.ndarray:
            with device.failures():
                copied.wait()
            self._copy(array := empty(staging.shape, staging.dtype), staging)
            return array

        return fetch

    def send(self, fetches: Any) -> None:
        """Ends a frame. `fetches` holds the functions that `download` returned for it."""
        with self._device.failures():
            self._held.append(cl.enqueue_marker(self._device.queue))
        self._sent.append((fetches, self._held))
        self._held, self._count = [], self._count + 1

    def oldest(self) -> Any:
        """Returns the oldest frame's `fetches`. They must be called before the frame `DEPTH` later starts."""
        fetches, self._fetching = self._sent.popleft()
        with self._device.failures():
            self._fetching[-1].wait()
        return fetches

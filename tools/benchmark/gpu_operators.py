"""Every image row at 4K, with its data resident on the GPU, beside the same call on the CPU's cores."""

import re
import statistics
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from contest import IN_PLACE, Contest
from gpu_timing import LAUNCHES, back_to_back, device_queue
from inputs import FULL_HD
from rows import ROWS
from timing import interleaved

import anylane as al

_GROUPS = ("remap", "resize", "other resize", "antialiased", "element-wise", "vision", "pixels", "regions", "features")
_UNKNOWN_LENGTH = (
    al.fast_corners,
    al.find_contours,
    al.hough_lines,
    al.hough_segments,
)  # These allocate their results.
_BURST_SECONDS = 0.02
_RESIDENT_FROM = 2000  # elements. Smaller arrays are kernels and tables, which users pass from the host.


def _map_arrays(function: Callable[[np.ndarray], Any], value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return function(value)
    return type(value)(_map_arrays(function, each) for each in value) if isinstance(value, list | tuple) else value


def _is_frame(array: np.ndarray) -> bool:
    """Whether an array is a frame or a level of its pyramid, and not a kernel, a template or a list."""
    return array.ndim > 1 and array.shape[1] >= FULL_HD[1] // 8 and FULL_HD[1] % array.shape[1] == 0


def _at_4k(contest: Contest) -> Contest:
    """Returns the contest with four copies of each frame. A map is enlarged instead, so that it reads all four."""

    def tiled(array: np.ndarray) -> np.ndarray:
        return np.tile(array, (2, 2, 1)[: array.ndim]) if _is_frame(array) else array

    args = _map_arrays(tiled, contest.args)
    if contest.operator is al.remap:
        args = args[0], *(2 * al.resize(each, args[0].shape[:2]) for each in contest.args[1:])
    options = {key: _map_arrays(tiled, value) for key, value in contest.options.items() if not key.startswith("max_")}
    return contest._replace(args=args, options=options)


def _call(contest: Contest, target: str, is_in_place: bool) -> Callable[[], Any]:
    move = al.to_device if target == "opencl" else np.copy
    args, values = _map_arrays(
        lambda array: move(array) if array.size >= _RESIDENT_FROM else array,
        (contest.args, list(contest.options.values())),
    )
    call = partial(contest.operator, *args, **dict(zip(contest.options, values)), target=target)
    if contest.operator in _UNKNOWN_LENGTH:
        return call
    return partial(call, out=args[0] if is_in_place else _map_arrays(move, contest.outputs()))


def _seconds(on_gpu: Callable[[], Any], on_cpu: Callable[[], Any], rounds: int) -> tuple[float, float]:
    queue = device_queue()
    waited = interleaved({"": lambda: (on_gpu(), queue.finish())}, 1, turn=0)[""]
    count = min(int(_BURST_SECONDS / waited) + 1, LAUNCHES)
    return back_to_back({"": [on_gpu]}, rounds, count)[""], interleaved({"": on_cpu}, rounds)[""]


def operators(options: Any) -> Iterator[dict[str, Any]]:
    """The CPU's target is the first, with `--threads`. Both sides repeat one frame, so their caches are warm."""
    al.set_num_threads(options.threads)
    ratios = []
    for (group, name), make in ROWS.items():
        if group not in _GROUPS or not re.search(options.filter, label := f"{group}: {name}"):
            continue
        is_in_place = (contest := make()).args[0] is IN_PLACE
        on_gpu, on_cpu = (_call(_at_4k(contest), target, is_in_place) for target in ("opencl", options.targets[0]))
        for got, expected in zip(*(each if isinstance(each, tuple) else [each] for each in (on_gpu(), on_cpu()))):
            scale = np.abs(np.nan_to_num(expected)).max(initial=0) if expected.dtype.kind == "f" else 0
            np.testing.assert_allclose(np.asarray(got), expected, rtol=0, atol=1e-5 * scale, err_msg=label)
        gpu, cpu = _seconds(on_gpu, on_cpu, options.rounds)
        ratios.append(cpu / gpu)
        yield {"row": label, "GPU µs": gpu * 1e6, "CPU µs": cpu * 1e6, "ratio": ratios[-1]}
    if ratios:
        yield {"row": "*geometric mean*", "GPU µs": None, "CPU µs": None, "ratio": statistics.geometric_mean(ratios)}

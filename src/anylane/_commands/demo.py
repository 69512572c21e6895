"""`anylane demo`: one picture, undistorted on every target."""

import hashlib
import itertools
import os
import statistics
import time
from typing import Any

import numpy as np

from .._base.errors import Error
from .._operators.geometry.remap import remap
from .._operators.geometry.undistort import undistort_maps
from .._runtimes.spec import Spec
from .._runtimes.targets import targets
from .._runtimes.threads import get_num_threads
from ..cpu_variants.geometry.undistort import distort
from .failure import CommandFailed
from .images import reading, writing
from .images.picture import Picture
from .lens import camera
from .outputs import Outputs

_BARREL = (-0.3, 0.05)
_COLOURS = np.array([(230, 76, 60), (241, 196, 15), (46, 184, 113), (52, 152, 219), (155, 89, 182)], np.uint8)


def chart(height: int = 720, width: int = 1280) -> np.ndarray:
    """A chequerboard with coloured discs, as the demo's lens would show it."""
    (focal, _, left), (_, _, top), _ = camera(height, width)
    terms: Any = (*_BARREL, *[0] * 10)
    row, column = np.indices((height, width), np.float32)
    x, y = column, row
    for _ in range(6):  # inverts the lens
        seen_x, seen_y = distort(terms, (x - left) / focal, (y - top) / focal)
        x, y = x + (column - left - focal * seen_x), y + (row - top - focal * seen_y)
    (across, u), (down, v) = np.divmod(x, 80), np.divmod(y, 80)
    picture = np.where((across + down) % 2 == 0, np.uint8(240), np.uint8(40))[..., None].repeat(3, 2)
    disc = (u - 40) * (u - 40) + (v - 40) * (v - 40) < 22 * 22
    picture[disc] = _COLOURS[(across + 2 * down)[disc].astype(int) % len(_COLOURS)]
    return picture


def _timed(plan: Any, pixels: np.ndarray) -> tuple[np.ndarray, float]:
    """The result, and the median of as many runs as fit a moment."""
    times: list[float] = []
    result = None
    while len(times) < 2 or (len(times) < 30 and sum(times[1:]) < 0.2):
        start = time.perf_counter()
        result = plan(pixels, out=result)
        times.append(time.perf_counter() - start)
    assert result is not None
    return result, statistics.median(times[1:])


def _default_output(overwrite: bool) -> str:
    names = itertools.chain(["anylane-demo.png"], (f"anylane-demo-{n}.png" for n in itertools.count(2)))
    return next(name for name in names if overwrite or not os.path.lexists(name))


def demo(options: Any) -> None:
    output = options.output or _default_output(options.overwrite)
    outputs = Outputs(options.overwrite, [options.photo] if options.photo else [], options.keep_location)
    writing.format_of(output)
    outputs.claim(output)
    picture = reading.read(options.photo) if options.photo else Picture(chart())
    pixels = picture.pixels
    height, width = pixels.shape[:2]
    maps = undistort_maps(camera(height, width), _BARREL, (height, width))
    print(
        f"Undistorting a {width}x{height} {'photo' if options.photo else 'chart'} with {get_num_threads()} thread(s)."
    )
    print("A target may first have to compile its kernel.\n")
    print(f"{'target':<10} {'time':>12}  checksum")
    results: dict[str, np.ndarray | None] = {}
    for target in targets():
        try:
            result, seconds = _timed(remap.configure(Spec(pixels.shape, pixels.dtype), *maps, target=target), pixels)
        except Error as error:
            print(f"{target:<10} failed: {str(error).splitlines()[0]}")
            results["failed"] = None
            continue
        checksum = hashlib.sha256(result.tobytes()).hexdigest()[:16]
        results[checksum] = result
        print(f"{target:<10} {seconds * 1e3:9.2f} ms  {checksum}", flush=True)
    first = next(iter(results.values()))
    if first is not None:
        writing.write(outputs, output, [picture.with_pixels(first)])
        print(f"\nWrote {output!r}.")
    if len(results) > 1 or first is None:
        raise CommandFailed("not every target gave the same pixels; diagnose-cpu describes this machine")
    print("Every target gave the same pixels.")

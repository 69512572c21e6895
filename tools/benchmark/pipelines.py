"""Whole camera pipelines as one graph, beside the same OpenCV calls."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import cv2
import numpy as np
from contest import distance
from inputs import FULL_HD, UHD, lens_maps, photo
from timing import interleaved

import anylane as al

_MEAN, _SCALE = np.float32([123.7, 116.3, 103.5]), 1 / np.float32([58.4, 57.1, 57.4])


class Pipeline(NamedTuple):
    frame: np.ndarray
    steps: list[Callable[[Any], Any]]
    peers: list[Callable[[], Any]]  # ways to write it, of which the quickest counts
    tolerance: float


def _kept(*calls: Callable[[Any, Any], Any]) -> Callable[[Any], Any]:
    """Each call gets the last one's result, and its own earlier result to write into."""
    results: list[Any] = [None] * len(calls)

    def run(array: Any) -> Any:
        for index, call in enumerate(calls):
            array = results[index] = call(array, results[index])
        return array

    return run


def _edges(shape: tuple[int, int]) -> Pipeline:
    frame, maps = photo(3, "uint8", shape), lens_maps(shape=shape)
    steps = [
        lambda x: al.remap(x, *maps),
        lambda x: al.convert_color(x, "rgb", "gray"),
        lambda x: al.gaussian_blur(x, 5),
        lambda x: al.sobel(x, 3),
    ]

    def sobel(x: np.ndarray, out: Any) -> Any:
        return tuple(cv2.Sobel(x, cv2.CV_16S, 1 - n, n, dst=out and out[n]) for n in range(2))

    peers = [
        _kept(
            lambda x, out, pair=pair: cv2.remap(x, *pair, cv2.INTER_LINEAR, dst=out),
            lambda x, out: cv2.cvtColor(x, cv2.COLOR_RGB2GRAY, dst=out),
            lambda x, out: cv2.GaussianBlur(x, (5, 5), 0, dst=out),
            sobel,
        )
        for pair in (maps, cv2.convertMaps(*maps, cv2.CV_16SC2))
    ]
    return Pipeline(frame, steps, [partial(peer, frame) for peer in peers], 12)


def _network_input(side: int, shape: tuple[int, int]) -> Pipeline:
    frame = al.convert_color(photo(3, "uint8", shape), "rgb", "nv12")
    steps = [
        lambda x: al.convert_color(x, "nv12", "rgb"),
        lambda x: al.resize(x, (side, side)),
        lambda x: al.convert_depth(x, "float32"),
        lambda x: al.subtract(x, _MEAN),
        lambda x: al.multiply(x, _SCALE),
    ]
    peer = _kept(
        lambda x, out: cv2.cvtColor(x, cv2.COLOR_YUV2RGB_NV12, dst=out),
        lambda x, out: cv2.resize(x, (side, side), dst=out),
        lambda x, out: cv2.subtract(x, (*map(float, _MEAN), 0), dst=out, dtype=cv2.CV_32F),
        lambda x, out: cv2.multiply(x, (*map(float, _SCALE), 0), dst=out),
    )
    matrix = np.c_[np.diag(_SCALE), -_MEAN * _SCALE]
    by_matrix = _kept(
        lambda x, out: cv2.cvtColor(x, cv2.COLOR_YUV2RGB_NV12, dst=out),
        lambda x, out: cv2.resize(x, (side, side), dst=out),
        lambda x, out: x.astype(np.float32),
        lambda x, out: cv2.transform(x, matrix, dst=out),
    )
    return Pipeline(frame, steps, [partial(peer, frame), partial(by_matrix, frame)], 0.06)


_PIPELINES = {
    "undistort, grey, Gaussian, Sobel": _edges,
    "NV12, RGB, resize to 224², normalise": partial(_network_input, 224),
    "NV12, RGB, resize to 640², normalise": partial(_network_input, 640),
}


def _graph(pipeline: Pipeline) -> tuple[al.Graph, int]:
    """Also the bytes that separate calls would pass to each other."""
    graph = al.Graph()
    values = [graph.input("frame", pipeline.frame.shape, "uint8")]
    for step in pipeline.steps:
        values.append(step(values[-1]))
    for index, value in enumerate(values[-1] if isinstance(values[-1], tuple) else values[-1:]):
        graph.output(str(index), value)
    return graph, sum(value.spec.nbytes for value in values[1:-1])


def pipelines(options: Any) -> Iterator[dict[str, Any]]:
    """The graph allocates its results, and OpenCV does not. "unfused" is the same graph without strips or fusion."""
    al.set_num_threads(options.threads)
    cv2.setNumThreads(options.threads)
    for size, shape in (("1080p", FULL_HD), ("4K", UHD)):
        for name, make in _PIPELINES.items():
            if not re.search(options.filter, name := f"{size} {name}"):
                continue
            graph, eager_bytes = _graph(pipeline := make(shape))
            compiled = {target: graph.compile(target) for target in options.targets}
            best = compiled[options.targets[0]]
            results, theirs = tuple(best(pipeline.frame).values()), pipeline.peers[0]()
            if distance(results, theirs if isinstance(theirs, tuple) else (theirs,)) > pipeline.tolerance:
                raise SystemExit(f"{name}: anylane and OpenCV disagree")
            compiled["unfused"] = graph.compile(options.targets[0], fuse=False)
            calls = {key: partial(each, pipeline.frame) for key, each in compiled.items()}
            peers = {f"peer {n}": peer for n, peer in enumerate(pipeline.peers)}
            seconds = interleaved(calls | peers, options.rounds, rest=0.02 * (options.threads > 1))
            peer = min(map(seconds.get, peers))
            ratios = {key: peer / seconds[key] for key in calls}
            yield {"row": name, "peer ms": peer * 1e3, **ratios, "memory": best.intermediate_bytes / eager_bytes}

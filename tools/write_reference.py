"""Writes docs/reference.md from the operators' declarations, and with --pictures also docs/pictures/."""

import argparse
import inspect
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import skimage.data
from PIL import Image, ImageDraw

import anylane as al
from anylane._core.registry import built_in
from anylane._graphs.compiled import CompiledGraph
from write_stubs import find_host_functions

DOCS = Path(__file__).parents[1] / "docs"
SIDE = 192
FAMILIES = {
    "geometry": "Geometry",
    "color": "Colour",
    "filters": "Filters",
    "gradients": "Gradients",
    "statistics": "Statistics",
    "pyramids": "Pyramids",
    "regions": "Regions",
    "features": "Features",
    "elementwise": "Element-wise",
    "fft": "Fourier transforms",
    "linalg": "Linear algebra",
    "tensors": "Tensors",
    "nn": "Network layers",
    "quantization": "Quantisation",
    "detection": "Detection",
    "host": "Host functions",
}
CLASSES = al.Spec, al.Plan, al.Graph, CompiledGraph
INTRODUCTION = """\
# Reference

<!-- Written by tools/write_reference.py from the declarations' docstrings. Edit those. -->

Every operator also takes `out=` and `target=`. [Operators](operators.md) has what they share, [Vision](vision.md)
how they compare with OpenCV, and [Networks](networks.md) the layers' kernels and bounds.
The [classes](#classes) come last.
The examples assume `import numpy as np` and `from anylane import *`. The pictures show
NASA's portrait of Eileen Collins (public domain, from scikit-image) on the left, and the result on the right.
"""


def _grey(photo: np.ndarray) -> np.ndarray:
    return al.convert_color(photo, "rgb", "gray")


def _stretched(values: np.ndarray) -> np.ndarray:
    """With 0 as mid-grey if there are values below it."""
    top = np.percentile(np.abs(values), 99)
    return np.clip(128 + 127 * (values / top) if values.min() < 0 else 255 * (values / top), 0, 255).astype(np.uint8)


def _marked(photo: np.ndarray, points: np.ndarray, ends: np.ndarray | None = None) -> np.ndarray:
    draw = ImageDraw.Draw(canvas := Image.fromarray(photo // 2))
    for (x, y), end in zip(points.tolist(), (points if ends is None else ends).tolist()):
        if x == x:
            draw.ellipse((x - 1, y - 1, x + 1, y + 1), "yellow")
            draw.line((x, y, *end), "yellow")
    return np.asarray(canvas)


def _side_by_side(images: Any) -> np.ndarray:
    return np.hstack([np.pad(image, [(0, SIDE - len(image))] + [(0, 0)] * (image.ndim - 1)) for image in images])


def _flow(photo: np.ndarray) -> np.ndarray:
    before = _grey(photo)
    points = al.harris_corners(before, 60, quality=1e-3, min_distance=10)[0]
    after = al.warp_affine(before, [[1, 0.08, -7.7], [-0.08, 1, 7.7]], border="reflect")
    moved, found, _ = al.optical_flow(before, after, points)
    return _marked(photo, points[found], moved[found])


def _bands(photo: np.ndarray) -> np.ndarray:
    *bands, smallest = al.laplacian_pyramid(_grey(photo), 3)
    return _side_by_side([*map(_stretched, bands), smallest])


def _mask(photo: np.ndarray) -> np.ndarray:
    return al.greater(al.gaussian_blur(_grey(photo), 5), 150)


def _components(photo: np.ndarray) -> np.ndarray:
    labels = al.connected_components(_mask(photo))[0][..., None]
    return ((labels * (97, 57, 173) % 192 + 64) * (labels > 0)).astype(np.uint8)


def _contours(photo: np.ndarray) -> np.ndarray:
    points, offsets, _, _ = al.find_contours(_mask(photo))
    return al.draw_polygons(photo // 2, np.split(points, offsets[1:-1]), _YELLOW)


def _segments(photo: np.ndarray) -> np.ndarray:
    segments, _ = al.hough_segments(al.canny(_grey(photo), 100, 300), 30, min_length=20, max_gap=2)
    return al.draw_polygons(photo // 2, segments.reshape(-1, 2, 2), _YELLOW, closed=False)


def _keypoints(photo: np.ndarray) -> np.ndarray:
    points, _, angles, _, _, _ = al.orb(_grey(photo), 60)
    return _marked(photo, points, points + 8 * np.stack([np.cos(np.radians(angles)), np.sin(np.radians(angles))], 1))


_YELLOW = 255, 255, 0
_CAMERA = [[130, 0, 96], [0, 130, 96], [0, 0, 1]]
PICTURES: dict[str, tuple[str, Callable[[np.ndarray], np.ndarray]]] = {
    "warp_affine": ("Turned and shrunk", lambda p: al.warp_affine(p, [[0.7, 0.3, 0], [-0.3, 0.7, 58]])),
    "warp_perspective": ("Tilted", lambda p: al.warp_perspective(p, [[1, 0.4, 0], [0, 1.5, 0], [0, 0.004, 1]])),
    "undistort_maps": ("With k1 = 0.5", lambda p: al.remap(p, *al.undistort_maps(_CAMERA, [0.5], (SIDE, SIDE)))),
    "gaussian_blur": ("Size 11", lambda p: al.gaussian_blur(p, 11)),
    "median_blur": ("Size 7", lambda p: al.median_blur(p, 7)),
    "bilateral_filter": ("Size 11, sigmas 70 and 4", lambda p: al.bilateral_filter(p, 11, 70, 4)),
    "erode": ("Size 5", lambda p: al.erode(p, 5)),
    "dilate": ("Size 5", lambda p: al.dilate(p, 5)),
    "morphology": ("The gradient", lambda p: al.morphology(p, "gradient")),
    "adaptive_threshold": ("Size 11, offset 7", lambda p: al.adaptive_threshold(_grey(p), 11, 7)),
    "clahe": ("Limit 3, with 4 by 4 tiles", lambda p: al.clahe(_grey(p), 3, 4)),
    "in_range": (
        "Orange, in HSV",
        lambda p: al.in_range(al.convert_color(p, "rgb", "hsv"), (3, 120, 90), (15, 255, 255)),
    ),
    "sobel": ("dx and dy", lambda p: _side_by_side(map(_stretched, al.sobel(_grey(p))))),
    "laplacian": ("Size 3", lambda p: _stretched(al.laplacian(_grey(p), 3))),
    "magnitude": ("Of Sobel's derivatives", lambda p: _stretched(al.magnitude(*al.sobel(_grey(p))))),
    "canny": ("From 100 to 300", lambda p: al.canny(_grey(p), 100, 300)),
    "equalize_histogram": ("Of the grey image", lambda p: al.equalize_histogram(_grey(p))),
    "gaussian_pyramid": ("The smaller levels", lambda p: _side_by_side(al.gaussian_pyramid(p, 5)[1:])),
    "laplacian_pyramid": ("Three levels", _bands),
    "connected_components": ("Of the bright pixels", _components),
    "find_contours": ("Of the bright pixels", _contours),
    "distance_transform": ("Of the bright pixels", lambda p: _stretched(al.distance_transform(_mask(p)))),
    "flood_fill": ("From beside the head", lambda p: al.flood_fill(p, (120, 20), 6)),
    "orb": ("60, with their angles", _keypoints),
    "hough_segments": ("Of Canny's edges", _segments),
    "local_binary_pattern": ("Of the grey image", lambda p: al.local_binary_pattern(_grey(p))),
    "fast_corners": ("Threshold 50", lambda p: _marked(p, al.fast_corners(_grey(p), 50)[0])),
    "harris_corners": ("The best 40", lambda p: _marked(p, al.harris_corners(_grey(p), 40, min_distance=8)[0])),
    "optical_flow": ("Towards a turned copy", _flow),
    "match_template": ("For the face", lambda p: _side_by_side([_stretched(al.match_template(p, p[28:66, 68:100]))])),
}


def _signature(name: str, function: Any) -> str:
    """Leaves out the annotations, and the parameters that every operator has."""
    parameters = inspect.signature(function).parameters.values()
    own = [each.replace(annotation=each.empty) for each in parameters if each.name not in ("out", "target")]
    return name + str(inspect.Signature(own)).replace("'", '"')


def _entry(name: str, function: Any) -> Iterator[str]:
    text, example = (inspect.getdoc(function) or "").split(">>>", 1)
    yield from (f"### {name}", f"`{_signature(name, function)}`")
    for paragraph in text.strip().split("\n\n"):
        yield re.sub(r"(?m)^(\w+(?:, \w+)*): ", r"- **\1**: ", paragraph).replace("\n    ", "\n  ")
    if name in PICTURES:
        yield f"![{name}](pictures/{name}.jpg)<br>{PICTURES[name][0]}."
    yield f"```pycon\n>>>{example}\n```"


def _class_entry(cls: type) -> Iterator[str]:
    text, *examples = (inspect.getdoc(cls) or "").split(">>>", 1)
    yield from (f"### {cls.__name__}", text.strip())
    yield from (f"```pycon\n>>>{example}\n```" for example in examples)
    lines = []
    for name, member in vars(cls).items():
        if not name.startswith("_"):
            usage = name if isinstance(member, property) else _method_signature(name, member)
            lines.append(f"- `{usage}`: {' '.join(member.__doc__.split())}")
    yield "\n".join(lines)


def _method_signature(name: str, method: Any) -> str:
    _, *parameters = inspect.signature(method).parameters.values()
    return name + str(inspect.Signature([each.replace(annotation=each.empty) for each in parameters]))


def page() -> str:
    families: dict[str, dict[str, Any]] = {family: {} for family in FAMILIES}
    for name, operator in built_in().items():
        families[operator.schema.declaration_type.__module__.split(".")[2]][name] = operator
    families["host"] = {name: function for name, (_, function) in find_host_functions().items()}
    rows = (
        f"| {FAMILIES[key]} | {', '.join(f'[{name}](#{name})' for name in names)} |" for key, names in families.items()
    )
    parts = [INTRODUCTION.strip(), "\n".join(["| Family | Operators |", "| --- | --- |", *rows])]
    for key, operators in families.items():
        parts += [f"## {FAMILIES[key]}", *(part for pair in operators.items() for part in _entry(*pair))]
    parts += ["## Classes", *(part for cls in CLASSES for part in _class_entry(cls))]
    return "\n\n".join(parts) + "\n"


def draw_pictures() -> None:
    photo = al.resize(skimage.data.astronaut(), (SIDE, SIDE), interpolation="area")
    (DOCS / "pictures").mkdir(exist_ok=True)
    for name, (_, make) in PICTURES.items():
        result = make(photo)
        colour = result if result.ndim == 3 else al.convert_color(result, "gray", "rgb")
        Image.fromarray(np.hstack([photo, colour])).save(DOCS / "pictures" / f"{name}.jpg", quality=75, optimize=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pictures", action="store_true")
    if parser.parse_args().pictures:
        draw_pictures()
    (DOCS / "reference.md").write_text(page(), "utf-8")

"""Chains of image operators, run tile by tile, give the bits of separate calls."""

import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import anylane as al
from anylane._graphs import tiled_images
from anylane.extend import Border, Declaration, operator
from support.declared import as_tuple

BORDERS = ["constant", "replicate", "reflect", "reflect101", "wrap"]


@pytest.fixture(autouse=True)
def _small_tiles(monkeypatch):
    monkeypatch.setattr(tiled_images, "TILE_BYTES", 2000)
    monkeypatch.setattr(tiled_images, "MAX_REPEATED_SHARE", math.inf)


def compile_and_check(work, image, **options):
    """Compiles `work` as a graph, checks it against the same calls made one by one, and returns it."""
    graph = al.Graph()
    for index, value in enumerate(as_tuple(work(graph.input("x", image.shape, image.dtype)))):
        graph.output(str(index), value)
    result = graph.compile(**options)
    for threads in (3, 1):
        al.set_num_threads(threads)
        for got, expected in zip(result(image).values(), as_tuple(work(image)), strict=True):
            assert_array_equal(got, expected, strict=True)
    return result


def noise(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


def test_many_threads_take_a_chain_of_stencils_one_operator_at_a_time(monkeypatch):
    monkeypatch.setattr(tiled_images, "MAX_REPEATED_SHARE", 0.05)
    image, graph = noise(400, 90, 3), al.Graph()

    def edges(frame):
        return al.dilate(al.gaussian_blur(al.convert_color(frame, "rgb", "gray"), 5), 3)

    graph.output("y", edges(graph.input("x", image.shape, image.dtype)))
    for threads, kernels in ((16, 3), (1, 1)):
        al.set_num_threads(threads)
        compiled = graph.compile("cpu")
        assert len(compiled.kernels) == kernels
        assert_array_equal(compiled(image)["y"], edges(image))


def test_a_camera_pipeline_is_one_step_with_little_memory(target):
    y, x = np.indices((200, 90), np.float32)

    def edges(frame):
        gray = al.convert_color(al.remap(frame, x * 1.1 - 3, y + x / 9), "rgb", "gray")
        return al.sobel(al.gaussian_blur(gray, 5), 3)

    if target == "reference":
        assert len(compile_and_check(edges, noise(200, 90, 3)).nodes) == 4
        return
    chain, apart = (compile_and_check(edges, noise(200, 90, 3), fuse=fuse) for fuse in (True, False))
    if target != "opencl":
        assert list(chain.nodes) == ["remap_1+convert_color_1+gaussian_blur_1+sobel_1"]
        assert 0 < chain.intermediate_bytes < apart.intermediate_bytes / 10
        assert len(chain.profile(noise(200, 90, 3))) == len(chain.kernels) == 1


@pytest.mark.parametrize("height", [1, 23, 70, 130, 400])
@pytest.mark.parametrize(("name", "shape"), [("nv12", (195, 70)), ("nv12", (1, 195, 10, 1)), ("yuyv", (130, 70, 2))])
def test_converting_before_a_resize(name, shape, height):
    for border, interpolation in zip(BORDERS, ("bilinear", "nearest", "bicubic", "bicubic", "bilinear")):

        def prepared(frame, options={"border": border, "interpolation": interpolation}):  # noqa: B006
            small = al.resize(al.convert_color(frame, name, "rgb"), (height, 96), sampling="top_left", **options)
            return al.multiply(al.subtract(al.convert_depth(small, "float32"), np.float32([1, 2, 3])), 0.5)

        result = compile_and_check(prepared, noise(*shape))
        if height == 23 and border != "wrap" and shape[1] == 70:
            assert len(result.nodes) == 1
    apart = compile_and_check(lambda x: al.resize(al.convert_color(x, name, "rgb"), (1, 9)), noise(*shape))
    assert apart.intermediate_bytes <= 2 * 70 * 3 + 64


def _random_step(rng):
    edge, size = {"border": str(rng.choice(BORDERS, p=[0.25, 0.2, 0.2, 0.3, 0.05]))}, int(rng.choice([3, 5]))
    scale, how = rng.uniform(0.4, 1.8), str(rng.choice(["nearest", "bilinear", "area"]))

    def resized(x):
        return al.resize(x, (max(int(x.shape[0] * scale), 1), 70), interpolation=how, **edge)

    steps = [
        lambda x: al.gaussian_blur(x, size, **edge),
        lambda x: al.box_blur(x, (size + 1, 3), **edge),
        lambda x: al.median_blur(x, 3, **edge),
        lambda x: al.dilate(x, np.ones((size - 1, 2), bool), **edge),
        lambda x: al.absdiff(x, al.gaussian_blur(al.erode(x, 3), size, **edge)),
        lambda x: al.convert_depth(al.add(*al.sobel(x, 3, **edge)), "uint8"),
        lambda x: al.convert_depth(al.sobel(x, 3, **edge)[1], "uint8"),
        lambda x: al.add(x, np.arange(x.shape[0], dtype=np.uint8).reshape(-1, *[1] * (len(x.shape) - 1))),
        lambda x: al.lookup(x, noise(256)),
        lambda x: al.warp_affine(x, [[1, 0.1, 2], [0.1, 1, -3]], x.shape[:2], **edge),
        lambda x: al.flip(x, "vertical"),
        resized,
        resized,
    ]
    return steps[rng.integers(len(steps))]


# Their results are scalars, vectors or empty, so they cannot be tiled themselves.
LAST_STEPS = [
    lambda x: al.mean_deviation(x),
    lambda x: al.reduce(x, "sum"),
    lambda x: al.add(al.reduce(x, "max"), 1),
    lambda x: al.subtract(x, al.reduce(x, "min")),
    lambda x: al.reshape(x, (-1,)),
    lambda x: al.add(al.strided_slice(x, [0], [0]), 1),
    lambda x: al.add(al.strided_slice(x, [0], [0], axes=[1]), 1),
    lambda x: al.add(x, np.zeros((0, *[1] * len(x.shape)), np.uint8)),
]


@pytest.mark.parametrize("seed", range(2 * len(LAST_STEPS)))
def test_random_chains_with_scalar_or_empty_results(seed, monkeypatch):
    monkeypatch.undo()  # The image is large enough for tiles of the real size.
    rng = np.random.default_rng(seed)
    steps = [_random_step(rng) for _ in range(seed % 3)]

    def work(x):
        x = al.dilate(al.gaussian_blur(x, 3), 3)
        for step in steps:
            x = step(x)
        return LAST_STEPS[seed % len(LAST_STEPS)](x)

    assert any("+" in name for name in compile_and_check(work, noise(480, 640)).nodes)


@pytest.mark.parametrize("seed", range(40))
def test_random_chains(seed):
    rng = np.random.default_rng(seed)
    steps, tapped = [_random_step(rng) for _ in range(rng.integers(2, 7))], rng.integers(12)

    def work(x):
        results = []
        for step in steps:
            x = step(x)
            results.append(x)
        return (x, results[tapped]) if tapped < len(steps) - 1 else x

    height = int(rng.integers(20, 150))
    compile_and_check(work, noise(height, 70, 3) if seed % 2 else noise(height, 70))


@pytest.mark.parametrize(
    "middle",
    [
        lambda x: al.harris_response(x),
        lambda x: al.bilateral_filter(x, 5, 30.0, 2.0),
        lambda x: al.laplacian(x, 5),
        lambda x: al.filter2d(x, np.float32([[1, 2], [0, -3], [4, 1]])),
        lambda x: al.suppress_non_maxima(x),
        lambda x: al.canny(x, 20, 60),
        lambda x: al.pyramid_down(x),
        lambda x: al.pyramid_up(x),
        lambda x: al.equalize_histogram(x),
    ],
)
def test_other_operators_join_or_stay_apart(middle):
    compile_and_check(lambda x: al.copy(al.maximum(middle(al.gaussian_blur(x, 3)), 1)), noise(90, 70))


def rise_range(begin, end, src, dst, width):
    for i in range(begin, end):
        dst[i] = src[i] - src[i - 2 * width] if i >= 2 * width else 0


def rise(declared):
    class Rise(Declaration):
        def __init__(self, src: al.Spec):
            self.output = src
            if declared:
                self.border = Border(top=2)

        def on_cpu(self, build, out, src):
            build.run(build.kernel("rise", rise_range), out.size, 1.0, src, out, out.shape[1])

    return operator(Rise)


@pytest.mark.parametrize(("declared", "nodes"), [(True, 1), (False, 3)])
def test_an_extension_joins_by_declaring_its_border(declared, nodes):
    extension = rise(declared)
    assert (
        len(compile_and_check(lambda x: al.dilate(extension(al.gaussian_blur(x, 3)), 3), noise(90, 70)).nodes) == nodes
    )

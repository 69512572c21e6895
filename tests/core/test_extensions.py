"""Users' operators, and existing OpenCL kernels as nodes."""

import json
import math
import re

import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import anylane as al
from anylane.extend import (
    BadArgument,
    Declaration,
    Image,
    Local,
    OpenCLKernel,
    Sampler,
    Updated,
    find,
    operator,
    vector,
)
from anylane.testing import check, harness
from support.installing import install
from support.machine import ROOT, python

GREY = np.random.default_rng(0).integers(0, 256, (16, 40), np.uint8)
RGBA = np.random.default_rng(1).integers(0, 256, (16, 40, 4), np.uint8)
FLOATS = GREY.astype(np.float32) - 100


def test_the_example_as_an_installed_package(tmp_path):
    site = install(ROOT / "docs" / "example_extension", tmp_path / "site")
    script = """
        import json, sys, numpy as np, anylane as al
        offered, imported = al.extend.installed(), "anylane_solarize" in sys.modules
        solarize, g = al.extend.find("solarize"), al.Graph()
        g.output("y", al.add(solarize(g.input("x", (2,), "uint8"), level=9), 1))
        plan = solarize.configure(al.Spec((2,), "uint8"))
        results = [g.compile()(np.uint8([9, 10]))["y"].tolist(), plan(np.uint8([1, 0, 200])[::2]).tolist()]
        refusal = solarize.validate(np.ones(1)).reason
        print(json.dumps([offered, imported, al.testing.check(solarize), results, refusal]))
    """
    assert json.loads(python(script, first_on_path=[site], cwd=tmp_path).stdout) == [
        ["solarize"], False, [name for name in al.targets()[:-1] if name != "gles"],
        [[10, 246], [1, 55]], "solarize: src: expected uint8, got float64"
    ]  # fmt: skip
    with pytest.raises(al.ValidationError, match="there is no operator 'nothing'"):
        find("nothing")


@numba.njit
def _halved(x):
    return x / 2


def _loops(begin, end, src, roots, wholes):
    for i in range(begin, end):
        roots[i] = math.sqrt(abs(src[i]))
        wholes[i] = max(math.floor(_halved(np.float32(src[i]))), -40) + int(float(i) * 0.5)


@operator
class two_results(Declaration):
    def __init__(self, src: "al.Spec"):
        self.output = src, al.Spec(src.shape, "int32")

    def reference(self, src):
        return np.sqrt(abs(src)), np.maximum(src // 2, -40) + np.arange(src.size).reshape(src.shape) // 2

    def on_cpu(self, build, out, src):
        build.run(build.kernel("../loops", _loops), src.size, 1, src, *out)


def _row_sums(lanes):
    def kernel(begin, end, src, dst, width):
        for y in range(begin, end):
            for x in range(0, width - lanes + 1, lanes):
                at = y * (width + 2) + x
                total = vector.load(src, at, lanes) + vector.load(src, at + 1, lanes) + vector.load(src, at + 2, lanes)
                vector.store(dst, y * width + x, total)

    return kernel


@operator
class sum_of_three(Declaration):
    """Needs a border of one, and forgets the tail of each row."""

    def __init__(self, src: al.Spec):
        if src.ndim != 2:
            raise BadArgument("src", "a grey image", f"shape {src.shape}")
        self.output = al.Spec((src.shape[0], src.shape[1] - 2), src.dtype)

    def reference(self, src):
        return src[:, :-2] + src[:, 1:-1] + src[:, 2:]

    def on_cpu(self, build, out, src):
        build.run(build.kernel("sums", _row_sums(build.variant.lanes)), out.shape[0], 10, src, out, out.shape[1])


def test_plain_loops_with_two_results():
    assert check(two_results, FLOATS) == [name for name in al.targets() if name not in ("opencl", "gles", "reference")]
    g = al.Graph()
    g.output("y", al.add(two_results(g.input("x", FLOATS.shape, "float32"))[1], 1))
    assert_array_equal(g.compile()(FLOATS)["y"], two_results(FLOATS)[1] + 1)
    outs = np.zeros((16, 80), np.float32)[:, ::2], np.zeros((16, 40), np.int32)
    assert_array_equal(two_results(FLOATS, out=outs)[0], np.sqrt(abs(FLOATS)))


def test_a_missing_kernel_is_no_silent_fallback(opencl):
    with pytest.raises(al.TargetUnavailable, match="two_results does not have an OpenCL kernel"):
        two_results(FLOATS, target="opencl")


def test_check_and_harness_show_a_forgotten_tail():
    assert check(sum_of_three, FLOATS[:, :34])
    with pytest.raises(AssertionError, match=r"sum_of_three on \w+, case 1.*left unwritten, first \(0, 32\)"):
        check(sum_of_three, FLOATS[:, :35])
    with pytest.raises(AssertionError, match="nothing was checked"):
        check(sum_of_three)
    run = harness(sum_of_three, widths=(0, 0, 1, 1), border_value=10, fill=-1)
    assert run(np.ones((1, 17), np.float32)).tolist() == [[12] + [3] * 15 + [-1]]


def test_rgb_into_a_grey_only_node():
    with pytest.raises(
        al.ValidationError, match=r"node 'sum_of_three_1'.*src: expected a grey image, got shape \(4, 5, 3"
    ):
        sum_of_three(al.Graph().input("x", (4, 5, 3), "float32"))


SOURCE = """
kernel void reverse(global float *src, global float *dst, global int *groups, local float *tile, float2 gain, uchar k)
{
    int i = get_local_id(0), n = get_local_size(0);
    tile[i] = src[get_global_id(0)];
    src[get_global_id(0)] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    dst[get_global_id(0)] = tile[n - 1 - i] * gain.x + gain.y + k * BONUS;
    if (i == 0) groups[get_group_id(0)] = n;
}
"""
IMAGES = """
kernel void shift(read_only image2d_t src, sampler_t sampler, write_only image2d_t dst, int by)
{
    int2 at = (int2)(get_global_id(0), get_global_id(1));
    write_imageui(dst, at, read_imageui(src, sampler, at + (int2)(by, 0)));
}
constant sampler_t exact = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_NONE | CLK_FILTER_NEAREST;
kernel void as_floats(read_only image2d_t picture, write_only image2d_t floats)
{
    int2 at = (int2)(get_global_id(0), get_global_id(1));
    write_imagef(floats, at, read_imagef(picture, exact, at));
}
"""
reverse, shift, as_floats = (
    OpenCLKernel(SOURCE, "reverse", options="-DBONUS=100"),
    *(OpenCLKernel(IMAGES, n) for n in ("shift", "as_floats")),
)
ROW, GOOD = al.Spec((40,), "float32"), {"global_size": 40, "local_size": 8}


def reverse_arguments(src, **changes):
    given = {"src": src, "dst": ROW, "groups": al.Spec((5,), "int32"), "tile": Local(32), "gain": (2, 0.5), "k": 3}
    return (given | changes).values()


def test_buffers_scalars_local_memory_and_options(opencl):
    g, expected = al.Graph(), FLOATS[0].reshape(5, 8)[:, ::-1].ravel() * 2 + 300.5
    x = al.copy(g.input("x", (40,), "float32"), target="opencl")
    dst, groups = reverse(*reverse_arguments(x), **GOOD)
    for name, value in {"dst": al.add(dst, 0), "groups": groups, "x": x}.items():
        g.output(name, value)
    results = g.compile()(FLOATS[0])
    assert_array_equal(results["dst"], expected)
    assert_array_equal(results["x"], FLOATS[0])  # though the kernel wrote to its input
    assert results["groups"].tolist() == [8] * 5
    assert not reverse(*reverse_arguments(Updated(FLOATS[0])), **GOOD)[0].any()


@pytest.mark.parametrize("image", [GREY, RGBA], ids=["grey", "rgba"])
@pytest.mark.parametrize("on", [None, "opencl"])
def test_an_image_kernel_in_a_graph(opencl, image, on):
    g, spec = al.Graph(), al.Spec(image.shape, "uint8")
    x = al.bitwise_not(g.input("x", image.shape, "uint8"))
    g.output("y", al.bitwise_not(shift(x, Sampler(addressing="clamp_to_edge"), spec, 3)))
    assert_array_equal(g.compile(on)(image)["y"], image[:, np.minimum(np.arange(40) + 3, 39)])
    for picture in (image, Image(image, normalized=True)):
        np.testing.assert_allclose(as_floats(picture, al.Spec(image.shape, "float32")), image / 255, rtol=1e-6)


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"src": GREY}, {}, r"argument 1 \(float\* src\): expected an array of float32, got uint8"),
        ({"src": 1.0}, {}, "argument 1 .*expected an array"),
        ({"tile": 32}, {}, r"argument 4 .*expected Local\(bytes\)"),
        ({"gain": 2}, {}, "argument 5 .*expected 2 numbers"),
        ({"k": 256}, {}, "argument 6 .*expected a number that uint8 holds, got 256"),
        ({"k": GREY}, {}, "argument 6 .*expected a number"),
        ({"more": 1}, {}, r"expected 6 arguments \(float\* src, .*got 7"),
        ({}, {"local_size": 7}, r"local_size: expected sides that divide \(40,\)"),
        ({}, {"global_size": -1}, "global_size: expected one to three whole numbers"),
    ],
)
def test_arguments_are_checked_against_the_signature(opencl, changes, options, message):
    with pytest.raises(al.ValidationError, match=f"reverse: {message}"):
        reverse(*reverse_arguments(**{"src": FLOATS[0]} | changes), **GOOD | options)


def test_images_that_cannot_be(opencl, monkeypatch):
    import pyopencl

    spec, kernel = al.Spec(GREY.shape, "uint8"), OpenCLKernel(IMAGES, "shift")
    with pytest.raises(al.ValidationError, match=r"argument 1 .*an image of 1, 2 or 4 channels"):
        kernel(RGBA[..., :3], Sampler(), spec, 0)
    with pytest.raises(al.ValidationError, match=r"argument 1 .*an array to read"):
        kernel(spec, Sampler(), GREY, 0)
    with pytest.raises(al.ValidationError, match="no such kernel, only "):
        OpenCLKernel(IMAGES, "shove")(spec)
    monkeypatch.setattr(pyopencl, "get_supported_image_formats", lambda *_: [])
    with pytest.raises(al.TargetUnavailable, match="has no images of format R, UNSIGNED_INT8"):
        kernel(GREY, Sampler(), spec, 0)
    monkeypatch.setattr(pyopencl.Device, "image_support", False)
    with pytest.raises(al.TargetUnavailable, match=r"has no images$"):
        kernel(GREY, Sampler(), spec, 0)


def test_a_typo_gives_the_users_own_line(opencl):
    g = al.Graph()
    broken = OpenCLKernel(SOURCE.replace("barrier(CLK_LOCAL_MEM_FENCE)", "tiel[0] = 1"), "reverse", options="-DBONUS=1")
    g.output("y", broken(*reverse_arguments(g.input("x", (40,), "float32")), **GOOD)[0])
    with pytest.raises(al.CompileError, match="node 'reverse_1'") as caught:
        g.compile()
    assert re.search(r":7:\d+:.*tiel", str(caught.value))
    with pytest.raises(al.TargetUnavailable, match=r"node 'reverse_1'.*does not have a CPU kernel"):
        g.compile("cpu")

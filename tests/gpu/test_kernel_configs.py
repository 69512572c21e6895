"""The forms of OpenCL kernels that small examples do not take by themselves: wide, tuned, and for small limits."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import anylane as al
from support.declared import IS_THOROUGH, as_tuple, examples, spec, tolerance
from support.forcing import forced
from support.sweep import assert_all_match

pytestmark = pytest.mark.slow

# Operators that have more than one form, or whose work-items work together.
WITH_FORMS = ["add", "convert_depth", "convert_color", "gaussian_blur", "box_blur", "sobel", "dilate", "median_blur"]
WITH_FORMS += ["filter2d", "resize", "remap", "warp_affine", "gemm", "conv", "fully_connected", "max_pool", "softmax"]
HOWS = ["wide", "wide,far,seed=1,limit=16", "wide,limit=64", "limit=1"]


def check(operator, example):
    expected = as_tuple(operator(*example.args, **example.options, target="reference"))
    got = operator(*example.args, **example.options, target="opencl")
    assert_all_match(got, expected, tolerance(operator, example), f"{operator.__name__} {example.options}")


@pytest.mark.parametrize("how", HOWS)
@pytest.mark.parametrize("name", WITH_FORMS)
def test_examples(opencl, name, how):
    every, turn = examples(name), HOWS.index(how)
    step = 1 if IS_THOROUGH else -(-len(every) // (1 if turn else 3))
    with forced(how):
        for example in every[::-1][turn % step :: step]:
            check(getattr(al, name), example)


@pytest.mark.parametrize("border", ["constant", "replicate", "reflect", "reflect101", "wrap"])
def test_wide_filters_at_each_border(opencl, border):
    image = np.random.default_rng(0).integers(0, 256, (37, 96), np.uint8)
    with forced("wide"):
        for operator, size in ((al.gaussian_blur, 5), (al.sobel, 3), (al.dilate, 3)):
            plan = operator.configure(spec(image), size, border=border, border_value=7, target="opencl")
            assert "stencil" in plan.kernels[0].name
            assert_array_equal(plan(image), operator(image, size, border=border, border_value=7, target="reference"))


@pytest.mark.parametrize(
    ("shape", "outputs", "kernel"), [((2, 64, 33, 35), 68, "winograd_back"), ((1, 256, 3, 3), 8, "gather_parts")]
)
def test_convolutions_of_several_kernels(opencl, monkeypatch, shape, outputs, kernel):
    rng, device = np.random.default_rng(0), al.to_device([0])._device
    monkeypatch.setattr(device, "info", device.info._replace(compute_units=100))
    src, weights, bias = (rng.standard_normal(s, np.float32) for s in (shape, (outputs, shape[1], 3, 3), outputs))
    with forced("wide"):
        plan = al.conv.configure(spec(src), weights, bias, padding=1, target="opencl")
    expected = al.conv(src, weights, bias, padding=1, target="reference")
    assert kernel in [each.name for each in plan.kernels]
    assert np.abs(plan(src) - expected).max() <= 1e-4 * np.abs(expected).max()


def test_a_hint_sets_the_work_group(opencl):
    image = np.random.default_rng(0).integers(0, 256, (50, 60), np.uint8)
    plan = al.resize.configure(spec(image), (33, 44), target="opencl", work_group=(4, 2))
    graph = al.Graph()
    graph.output("y", al.resize(graph.input("x", image.shape, "uint8"), (33, 44)).work_group(2, 8))
    compiled = graph.compile("opencl")
    too_large = al.resize.configure(spec(image), (33, 44), target="opencl", work_group=(1024, 1024))
    assert [each.kernels[0].tile for each in (plan, compiled)] == [(4, 2), (2, 8)]
    assert_array_equal([plan(image), compiled(image)["y"], too_large(image)], [al.resize(image, (33, 44))] * 3)
    with pytest.raises(al.ValidationError, match="work_group"):
        al.resize.configure(spec(image), (33, 44), target="opencl", work_group=(0, 1))

"""OpenCL kernels whose work is shared among lanes, work-groups or launches, on arrays large enough to need several."""

import numpy as np
import pytest

import anylane as al
from anylane._core.declaration import Example
from anylane._operators.common.example_data import random_image, random_scene, with_special_values
from anylane._operators.detection.nms import random_boxes
from support.declared import IS_THOROUGH, as_tuple, tolerance
from support.forcing import forced
from support.sweep import assert_all_match

pytestmark = pytest.mark.slow


def cases():
    rng = np.random.default_rng(0)
    grey, rgb, scene = (
        *(random_image(rng, s, "uint8") for s in ((75, 304), (2, 41, 80, 3))),
        random_scene(rng, (75, 304)),
    )
    real, sparse, even = random_image(rng, (75, 304), "float32"), grey > 3, grey > 110
    yield "mean_deviation", Example(grey[:, :299], mask=even[:, :299])
    yield "min_max", Example(np.clip(grey, 9, 200), mask=even)
    yield "min_max", Example(with_special_values(rng, real.copy()))
    yield "mean_deviation", Example(random_image(rng, (2, 75, 130, 3), "int16"), mask=even[:, :130])
    yield "mean_deviation", Example(real + np.float32(1e4))
    yield "norm", Example(real, real[::-1])
    yield "norm", Example(grey, kind="max")
    yield "integral", Example(random_image(rng, (2, 530, 7, 3), "uint8"))
    yield "joint_histogram", Example(rgb, 8)
    yield "joint_histogram", Example(rgb, 16)
    yield "clahe", Example(scene, 2.0, (2, 3))
    yield "auto_threshold", Example(scene)
    yield "connected_components", Example(even, 4)
    yield "connected_components", Example(~even, order="blocks")
    yield "region_statistics", Example(np.int32(scene // 40))
    for connectivity, step in ((4, 90), (8, 50)):
        yield "flood_fill", Example(grey, (150, 40), step, mask=~sparse, connectivity=connectivity)
    yield "flood_fill", Example(scene, (150, 40), 50, 90, relative_to="seed")
    for metric in ("l2", "l1", "chamfer5"):
        yield "distance_transform", Example(random_image(rng, (2, 75, 304, 1), "uint16") > 40, metric)
    yield "moments", Example(grey)
    yield "fast_corners", Example(grey, 40)
    yield "harris_corners", Example(grey, 400, quality=1e-4, min_distance=6)
    yield "harris_response", Example(grey, 4, size=5, border="constant", border_value=9)
    yield "match_descriptors", Example(grey[:7, :32], grey[:, :288].reshape(-1, 32), 3)
    yield (
        "match_template",
        Example(np.full((262, 266), 255, np.uint8), np.full((260, 261), 254, np.uint8), method="sqdiff"),
    )
    yield "top_k", Example(np.int64(grey[:10]).reshape(1, -1), 1500)
    yield "nms_boxes", Example(random_boxes(rng, 1500), rng.random(1500, np.float32), 0.4)
    chain = np.float32([0, 0, 10, 10]) + np.arange(600, dtype=np.float32)[:, None] * np.float32([3, 0, 3, 0])
    yield "nms_boxes", Example(chain, np.ones(600, np.float32))
    yield "gaussian_blur", Example(rgb, 21, border="wrap")
    yield "box_blur", Example(random_image(rng, (70, 530, 2), "int16"), (9, 40), border="constant", border_value=-7)
    yield "filter2d", Example(real[:, :301], rng.normal(0, 1, (4, 3)), border="constant")
    yield "median_blur", Example(grey, 5)
    yield "median_blur", Example(rgb, (7, 11), border="constant", border_value=(1, 2, 250))
    for src in (grey, rgb):
        yield "pyramid_down", Example(src, border="wrap")
        yield "rotate", Example(src, 90)
    yield "pyramid_up", Example(rgb, (81, 160))
    yield "pad", Example(rgb, (1, 2, 3, 5), border_value=(1, 2, 3))
    yield "convert_color", Example(grey, "bayer_grbg", "rgb")


CASES = list(cases())
HOWS = ["wide", "wide,far,limit=64", "limit=16", "wide,limit=1"]


@pytest.mark.parametrize("how", HOWS if IS_THOROUGH else HOWS[:1])
@pytest.mark.parametrize(("name", "example"), CASES, ids=[name for name, _ in CASES])
def test_the_result_is_the_references(opencl, name, example, how):
    operator = getattr(al, name)
    expected = as_tuple(operator(*example.args, **example.options, target="reference"))
    with forced(how):
        got = operator(*example.args, **example.options, target="opencl")
    assert_all_match(got, expected, tolerance(operator, example), name)


def test_an_element_wise_operator_writes_over_its_argument(opencl, monkeypatch):
    total, frame = al.to_device(np.float32([1, 2, 3])), al.to_device(np.uint8([4, 5, 6]))
    plan = al.accumulate.configure(al.Spec((3,), "float32"), al.Spec((3,), "uint8"), target="opencl")
    plan(total, frame, out=total)
    with monkeypatch.context() as patch:
        patch.setattr(total._device, "allocate", None)
        plan(total, frame, out=total)
    assert total.numpy().tolist() == [9, 12, 15]

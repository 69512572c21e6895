"""The layers' references, against ONNX Runtime with random attributes, and against OpenVINO's detection layers."""

import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import anylane as al
from anylane._operators.common.example_data import random_tensor
from anylane._operators.detection.nms import random_boxes
from anylane.onnx import InferenceSession
from support.machine import require
from support.networks import Net, peer


def ints(rng, low, high, count):
    return rng.integers(low, high + 1, count).tolist()


def padding(rng, sizes):
    automatic = rng.choice(["NOTSET"] * 4 + ["VALID", "SAME_UPPER", "SAME_LOWER"])
    if automatic == "NOTSET":
        return {"pads": [int(rng.integers(size)) for size in sizes * 2]}
    return {"auto_pad": str(automatic)}


def conv(net, rng, x, axes, kind="Conv"):
    sizes, groups = ints(rng, 1, 3, axes), int(rng.choice([1, 2, 6]))
    options = {"strides": ints(rng, 1, 3, axes), "group": groups} | padding(rng, sizes)
    options |= {"dilations": ints(rng, 1, 2, axes)} if "pads" in options else {}
    if kind == "Conv":
        return net.Conv(x, random_tensor(rng, 12, 6 // groups, *sizes), random_tensor(rng, 12), **options)
    if "pads" in options:
        options["output_padding"] = [int(rng.integers(stride)) for stride in options["strides"]]
    else:  # with a smaller window ONNX Runtime leaves the end off
        sizes = list(map(max, sizes, options["strides"]))
    return net.ConvTranspose(x, random_tensor(rng, 6, 2, *sizes), random_tensor(rng, 2 * groups), **options)


def pool(net, rng, x, axes, kind):
    sizes = ints(rng, 2, 3, axes)
    options = {"kernel_shape": sizes, "strides": ints(rng, 1, 2, axes)} | padding(rng, sizes)
    options |= {"ceil_mode": int(rng.integers(2))} if "pads" in options else {}
    if kind == "MaxPool":
        return net.MaxPool(x, outputs=2, storage_order=int(rng.integers(2)), **options)
    return net.AveragePool(x, count_include_pad=int(rng.integers(2)), **options)


def resize(net, rng, x, axes):
    coordinates = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric", "half_pixel_symmetric"]
    options = {
        "mode": rng.choice(["nearest", "linear", "cubic"][: 1 + axes]),
        "coordinate_transformation_mode": rng.choice(coordinates),
    }
    options["nearest_mode"] = rng.choice(["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])
    return net.Resize(x, "", np.float32([1, 1, *rng.choice([0.5, 2, 4, 0.25], axes)]), **options)


def old_resize(net, rng, x, axes):
    net.opset = int(rng.choice([9, 10]))
    scales = np.float32([1, 1, *rng.choice([2, 4, 1.25] + [0.4] * (net.opset == 10), axes)])
    return (net.Resize if net.opset == 10 else net.Upsample)(x, scales, mode=rng.choice(["nearest", "linear"][:axes]))


def grid_sample(net, rng, x, axes):
    options = {
        "mode": rng.choice(["nearest", "bilinear", "bicubic"]),
        "padding_mode": rng.choice(["zeros", "border", "reflection"]),
    }
    x = x if axes == 2 else net.Unsqueeze(x, [2])
    reach = (
        1 if tuple(options.values()) == ("bicubic", "border") else 3
    )  # beyond that it differs from PyTorch, and from us
    return net.GridSample(
        x,
        random_tensor(rng, 2, 4, 5, 2) * np.float32(reach * 0.85),
        align_corners=int(rng.integers(2)) * (axes == 2),
        **options,
    )


def roi_align(net, rng, x, axes):
    options = {
        "sampling_ratio": int(rng.integers(3)),
        "coordinate_transformation_mode": rng.choice(["half_pixel", "output_half_pixel"]),
    }
    arrays = x if axes == 2 else net.Unsqueeze(x, [2]), random_boxes(rng, 7, side=30) - 4, rng.integers(0, 2, 7)
    return net.RoiAlign(
        *arrays, mode=rng.choice(["avg", "max"]), output_height=2, output_width=3, spatial_scale=0.5, **options
    )


def old_forms(net, rng, x, axes):
    """Attributes that later opsets made into inputs."""
    net.opset = 9
    x = net.Slice(
        net.Pad(x, pads=ints(rng, 0, 2, 2 * axes + 4), mode=rng.choice(["edge", "constant"]), value=0.5),
        starts=[1],
        ends=[99],
        axes=[2],
    )
    parts = net.Split(net.Softmax(net.Clip(x, min=-0.5, max=0.7), axis=int(rng.integers(3))), outputs=1, axis=1)
    values, indices = net.TopK(
        net.Squeeze(net.ReduceL2(net.Unsqueeze(parts, axes=[0]), axes=[1, 2]), axes=[0, 1]), k=1, outputs=2
    )
    return net.Dropout(values), net.Shape(indices)


def slices(net, rng, x, axes):
    return net.Slice(x, ints(rng, -20, 20, 2), ints(rng, -20, 20, 2), [-1, 1], rng.choice([-3, -1, 1, 2], 2))


MAKERS = {
    "Conv": conv,
    "ConvTranspose": lambda *args: conv(*args, "ConvTranspose"),
    "MaxPool": lambda *args: pool(*args, "MaxPool"),
    "AveragePool": lambda *args: pool(*args, "AveragePool"),
} | {each.__name__: each for each in (resize, old_resize, grid_sample, roi_align, old_forms, slices)}


@pytest.mark.parametrize("name", MAKERS)
def test_against_onnx_runtime(name):
    for seed in range(60):
        net, rng, axes = Net(opset=19), np.random.default_rng(seed), 1 + (seed % 3 > 0)
        feed = {"x": random_tensor(rng, 2, 6, *ints(rng, 9, 14, axes))}
        outputs = MAKERS[name](net, rng, net.input("x", feed["x"].shape), axes)
        model = net.model(*([outputs] if isinstance(outputs, str) else outputs))
        for got, expected in zip(
            InferenceSession(model, target="reference").run(None, feed), peer(model, feed), strict=True
        ):
            assert got.shape == expected.shape, (seed, net.nodes)
            assert_allclose(got, expected, atol=2e-5, err_msg=f"{seed} {net.nodes}")


@pytest.fixture(scope="module")
def openvino():
    """Calls an operator's maker with a parameter for each float array, and runs the result."""
    sys.modules["openvino_telemetry"] = None  # so that it reports nothing
    try:
        import openvino as ov
        import openvino.opset13 as ops
    except ImportError:
        require(False, "OpenVINO")

    def run(name, *args, **options):
        arrays = {n: arg for n, arg in enumerate(args) if isinstance(arg, np.ndarray) and arg.dtype == np.float32}
        inputs = {n: ops.parameter(array.shape, np.float32) for n, array in arrays.items()}
        node = getattr(ops, name)(*(inputs.get(n, arg) for n, arg in enumerate(args)), **options)
        model = ov.Model([ops.result(each) for each in node.outputs()], list(inputs.values()))
        return (
            ov.Core().compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})(list(arrays.values())).to_tuple()
        )

    return run


@pytest.fixture
def rng():
    return np.random.default_rng(5)


@pytest.mark.parametrize(("step", "clip", "flip"), [(None, False, True), (16.0, True, False)])
def test_prior_boxes(openvino, step, clip, flip):
    sides, variance = (np.int64([5, 7]), np.int64([80, 100])), [0.1, 0.1, 0.2, 0.2]
    constants = list(map(sys.modules["openvino.opset13"].constant, sides))
    shared = {"step": step or 0.0, "offset": 0.5, "clip": clip, "variance": variance}
    options = {
        "min_size": [20.0, 30.0],
        "max_size": [40.0, 60.0],
        "aspect_ratio": [2.0, 1.0, 3.0],
        "flip": flip,
        "scale_all_sizes": True,
    }
    ours = {"step": step, "clip": clip, "variance": variance}
    got = al.prior_box(*sides, [20, 30], max_sizes=[40, 60], aspect_ratios=[2, 1, 3], flip=flip, **ours)
    assert_allclose(got, openvino("prior_box", *constants, shared | options)[0], atol=1e-6)
    (expected,) = openvino("prior_box_clustered", *constants, shared | {"width": [9.0, 44.0], "height": [30.0, 12.5]})
    assert_allclose(al.prior_box_clustered(*sides, [9, 44], [30, 12.5], **ours), expected, atol=1e-6)


def assert_same_detections(results, image, expected):
    """`expected` has rows of label, score and box, in any order."""
    boxes, scores, labels, count = (each[image] for each in results)
    assert count == len(expected) > 5
    assert_allclose(np.column_stack([labels, scores, boxes])[:count], expected[np.argsort(-expected[:, 1])], atol=2e-5)


@pytest.mark.parametrize(
    ("sets", "coding", "clip", "has_variances", "limit"),
    [(1, "center_size", None, True, 200), (5, "center_size", "before", False, 30), (1, "corner", "after", True, 30)],
)
def test_detection_output(openvino, rng, sets, coding, clip, has_variances, limit):
    priors = al.prior_box((5, 5), (100, 100), [30], aspect_ratios=[2], variance=[0.1, 0.1, 0.2, 0.2])[
        : 1 + has_variances
    ]
    locations, scores = random_tensor(rng, 2, 200 * sets), al.softmax(random_tensor(rng, 2, 50, 5) * 4).reshape(2, -1)
    options = {
        "keep_top_k": [limit],
        "nms_threshold": 0.45,
        "top_k": 20,
        "confidence_threshold": 0.1,
        "normalized": True,
    }
    options |= {"code_type": f"caffe.PriorBoxParameter.{coding.upper()}", "share_location": sets == 1}
    options |= {
        "variance_encoded_in_target": not has_variances,
        "clip_before_nms": clip == "before",
        "clip_after_nms": clip == "after",
    }
    rows = openvino("detection_output", locations, scores, priors[None], options)[0][0, 0]
    rows = rows[: np.argmax(np.append(rows[:, 0], -1) < 0)]
    got = al.detection_output(locations, scores, priors, limit, threshold=0.1, candidates=20, coding=coding, clip=clip)
    for image in range(2):
        assert_same_detections(got, image, rows[rows[:, 0] == image, 1:])


@pytest.mark.parametrize(("whole_pixels", "limit"), [(True, 100), (False, 12)])
def test_box_nms_with_limit(openvino, rng, whole_pixels, limit):
    boxes, scores = random_boxes(rng, 2, 60, side=40), rng.random((2, 60, 4), np.float32) ** 2
    options = {
        "iou_threshold": 0.3,
        "score_threshold": 0.05,
        "keep_top_k": limit,
        "background_class": 0,
        "normalized": not whole_pixels,
    }
    rows, _, counts = openvino("multiclass_nms", boxes, scores.transpose(0, 2, 1).copy(), **options)
    got = al.box_nms_with_limit(boxes, scores, limit, background=0, whole_pixels=whole_pixels)
    for image, expected in enumerate(np.split(rows[: counts.sum()], counts[:1])):
        assert_same_detections(got, image, expected)


def test_proposal(openvino, rng):
    arrays = rng.random((1, 18, 9, 12), np.float32), random_tensor(rng, 1, 36, 9, 12) / 2, np.float32([144, 192, 1.5])
    options = {
        "base_size": 16,
        "pre_nms_topn": 300,
        "post_nms_topn": 60,
        "feat_stride": 16,
        "min_size": 16,
    }
    options = {name: np.uint32(value) for name, value in options.items()} | {"nms_thresh": 0.7}
    rows, chances = openvino("proposal", *arrays, options | {"ratio": [0.5, 1.0, 2.0], "scale": [2.0, 4.0, 8.0]})
    boxes, scores, count = al.proposal(*arrays, 60, candidates=300, scales=(2, 4, 8), min_size=16)
    assert count == 60
    assert_allclose(boxes[0], rows[:, 1:], atol=1e-3)
    assert_array_equal(scores[0], chances)


def test_roi_pooling(openvino, rng):
    src, boxes, images = random_tensor(rng, 2, 18, 14, 17), random_boxes(rng, 30, side=70), rng.integers(0, 2, 30)
    rows = np.column_stack([images, boxes]).astype(np.float32)
    assert_array_equal(
        al.roi_pool(src, boxes, (3, 2), images, scale=0.25), openvino("roi_pooling", src, rows, [3, 2], 0.25, "max")[0]
    )
    src = random_tensor(rng, 2, 32, 14, 17)  # with four bins, both sides' edges are exact
    (expected,) = openvino("psroi_pooling", src, rows, 2, 4, 0.25, 1, 1, "average")
    assert_allclose(al.ps_roi_pool(src, boxes, 4, images, scale=0.25), expected, atol=1e-6)


@pytest.mark.parametrize("softmax", [False, True])
def test_yolo(openvino, rng, softmax):
    src = random_tensor(rng, 2, 36, 6, 8) * 4
    (expected,) = openvino("region_yolo", src, 4, 7, 3, softmax, [0, 1, 2], 1, 3)
    assert_allclose(al.region_yolo(src, 7, softmax=softmax), expected.reshape(src.shape), atol=1e-6)
    assert_array_equal(al.reorg_yolo(src, 2), openvino("reorg_yolo", src, [2])[0])


@pytest.mark.parametrize("merge", [False, True])
def test_ctc_greedy_decode(openvino, rng, merge):
    scores, lengths = random_tensor(rng, 3, 40, 4), np.int32([40, 1, 23])
    for got, expected in zip(
        al.ctc_greedy_decode(scores, lengths, merge=merge),
        openvino("ctc_greedy_decoder_seq_len", scores, lengths, merge_repeated=merge),
        strict=True,
    ):
        assert_array_equal(got, expected)

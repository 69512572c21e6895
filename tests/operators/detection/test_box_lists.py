"""Detection returns every box unless a limit is named, in memory that follows the boxes and in interruptible steps."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import anylane as al
from anylane._operators.detection import greedy_nms
from anylane._operators.detection.nms import random_boxes
from anylane._runtimes.cpu.steps import TIME_SLICE_NANOSECONDS, unpack
from anylane.onnx import InferenceSession
from support.networks import Net, peer
from support.replay import counting_lowerings


def disjoint_boxes(count):
    """A row of boxes that do not touch, in coordinates from 0 to 1: (1, count, 4)."""
    left = np.arange(count, dtype=np.float32) / count
    return np.stack([left, 0 * left, left + 0.5 / count, 0 * left + 1], -1)[None]


def scores_for(count, passing):
    """Falling scores for the first `passing` boxes, and NaN for the others."""
    return np.where(np.arange(count) < passing, np.linspace(1, 0.5, count), np.nan).astype(np.float32)


def suppression_case(passing):
    return al.non_max_suppression, [disjoint_boxes(1100), scores_for(1100, passing)[None, None]], {}


def box_nms_case(passing):
    return al.box_nms_with_limit, [disjoint_boxes(450), scores_for(450, passing)[None, :, None]], {}


def detection_output_case(passing):
    arrays = np.zeros((1, 1800), np.float32), scores_for(450, passing)[None], disjoint_boxes(450).reshape(1, -1)
    return al.detection_output, arrays, {}


def proposal_case(passing):
    scores = np.tile(scores_for(450, passing).reshape(15, 30), (1, 2, 1, 1))
    arrays = scores, np.zeros((1, 4, 15, 30), np.float32), np.float32([240, 480, 1])
    return al.proposal, arrays, {"ratios": [1], "scales": [0.5]}


CASES = [(suppression_case, 1024), (box_nms_case, 100), (detection_output_case, 200), (proposal_case, 300)]
each_operator = pytest.mark.parametrize(("case", "capacity"), CASES)


def assert_same(got, expected):
    for one, other in zip(got, expected, strict=True):
        assert_array_equal(one, other, strict=True)


@each_operator
def test_a_call_returns_every_box(case, capacity, target):
    for passing in (3, 1100 if capacity > 450 else 450, 0):
        operator, arrays, options = case(passing)
        *lists, count = operator(*arrays, **options)
        assert count.item() == passing
        assert {each.shape[count.ndim] for each in lists} == {passing}
        if count.ndim:
            assert_array_equal(lists[1][0], scores_for(450, passing)[:passing])
        else:
            assert_array_equal(lists[0][:, 2], range(passing))


@each_operator
def test_a_graph_raises_only_beyond_its_capacity(case, capacity, target):
    operator, full, options = case(capacity)
    graph = al.Graph()
    inputs = [graph.input(f"input{index}", array.shape, array.dtype) for index, array in enumerate(full)]
    graph.output("count", operator(*inputs, **options)[-1])
    graph.output("limited", operator(*inputs, 7, **options)[-1])
    compiled = graph.compile()
    assert {name: count.item() for name, count in compiled(*full).items()} == {"count": capacity, "limited": 7}
    with pytest.raises(al.ValidationError, match=f"node .* fixed capacity of {capacity} .* Give limit="):
        compiled(*case(capacity + 1)[1])


def test_long_lists_from_new_counts_of_boxes_are_bound(tracing_target):
    def listed(count):
        return al.box_nms_with_limit(disjoint_boxes(count), scores_for(count, 150)[None, :, None])[1][0]

    al.box_nms_with_limit.clear_programs()
    for count in (451, 453):
        listed(count)
    with counting_lowerings() as lowerings:
        listed(455)
        assert_array_equal(listed(457), scores_for(457, 150)[:150])
        assert_array_equal(listed(459), scores_for(459, 150)[:150])
    assert lowerings.call_count == 0


def test_a_bound_call_reports_an_overflow_of_out_as_a_lowered_one_does(tracing_target):
    al.box_nms_with_limit.clear_programs()
    message = "box_nms_with_limit found 101 or more, and has a fixed capacity of 100 in a graph or with out="
    for count in (451, 453, 455):
        arrays = disjoint_boxes(count), scores_for(count, 150)[None, :, None]
        out = tuple(np.empty(spec.shape, spec.dtype) for spec in al.box_nms_with_limit.validate(*arrays).output)
        with counting_lowerings() as lowerings, pytest.raises(al.ValidationError, match=message):
            al.box_nms_with_limit(*arrays, out=out)
    assert lowerings.call_count == 0


def test_a_graph_can_be_timed_for_auto():
    _, arrays, _ = suppression_case(5)
    graph = al.Graph()
    inputs = [graph.input(name, array.shape, array.dtype) for name, array in zip(("boxes", "scores"), arrays)]
    graph.output("count", al.non_max_suppression(*inputs)[1])
    assert graph.compile("auto")(*arrays)["count"] == 5


def test_zeros_follow_a_list_that_keeps_every_box(target):
    boxes = disjoint_boxes(3) + 1
    found, *_ = al.box_nms_with_limit(boxes, scores_for(3, 3)[None, :, None], 5)
    assert_array_equal(found, np.pad(boxes, ((0, 0), (0, 2), (0, 0))))


def test_one_class_in_coordinates_from_0_to_1(target):
    boxes = np.float32([[[0.1, 0.1, 0.3, 0.3], [0.4, 0.4, 0.6, 0.6]]])
    found, _, labels, _ = al.box_nms_with_limit(boxes, np.float32([[[0.9], [0.8]]]))
    assert_array_equal(found, boxes)
    assert labels.tolist() == [[0, 0]]


@pytest.mark.parametrize("limit", [None, 30])
def test_suppression_resumes_across_batches_and_steps(target, monkeypatch, limit):
    monkeypatch.setattr(greedy_nms, "_SLICE_UNITS", 30000)
    monkeypatch.setattr(greedy_nms, "_BATCH_ENTRIES", 600)
    rng = np.random.default_rng(0)
    boxes, scores = random_boxes(rng, 2, 700), rng.integers(0, 9, (2, 700, 3)).astype(np.float32)
    plan = al.box_nms_with_limit.configure(al.Spec(boxes.shape, "float32"), scores, limit, overlap=0.6)
    assert_same(plan(boxes), al.box_nms_with_limit(boxes, scores, limit, overlap=0.6, target="reference"))


@pytest.mark.parametrize(
    ("operator", "shapes", "options"),
    [
        (al.top_k, [(9_000_000,)], {"k": 9_000_000}),
        (al.non_max_suppression, [(1, 100_000, 4), (1, 1, 100_000)], {"limit": 100_000}),
        (al.ctc_greedy_decode, [(1, 9_000_000, 2)], {}),
        (al.gemm, [(1, 90_000_000), (90_000_000, 2)], {}),
        (al.gemm, [(64, 9_000_000), (9_000_000, 64)], {}),
    ],
)
def test_no_work_item_keeps_ctrl_c_waiting(operator, shapes, options):
    plan = operator.configure(*(al.Spec(shape, "float32") for shape in shapes), **options, target="cpu")
    assert max(step.nanoseconds for step in unpack(plan._whole._words)) <= TIME_SLICE_NANOSECONDS


def onnx_suppression(length, classes):
    net = Net()
    boxes, scores = net.input("boxes", [1, length, 4]), net.input("scores", [1, classes, length])
    return net.model(net.NonMaxSuppression(boxes, scores, [2**63 - 1], np.float32([0.5]), np.float32([0.25])))


def test_an_onnx_list_grows_until_it_fits(target):
    model = onnx_suppression(1500, 3)
    session = InferenceSession(model)
    for passing in (5, 1500, 0):
        feed = {"boxes": disjoint_boxes(1500), "scores": np.tile(np.nan_to_num(scores_for(1500, passing)), (1, 3, 1))}
        assert_same(session.run(None, feed), peer(model, feed))


def test_onnx_memory_follows_the_candidates():
    rng = np.random.default_rng(0)
    feed = {"boxes": random_boxes(rng, 1, 252_000), "scores": np.zeros((1, 80, 252_000), np.float32)}
    feed["scores"].flat[rng.integers(0, 80 * 252_000, 200)] = rng.uniform(0.3, 1, 200)
    model = onnx_suppression(252_000, 80)
    InferenceSession(onnx_suppression(9, 2), target="cpu")  # so that compiling is not counted
    tracemalloc.start()
    try:
        got = InferenceSession(model, target="cpu").run(None, feed)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert_same(got, peer(model, feed))
    assert peak < feed["scores"].nbytes / 2

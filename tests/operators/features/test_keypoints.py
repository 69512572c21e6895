"""Detectors return every point unless a limit is named. Where shapes are fixed, a list that does not fit raises."""

import json
import pickle
from unittest import mock

import cv2
import numpy as np
import pytest
import skimage.data
from numpy.testing import assert_array_equal

import anylane as al
from anylane._commands.main import main
from anylane._operators.common import variable_length
from anylane._operators.features import keypoints
from support.replay import counting_lowerings

NOISE = np.random.default_rng(0).integers(0, 256, (330, 400), np.uint8)
SPARSE = np.zeros_like(NOISE)
SPARSE[100:130, 100:130] = NOISE[:30, :30]
BLANK = np.zeros_like(NOISE)
WEIGHTS = np.ones((1, 1, 1, 1, 2), np.float32)
ROOMY = 40000  # more points than any detector finds in NOISE


class Case:
    """A detector with options under which NOISE overflows its default capacity, and SPARSE does not."""

    def __init__(self, operator, limit_name, default_capacity, *args, **options):
        self.operator, self.limit_name, self.default_capacity = operator, limit_name, default_capacity
        self.args, self.options = args, options

    def __call__(self, src, limit=None, **more):
        return self.operator(src, *self.args, **self.options, **({self.limit_name: limit} if limit else {}), **more)

    def configure(self, src):
        return self.operator.configure(al.Spec(src.shape, src.dtype), *self.args, **self.options)

    def expected(self, src):
        points, scores, count = self(src, ROOMY, target="cpu")
        assert count.max() < ROOMY
        return points[..., : count.max(), :], scores[..., : count.max()], count


CASES = [
    Case(al.fast_corners, "max_corners", 10000),
    Case(al.harris_corners, "max_corners", 1000),
    Case(al.hog_detect, "max_points", 10000, WEIGHTS, cell=2, threshold=0.5),
]
each_detector = pytest.mark.parametrize("detect", CASES, ids=lambda case: case.operator.__name__)


def assert_same(got, expected):
    for one, other in zip(got, expected, strict=True):
        assert_array_equal(np.asarray(one), other, strict=True)


def counting_runs():
    whole_lists = variable_length._WholeLists
    return mock.patch.object(whole_lists, "run", autospec=True, side_effect=whole_lists.run)


def graph_of(detect, limit=None):
    graph = al.Graph()
    results = detect(al.copy(graph.input("x", NOISE.shape, "uint8")), limit)
    results[0].named("detector")
    for name, value in zip(("points", "scores", "count"), results):
        graph.output(name, value)
    return graph


def test_fast_corners_of_a_textured_frame_are_all_of_opencvs():
    frame = np.tile(skimage.data.gravel(), (3, 4))[:1080, :1920]
    expected = cv2.KeyPoint_convert(cv2.FastFeatureDetector_create(10).detect(frame))
    points, scores, count = al.fast_corners(frame)
    assert count == len(scores) > 10000
    assert_array_equal(points, expected)


@pytest.mark.parametrize("distance", [1, 4.5])
def test_harris_corners_of_a_textured_photo_are_all_of_opencvs(target, distance):
    photo = np.pad(skimage.data.gravel(), 8)
    expected = cv2.goodFeaturesToTrack(photo, 0, 1e-3, distance, useHarrisDetector=True).reshape(-1, 2)
    points, scores, count = al.harris_corners(photo, quality=1e-3, min_distance=distance)
    assert count > 1000 and (np.diff(scores) <= 0).all()
    assert sorted(points.tolist()) == sorted(expected.tolist())


@each_detector
def test_calls_and_plans_return_whole_lists(target, detect):
    plan = detect.configure(NOISE)
    assert detect.expected(NOISE)[2] > detect.default_capacity > detect.expected(SPARSE)[2] > 0
    for image in (SPARSE, NOISE, BLANK):
        assert_same(detect(image), detect.expected(image))
        assert_same(plan(image), detect.expected(image))
    assert_same(pickle.loads(pickle.dumps(plan))(NOISE), detect.expected(NOISE))


@each_detector
def test_long_lists_of_new_sizes_are_bound_and_run_once(tracing_target, detect):
    detect.operator.clear_programs()
    frames = [NOISE[: len(NOISE) - 4 * step] for step in range(8)]
    expected = [detect.expected(frame) for frame in frames]
    for frame in frames[:4]:
        detect(frame)
    with counting_lowerings() as lowerings, counting_runs() as runs:
        for frame, lists in zip(frames[4:], expected[4:]):
            assert lists[2] > detect.default_capacity
            assert_same(detect(frame), lists)
    assert (lowerings.call_count, runs.call_count) == (0, 4)


def test_a_repeated_call_gives_up_the_capacity_of_another_image():
    dense = {"threshold": 0, "suppress": False}
    al.fast_corners.clear_programs()
    assert al.fast_corners(NOISE, **dense)[2] > 40000
    with counting_runs() as runs:
        first, second = (al.fast_corners(SPARSE[1:], **dense) for _ in range(2))
    capacities = [call.args[0]._capacity.entries for call in runs.call_args_list]
    assert capacities[0] > 40000 and capacities[-1] == 10000
    assert_same(first, second)


def test_the_capacity_of_another_image_never_fails_a_call(monkeypatch):
    def refuse_long_lists(self, build, *arguments, real=keypoints.Detector.join_lists):
        if self.capacity > self.default_capacity:
            raise al.ResourceError("out of memory")
        real(self, build, *arguments)

    expected = CASES[0].expected(SPARSE[1:])
    al.fast_corners.clear_programs()
    al.fast_corners(NOISE)
    monkeypatch.setattr(keypoints.Detector, "join_lists", refuse_long_lists)
    assert_same(al.fast_corners(SPARSE[1:], target="cpu"), expected)


@each_detector
def test_a_stream_returns_whole_lists(target, detect):
    frames = [SPARSE, NOISE, BLANK, SPARSE]
    for results, frame in zip(detect.configure(NOISE).stream(frames), frames, strict=True):
        assert_same(results, detect.expected(frame))


@each_detector
def test_a_batch_is_padded_to_its_longest_list(target, detect):
    batch = np.stack([SPARSE, NOISE, BLANK])[..., None]
    points, _, counts = results = detect(batch)
    assert_same(results, detect.expected(batch))
    assert_array_equal((~np.isnan(points[..., 0])).sum(1), counts)


@each_detector
@pytest.mark.parametrize("shape", [(0, 9), (1, 1), (0, 9, 9, 1)])
def test_an_empty_or_tiny_image_has_no_points(target, detect, shape):
    points, scores, count = detect(np.zeros(shape, np.uint8))
    assert (points.shape, scores.shape) == ((*count.shape, 0, 2), (*count.shape, 0)) and not count.any()


@each_detector
def test_whole_lists_stay_on_the_device(opencl, detect):
    for image in (NOISE, BLANK):
        results = detect(al.to_device(image, "opencl"))
        assert all(isinstance(result, al.DeviceTensor) for result in results)
        assert_same(results, detect.expected(image))


def test_a_list_without_points_can_be_tracked(target):
    moved, found, errors = al.optical_flow(BLANK, BLANK, al.fast_corners(BLANK)[0])
    assert (moved.shape, found.shape, errors.shape) == ((0, 2), (0,), (0,))


@each_detector
def test_a_named_limit_fixes_the_length(target, detect):
    whole = detect.expected(NOISE)
    points, scores, count = detect(NOISE, 50)
    assert_same((points, scores), (whole[0][:50], whole[1][:50]))
    assert count == (50 if detect.operator is al.harris_corners else whole[2])
    points, _, count = detect(BLANK, 50)
    assert count == 0 and points.shape == (50, 2) and np.isnan(points).all()


@each_detector
def test_out_has_the_default_capacity_and_refuses_to_overflow(target, detect):
    specs = detect.operator.validate(NOISE, *detect.args, **detect.options).output
    assert specs[0].shape == (detect.default_capacity, 2)
    out = tuple(np.empty(spec.shape, spec.dtype) for spec in specs)
    assert_same(detect(SPARSE, out=out), detect(SPARSE, detect.default_capacity))
    with pytest.raises(al.ValidationError, match=f"{detect.operator.__name__} found .* Give {detect.limit_name}="):
        detect(NOISE, out=out)


@each_detector
@pytest.mark.parametrize("fuse", [False, True])
def test_a_graph_names_the_node_that_overflows(target, detect, fuse):
    run = graph_of(detect).compile(fuse=fuse)
    with pytest.raises(al.ValidationError, match=f"node 'detector' .* Give {detect.limit_name}="):
        run(NOISE)
    assert_same(run(SPARSE).values(), detect(SPARSE, detect.default_capacity))
    assert_same(graph_of(detect, 50).compile(fuse=fuse)(NOISE).values(), detect(NOISE, 50))


@each_detector
def test_a_detector_after_tiled_filters_is_checked(detect):
    graph, frame = al.Graph(), np.tile(NOISE, (4, 5))
    filtered = al.dilate(al.erode(graph.input("x", frame.shape, "uint8"), 1), 1)
    graph.output("points", detect(filtered)[0].named("detector"))
    run = graph.compile()
    assert any("+" in name for name in run.nodes)
    with pytest.raises(al.ValidationError, match="node 'detector'"):
        run(frame)


@each_detector
def test_constant_folding_names_the_node_that_overflows(target, detect):
    graph = al.Graph()
    scores = detect(graph.constant(NOISE))[1].named("detector")
    graph.output("y", al.add(scores, graph.input("x", (1,), "float32")))
    with pytest.raises(al.ValidationError, match="node 'detector'"):
        graph.compile()


def test_a_list_that_exactly_fills_a_graphs_capacity_is_accepted(target):
    image = np.zeros((410, 410), np.uint8)
    image[5:405:4, 5:405:4] = 200
    graph = al.Graph()
    graph.output("count", al.fast_corners(graph.input("x", image.shape, "uint8"))[2])
    assert graph.compile()(image)["count"] == 10000


@each_detector
def test_the_debugger_stops_at_an_overflow(target, detect):
    stop = al.debug.Debugger(graph_of(detect), {"x": NOISE}, stop_on_nan=False).run()
    assert (stop.reason, stop.node.name) == ("failed", "detector") and detect.limit_name in stop.node.detail
    debugger = al.debug.Debugger(graph_of(detect), {"x": SPARSE}, stop_on_nan=False)
    assert debugger.run().reason == "finished"
    assert_same(debugger.outputs.values(), detect(SPARSE, detect.default_capacity))


@each_detector
def test_more_points_than_any_list_holds_are_refused(detect, monkeypatch):
    monkeypatch.setattr(variable_length.VariableLength, "max_capacity", detect.default_capacity + 1)
    with pytest.raises(al.ValidationError, match=f"a list holds at most .* Give {detect.limit_name}="):
        detect.configure(NOISE)(NOISE)


@pytest.mark.parametrize("detect", CASES[:2], ids=["fast_corners", "harris_corners"])
def test_the_command_writes_whole_lists(detect, tmp_path, capsys):
    np.save(tmp_path / "noise.npy", NOISE)
    command, expected = ["run", detect.operator.__name__, str(tmp_path / "noise.npy"), "-"], detect.expected(NOISE)
    assert main(command) == 0
    assert json.loads(capsys.readouterr().out)["points"] == expected[0].tolist()
    assert main([*command, "--max-corners", "7"]) == 0
    assert json.loads(capsys.readouterr().out)["points"] == expected[0][:7].tolist()

"""Users' own pyopencl queues and arrays, and streams of frames."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import anylane as al
from support.declared import spec

FRAMES = list(np.random.default_rng(0).integers(0, 256, (9, 40, 52, 3), np.uint8))


@pytest.fixture
def cl(opencl):
    import pyopencl.array

    return pyopencl


@pytest.fixture
def queue(cl):
    return cl.CommandQueue(cl.Context([al.to_device([0]).pyopencl().queue.device]))


def test_work_joins_the_users_queue_and_arrays(cl, queue):
    mine = cl.array.to_device(queue, FRAMES[0])
    into = cl.array.empty_like(mine)
    assert al.absdiff(mine, 9, out=into) is into
    assert_array_equal(into.get(), al.absdiff(FRAMES[0], 9))

    plan = al.absdiff.configure(spec(FRAMES[0]), 9, target=queue)
    shared = plan(mine).pyopencl()
    assert shared.queue == queue
    assert_array_equal(shared.get(), into.get())
    assert_array_equal(plan(FRAMES[1]), al.absdiff(FRAMES[1], 9))
    plan(al.to_device(FRAMES[2], queue), out=mine)
    assert_array_equal(mine.get(), al.absdiff(FRAMES[2], 9))


def test_arrays_and_queues_that_will_not_do(cl, queue):
    mine = cl.array.to_device(queue, FRAMES[0])
    read_only = cl.array.Array(
        queue, mine.shape, mine.dtype, data=cl.Buffer(queue.context, cl.mem_flags.READ_ONLY, 6240)
    )
    too_small = cl.array.Array(queue, mine.shape, mine.dtype, data=cl.Buffer(queue.context, 0, 16))
    for src, out, why in (
        (mine[1:], None, "is a slice"),
        (mine.with_queue(None), None, "has no queue"),
        (too_small, None, "larger than its buffer"),
        (mine, read_only, "may not write"),
        (mine, al.to_device(FRAMES[0]), "tensor on opencl"),
    ):
        with pytest.raises(al.ValidationError, match=why):
            al.absdiff(src, 9, out=out)
    unordered = cl.CommandQueue(queue.context, properties=cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE)
    with pytest.raises(al.TargetUnavailable, match="out of order"):
        al.absdiff(FRAMES[0], 9, target=unordered)


def test_a_plan_streams(target):
    plan = al.absdiff.configure(spec(FRAMES[0]), spec(FRAMES[0]))
    pairs = list(zip(FRAMES, FRAMES[::-1]))
    assert_array_equal(list(plan.stream(pairs)), [plan(*pair) for pair in pairs])
    assert list(plan.stream([])) == []


def test_large_frames_are_staged_by_several_threads(opencl):
    al.set_num_threads(3)
    frame = np.random.default_rng(0).integers(0, 256, (2100, 2101), np.uint8)
    plan = al.absdiff.configure(spec(frame), 9, target="opencl")
    assert_array_equal(list(plan.stream([frame, frame[::-1]])), [plan(frame), plan(frame)[::-1]])


def test_a_graph_streams_frames_from_one_buffer(opencl):
    graph = al.Graph()
    x = graph.input("x", FRAMES[0].shape, "uint8")
    graph.output("near", al.absdiff(x, 9))
    graph.output("small", al.resize(x, (7, 9)))
    compiled, buffer, taken = graph.compile("opencl"), np.empty_like(FRAMES[0]), []

    def camera():
        for frame in FRAMES:
            buffer[...] = frame
            taken.append(1)
            yield {"x": buffer}

    results, ahead = zip(*((result, len(taken)) for result in compiled.stream(camera())))
    assert ahead[:2] == (3, 4)
    for result, frame in zip(results, FRAMES, strict=True):
        assert_array_equal(result["near"], al.absdiff(frame, 9))
        assert_array_equal(result["small"], al.resize(frame, (7, 9)))


def test_frames_before_a_bad_one_are_delivered(opencl):
    plan, got = al.absdiff.configure(spec(FRAMES[0]), 9, target="opencl"), []
    with pytest.raises(al.ValidationError, match=r"absdiff: a: expected"):
        got.extend(plan.stream([*FRAMES[:4], FRAMES[4][1:], FRAMES[5]]))
    assert_array_equal(got, list(map(plan, FRAMES[:4])))
    with pytest.raises(al.ValidationError, match="an iterable"):
        plan.stream(3)
    abandoned = plan.stream(FRAMES)
    next(abandoned), abandoned.close()
    assert_array_equal(plan(FRAMES[0]), got[0])

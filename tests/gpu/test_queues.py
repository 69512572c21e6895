"""Users' own pyopencl queues and arrays, and streams of frames."""

import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import anylane as al
from support.declared import spec
from support.machine import python

FRAMES = list(np.random.default_rng(0).integers(0, 256, (9, 40, 52, 3), np.uint8))
PATIENCE = 60  # Only a test that fails waits this many seconds for an event.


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
    compiled, buffer = graph.compile("opencl"), np.empty_like(FRAMES[0])

    def camera():
        for frame in FRAMES:
            buffer[...] = frame
            yield {"x": buffer}

    for result, frame in zip(compiled.stream(camera()), FRAMES, strict=True):
        assert_array_equal(result["near"], al.absdiff(frame, 9))
        assert_array_equal(result["small"], al.resize(frame, (7, 9)))


def test_a_result_does_not_wait_for_a_later_frame(opencl):
    plan, delivered = al.absdiff.configure(spec(FRAMES[0]), 9, target="opencl"), threading.Semaphore(0)

    def camera():
        for frame in FRAMES:
            yield frame
            assert delivered.acquire(timeout=PATIENCE), "the stream holds a result back"

    for result, frame in zip(plan.stream(camera()), FRAMES, strict=True):
        assert_array_equal(result, plan(frame))
        delivered.release()


def test_two_later_frames_are_under_way_while_a_result_is_in_use(opencl, monkeypatch):
    from anylane._runtimes.opencl.transfers import TransferPipeline

    sent, send, taken = threading.Semaphore(0), TransferPipeline.send, []
    monkeypatch.setattr(TransferPipeline, "send", lambda *arguments: (send(*arguments), sent.release()))
    plan = al.absdiff.configure(spec(FRAMES[0]), 9, target="opencl")
    stream = plan.stream(taken.append(frame) or frame for frame in FRAMES)
    for newly_sent in (3, 1, 1):
        next(stream)
        assert all(sent.acquire(timeout=PATIENCE) for _ in range(newly_sent))
    stream.close()
    assert len(taken) == 5
    assert "anylane-stream" not in [thread.name for thread in threading.enumerate()]


def test_a_stream_closes_while_its_source_is_stalled(opencl, monkeypatch):
    monkeypatch.setattr("anylane._core.streaming._CLOSING_SECONDS", 0)
    stalled, resume, readers = threading.Event(), threading.Event(), []

    def camera():
        yield FRAMES[0]
        readers.append(threading.current_thread())
        stalled.set()
        resume.wait(PATIENCE)
        yield from FRAMES[1:3]

    source = camera()
    stream = al.copy.configure(spec(FRAMES[0]), target="opencl").stream(source)
    next(stream)
    assert stalled.wait(PATIENCE)
    stream.close()
    assert readers[0].is_alive()
    resume.set()
    readers[0].join(PATIENCE)
    assert not readers[0].is_alive()
    assert next(source) is FRAMES[2]


def test_a_source_sees_the_callers_target_and_its_error_comes_last(opencl):
    def camera():
        yield FRAMES[0]
        raise OSError(f"unplugged on {al.current_target()}")

    got = []
    with al.use("reference"), pytest.raises(OSError, match="unplugged on reference"):
        got.extend(al.copy.configure(spec(FRAMES[0]), target="opencl").stream(camera()))
    assert_array_equal(got, FRAMES[:1])


def test_python_exits_cleanly_with_a_stream_open(opencl):
    script = """
        import itertools, numpy as np, anylane as al
        frame = np.ones(1 << 20, np.uint8)
        plan = al.copy.configure(al.Spec(frame.shape, "uint8"), target="opencl")
        streams = [plan.stream(itertools.repeat(frame)) for _ in range(4)]
        print(sum(next(stream)[0] for stream in streams))
    """
    finished = python(script)
    assert (finished.returncode, finished.stdout, finished.stderr) == (0, "4\n", "")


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

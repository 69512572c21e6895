"""Other libraries' arrays, threadpoolctl, logging and Ctrl-C."""

import array
import gc

import numpy as np
import pytest
import threadpoolctl
from numpy.testing import assert_array_equal
from PIL import Image

import anylane as al
from anylane._core.arguments import as_array
from anylane._runtimes.cpu import steps
from support import workload
from support.machine import linux_only, python

PIXELS = np.random.default_rng(0).integers(0, 256, (33, 47, 4), np.uint8)


class OnlyDLPack:
    def __init__(self, inner):
        self.__dlpack__, self.__dlpack_device__ = inner.__dlpack__, inner.__dlpack_device__


class Copying:
    def __array__(self, dtype=None, copy=None):
        return PIXELS.copy()


@pytest.mark.parametrize("wrap", [OnlyDLPack, memoryview])
def test_dlpack_and_buffers_are_not_copied(wrap):
    part, out = PIXELS[::2, 3:], np.zeros((9, 11, 4), np.uint8)
    assert np.shares_memory(as_array("src", wrap(part)), PIXELS)
    given = wrap(out)
    assert al.resize(wrap(part), (9, 11), out=given) is given
    assert_array_equal(out, al.resize(part, (9, 11)))


def test_bytes_and_what_cannot_be_written():
    assert al.add(b"\1\2", array.array("B", [3, 4])).tolist() == [4, 6]
    for out, why in ((bytes(PIXELS.size), "a read-only one"), (Copying(), "got Copying"), ([0], "got list")):
        with pytest.raises(al.ValidationError, match=why):
            al.copy(PIXELS, out=out)


def test_pytorch_tensors_are_not_copied():
    torch = pytest.importorskip("torch")
    tensor, out = torch.from_numpy(PIXELS).permute(1, 0, 2), torch.zeros(9, 11, 4, dtype=torch.uint8)
    assert np.shares_memory(as_array("src", tensor), PIXELS)
    al.resize(tensor, (9, 11), out=out)
    assert_array_equal(out, al.resize(PIXELS.transpose(1, 0, 2), (9, 11)))
    with pytest.raises(al.ValidationError, match="requires grad"):
        al.relu(torch.ones(3, requires_grad=True))


@pytest.mark.parametrize("mode", ["L", "RGBA", "CMYK", "I", "F", "I;16", "RGB", "LA", "P"])
def test_pillow_images(mode):
    image = Image.fromarray(PIXELS[..., :3]).convert("L" if mode == "I;16" else "RGB").convert(mode)
    expected, seen = np.asarray(image), as_array("src", image)
    assert np.shares_memory(seen, as_array("src", image)) == (mode not in ("RGB", "LA", "P"))
    image.close()
    del image
    gc.collect()
    Image.new(mode, (47, 33))
    assert seen.dtype == expected.dtype and np.array_equal(seen, expected)


def test_pillow_images_that_are_mapped_large_or_empty():
    for image in (Image.fromarray(PIXELS), Image.new("F", (2100, 2100), 3), Image.new("L", (0, 4))):
        assert_array_equal(as_array("src", image), np.asarray(image))


def test_threadpoolctl():
    al.set_num_threads(5)
    with threadpoolctl.threadpool_limits(3):
        assert [p["num_threads"] for p in threadpoolctl.threadpool_info() if p["user_api"] == "anylane"] == [3]
        assert al.get_num_threads() == 3
    with threadpoolctl.threadpool_limits(1, user_api="blas"):
        assert al.get_num_threads() == 5
    script = "import numpy, anylane, threadpoolctl as t; t.threadpool_limits(7); print(anylane.get_num_threads())"
    assert python(script).stdout == "7\n"


def test_a_run_in_spells_gives_the_same_bits(monkeypatch):
    def afresh():
        for operator in (al.remap, al.resize, al.gemm):
            operator.clear_programs()
        return workload.mixed()

    expected = afresh()
    for threads in (1, 3):
        al.set_num_threads(threads)
        with monkeypatch.context() as patch:
            patch.setattr(steps, "TIME_SLICE_NANOSECONDS", 3000)
            assert afresh() == expected
        assert all(len(each._slices) > 2 for each in al.resize._programs.values())


@linux_only
@pytest.mark.parametrize("target", ["cpu", "opencl"])
@pytest.mark.slow
def test_ctrl_c_ends_a_long_run(request, target):
    """The work would take hours."""
    if target == "opencl":
        request.getfixturevalue("opencl")
    script = """
        import os, signal, threading, numpy as np, anylane as al
        from support.workload import quick
        graph, expected = al.Graph(), quick()
        x = a = graph.input("a", (4096, 4096), "float32")
        for _ in range(1000):
            x = al.gemm(x, a)
        graph.output("y", x)
        compiled = graph.compile()
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            compiled(np.eye(4096, dtype=np.float32))
        except KeyboardInterrupt:
            print("interrupted", quick() == expected)
    """
    assert python(script, ANYLANE_TARGET=target).stdout == "interrupted True\n"

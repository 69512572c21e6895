"""`testing.check` and the debugger find overruns and broken promises, and say what they did not compare."""

import pickle
import re
import warnings

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import anylane as al
from anylane._commands.main import main
from anylane._debugging import overruns
from anylane.debug import Debugger, compare
from anylane.extend import Border, Declaration, OpenCLKernel, Sampler, Updated, operator
from anylane.testing import check
from support.machine import linux_only, require_program

BYTES = np.arange(1, 14, dtype=np.uint8)
IMAGE = np.random.default_rng(0).integers(0, 256, (24, 20), np.uint8)

COPY = """kernel void copy(global const uchar *src, global uchar *dst, long read, long write)
{
    int i = get_global_id(0);
    dst[i] = src[i + (i == 12 ? read : 0)];
    if (i == 12 && write) dst[i + write] = 1;
}
"""


def copy_range(begin, end, src, dst, read, write):
    for i in range(begin, end):
        dst[i] = src[i]
    dst[end - 1 + write] = src[end - 1 + read]
    dst[end - 1] = src[end - 1]


@operator
class stray_copy(Declaration):
    """Its result is right, but it also reads and writes so far from the last element."""

    def __init__(self, src: al.Spec, *, read=0, write=0, spare=None):
        self.output, self.offsets, self.spare = src, (read, write), spare

    def reference(self, src):
        return src

    def on_cpu(self, build, out, src):
        if self.spare:
            memory = build.scratch(src.size, "uint8") if self.spare == "scratch" else build.temporary(src.spec)
            build.run(build.kernel("copy", copy_range), src.size, 0, src, memory, 0, 1)
        build.run(build.kernel("copy", copy_range), src.size, 0, src, out, *self.offsets)


@pytest.mark.parametrize(
    "fault",
    [
        {"read": 3, "write": 3},
        {"read": 1, "write": -1},
        {"read": -13, "write": -1},
        {"write": -13},
        {"write": 1 << 45},
        {"spare": "scratch"},
        {"spare": "temporary"},
    ],
    ids=str,
)
def test_an_overrun_on_the_cpu_is_an_assertion_with_its_line(fault):
    line = copy_range.__code__.co_firstlineno + 3
    with pytest.raises(AssertionError, match=rf"case 1: .* outside an array: .*test_checking.py:{line}: .* of 13"):
        check(stray_copy, BYTES, **fault, targets=["cpu"])


@linux_only
def test_large_arrays_are_checked_without_interpreting():
    large = np.zeros(1 << 20, np.uint8)
    assert check(stray_copy, large, targets=["cpu"])
    with pytest.raises(AssertionError, match=r"outside an array$"):
        check(stray_copy, large, write=1, targets=["cpu"])


def test_an_overrun_is_found_where_there_is_no_fork(monkeypatch):
    monkeypatch.delattr("os.fork", raising=False)
    assert check(stray_copy, BYTES, targets=["cpu"])
    with pytest.raises(AssertionError, match="outside an array"):
        check(stray_copy, BYTES, write=1, targets=["cpu"])


copy = OpenCLKernel(COPY, "copy", reference=lambda src, spec, read, write: src)
SPEC = al.Spec(BYTES.shape, "uint8")


@linux_only
def test_an_overrun_on_opencl_has_its_line(opencl):
    require_program("oclgrind")
    with pytest.raises(AssertionError, match=r"copy on opencl, case 1: .*<source>:5: Invalid write"):
        check(copy, BYTES, SPEC, 0, 3)


@pytest.mark.parametrize(
    ("read", "write", "message"),
    [(3, 0, "reads outside"), (0, 3, "writes outside"), (0, -13, "writes outside"), (0, 1 << 45, "outside an array")],
)
def test_an_overrun_on_opencl_is_found_without_oclgrind(opencl, monkeypatch, read, write, message):
    monkeypatch.setattr(overruns, "_MAX_INTERPRETED_ELEMENTS", 0)
    with pytest.raises(AssertionError, match=message):
        check(copy, BYTES, SPEC, read, write)


def test_a_sound_opencl_kernel_passes_without_oclgrind(opencl, monkeypatch):
    monkeypatch.setattr(overruns, "_MAX_INTERPRETED_ELEMENTS", 0)
    assert check(copy, BYTES, SPEC, 0, 0) == ["opencl"]


@pytest.fixture
def in_this_process(opencl, monkeypatch):
    """Saves the time of a child process, for OpenCL kernels that stay inside their arrays."""
    monkeypatch.setattr("anylane._hardware.child.can_start", lambda: False)


def shift_rows(begin, end, src, dst, height, width, down, across, slope):
    for y in range(begin, end):
        row = min(max(y + down, 0), height - 1)
        for x in range(width):
            dst[y * width + x] = src[row * width + min(max(x + across, 0), width - 1)] + slope * y


@operator
class shifted(Declaration):
    def __init__(self, src: al.Spec, *, down=0, across=0, slope=0, border=(1, 1, 1, 1)):
        self.output, self.options, self.border = src, (down, across, slope), Border(*border)

    def reference(self, src):
        (y, x), (down, across, slope) = np.indices(src.shape), self.options
        return src[np.clip(y + down, 0, len(src) - 1), np.clip(x + across, 0, src.shape[1] - 1)] + slope * y

    def on_cpu(self, build, out, src):
        build.run(build.kernel("shift", shift_rows), src.shape[0], 1, src, out, *src.shape, *self.options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"down": -2}, "reads beyond top=1"),
        ({"down": 1, "border": (1, 0, 0, 0)}, "reads beyond bottom=0"),
        ({"across": -2}, "reads beyond left=1"),
        ({"across": 2}, "reads beyond right=1"),
        ({"slope": 1}, r"in a tile of rows 8 to 15, as a graph would run it, 160 of 480 .* first \(8, 0\)"),
    ],
)
def test_a_border_is_held_to_its_promise(options, message):
    with pytest.raises(AssertionError, match=f"against its Border.*{message}"):
        check(shifted, IMAGE, **options, targets=["cpu"])


def test_a_border_that_is_kept():
    assert check(shifted, IMAGE, down=-2, across=1, border=(2, 0, 0, 1), targets=["cpu"])
    assert check(shifted, IMAGE[:1, :1], down=1, targets=["cpu"])


@operator
class no_reference(Declaration):
    def __init__(self, src: al.Spec, *, read=0):
        self.output, self.read = src, read

    def on_cpu(self, build, out, src):
        build.run(build.kernel("copy", copy_range), src.size, 0, src, out, 0, 0)

    def on_opencl(self, build, out, src):
        build.run_source(COPY, "copy", [src.size], src, out, self.read, 0)


def test_without_a_reference_the_targets_are_compared(in_this_process):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert len(check(no_reference, BYTES, targets=["cpu", "opencl"])) == 2
    with pytest.raises(AssertionError, match=rf"on opencl, case 1, against {al.current_target()}: .*12 against 13"):
        check(no_reference, BYTES, read=-1, targets=["cpu", "opencl"])
    with pytest.warns(UserWarning, match="copy were not compared: it has no reference, and ran only on opencl"):
        check(OpenCLKernel(COPY, "copy"), BYTES, SPEC, 0, 0)


def graph_of(kernel, read=0, **options):
    g = al.Graph()
    g.output("y", al.add(kernel(g.input("x", BYTES.shape, "uint8"), SPEC, read, 0, **options).named("mine"), 1))
    return g


def test_an_opencl_kernel_is_held_to_its_reference(in_this_process):
    assert check(copy, BYTES, SPEC, 0, 0, global_size=13) == ["opencl"]
    with pytest.raises(AssertionError, match=r"against its reference: .*\(12,\): 12 against 13"):
        check(copy, BYTES, SPEC, -1, 0)
    assert check(OpenCLKernel(COPY, "copy", reference=lambda src, *_: src, tolerance=1), BYTES, SPEC, -1, 0)
    assert compare(graph_of(copy), {"x": BYTES}, "opencl", "reference") is None
    assert compare(graph_of(copy, -1), {"x": BYTES}, "opencl", "reference").index == (12,)
    assert compare(graph_of(copy, -1, target="opencl"), {"x": BYTES}, "reference", "opencl").index == (12,)


def add_in_place(array, spec, amount):
    array += amount
    return array, np.ones(spec.shape)


def test_a_reference_takes_the_arguments_of_the_call():
    kernel, before = pickle.loads(pickle.dumps(OpenCLKernel("", "k", reference=add_in_place))), BYTES.copy()
    updated, ones = kernel(Updated(before), al.Spec((2,), "int32"), 5, target="reference")
    assert_array_equal([before + 5, updated], [BYTES + 5] * 2)
    assert (ones.dtype, ones.tolist()) == (np.int32, [1, 1])
    with pytest.raises(al.ValidationError, match=r"k: reference: expected results of shapes \[\(2,\)\], got \[\(13,"):
        OpenCLKernel("", "k", reference=lambda x, spec: x)(BYTES, al.Spec((2,), "uint8"), target="reference")
    for bad in ({"reference": BYTES}, {"tolerance": -1}, {"tolerance": "1"}):
        with pytest.raises(al.ValidationError, match=f"OpenCLKernel: {min(bad)}: expected"):
            OpenCLKernel("", "k", **bad)
    with pytest.raises(al.ValidationError, match="expected an operator or an OpenCLKernel"):
        check(add_in_place, BYTES)


def test_what_was_not_compared_says_so(opencl, tmp_path, capsys):
    g = graph_of(OpenCLKernel(COPY, "copy"))
    stop = compare(g, {"x": BYTES}, "opencl", "reference")
    assert (stop.reason, stop.node.name, stop.detail) == ("not compared", "mine", "'mine' does not have a reference")
    debugger = Debugger(g, {"x": BYTES}, "opencl")
    debugger.run()
    debugger.report(tmp_path / "run.html", against="reference")
    assert (tmp_path / "run.html").read_text("utf-8").count("Not compared with reference") == 1
    debugger.save("mine", tmp_path / "mine.npz")
    assert main(["debug", str(tmp_path / "mine.npz"), "--trust", "--against", "reference"]) == 1
    assert "nothing was compared with reference" in capsys.readouterr().err


IMAGES = """#define FETCH(image, at) read_imagef(image, at)
kernel void stray(read_only image2d_t src, sampler_t sampler, write_only image2d_t dst)
{
    int2 at = (int2)(get_global_id(0), get_global_id(1));
    float4 sum = read_imagef(src, at) + read_imagef(src, sampler, at);
    sum += read_imagef(src, at + (int2)(1000, 0));
    sum += FETCH(src, at - (int2)(0, 1));
    sum += read_imagef(src, sampler, convert_float2(at) + 1.5f);
    write_imagef(dst, at, sum);
    if (at.y == 0) write_imagef(dst, at + (int2)(at.x == 3, 0), sum);
}
kernel void unused(read_only image3d_t src, global float4 *dst) { *dst = read_imagef(src, (int4)0); }
"""


@linux_only
@pytest.mark.parametrize(("addressing", "reads"), [("clamp", [6, 7]), ("none", [6, 7, 8])])
def test_accesses_outside_an_image(addressing, reads):
    require_program("oclgrind")
    g = al.Graph()
    x = g.input("x", (4, 4), "uint8")
    g.output("y", OpenCLKernel(IMAGES, "stray")(x, Sampler(addressing=addressing), x.spec).named("stray"))
    findings = sorted(Debugger(g, {"x": IMAGE[:4, :4]}).oclgrind("stray"), key=lambda each: each.line)
    expected = [("invalid read", line) for line in reads] + [("invalid write", 10)]
    assert [(each.kind, each.line) for each in findings] == expected
    assert re.match(r"<source>:10: Invalid write outside an image, work-item \(3, 0, 0\)$", str(findings[-1]))

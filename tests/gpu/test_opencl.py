"""The OpenCL runtime: tensors, limits, binaries, and drivers that misbehave."""

import importlib.util
import json
import logging
import subprocess
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import anylane as al
from support import workload
from support.declared import spec
from support.machine import linux_only, python, require_program

RNG = np.random.default_rng(0)
IMAGE = RNG.integers(0, 256, (40, 52, 3), np.uint8)
X, Y = RNG.uniform(-2, 45, (2, 40, 52)).astype(np.float32)


@pytest.fixture
def device(opencl):
    yield al.to_device(IMAGE)._device
    for operator in (al.remap, al.resize, al.gemm):
        operator.clear_programs()


def test_tensors_stay_on_the_device(opencl):
    tensor = al.to_device(IMAGE[::-1], "opencl")
    result = al.resize(al.remap(tensor, al.to_device(X), Y), (9, 11))
    assert isinstance(result, al.DeviceTensor)
    assert (result.shape, result.dtype, result.target) == ((9, 11, 3), np.uint8, "opencl")
    assert_array_equal(np.asarray(result), al.resize(al.remap(IMAGE[::-1], X, Y), (9, 11)))
    assert_array_equal(tensor.numpy(), IMAGE[::-1])
    assert isinstance(al.remap(IMAGE, X, Y, target="opencl:0"), np.ndarray)


def test_out_on_either_side(opencl):
    expected, tensor, host = al.remap(IMAGE, X, Y), al.to_device(IMAGE), np.zeros_like(IMAGE)
    plan = al.remap.configure(spec(IMAGE), X, Y, target="opencl")
    assert_array_equal(plan(tensor, out=host), expected)
    assert_array_equal(plan(IMAGE, out=al.to_device(IMAGE)).numpy(), expected)
    assert plan(tensor, out=tensor) is tensor
    assert_array_equal(tensor.numpy(), expected)


def test_data_is_never_moved_against_an_explicit_target(opencl):
    with pytest.raises(al.ValidationError, match=r"resize: src: .*a tensor on opencl \(call .numpy\(\)\)"):
        al.resize(al.to_device(IMAGE), (2, 2), target="cpu")
    with pytest.raises(al.ValidationError, match="to_device: target"):
        al.to_device(IMAGE, "reference")


def test_buffers_are_reused(device):
    tensor = al.to_device(IMAGE)
    al.remap(tensor, X, Y)
    held = device._pool.managed_bytes
    for _ in range(20):
        al.remap(tensor, X, Y)
    assert device._pool.managed_bytes == held


def test_an_array_too_large_for_the_device(device):
    with pytest.raises(al.ResourceError, match="at most"):
        device.allocate(2**50)
    assert al.resize(IMAGE, (2, 2), target="opencl").shape == (2, 2, 3)


@pytest.mark.parametrize("kind", ["plan", "graph"])
def test_running_out_of_resources_in_mid_run(device, monkeypatch, tmp_path, kind):
    from anylane._core import auto_target
    from anylane._runtimes.opencl import launch

    def made(target):
        if kind == "plan":
            return al.remap.configure(spec(IMAGE), X, Y, target=target)
        graph = al.Graph()
        graph.output("y", al.remap(graph.input("x", IMAGE.shape, "uint8"), X, Y))
        compiled = graph.compile(target)
        return lambda image: compiled(image)["y"]

    def exhausted(*_):
        raise launch.cl.MemoryError("clEnqueueNDRangeKernel failed: OUT_OF_RESOURCES")

    expected, times = al.remap(IMAGE, X, Y), iter([2, 1])
    monkeypatch.setattr(auto_target, "_time_runs", lambda *_: next(times))
    monkeypatch.setenv("ANYLANE_CACHE_DIR", str(tmp_path))
    asked_for, automatic, tensor = made("opencl"), made("auto"), al.to_device(IMAGE)
    with monkeypatch.context() as patch:
        patch.setattr(launch, "_enqueue", exhausted)
        patch.setattr(launch, "_enqueue_without_event", lambda *_: launch.cl.status_code.OUT_OF_RESOURCES)
        for run, image in ((asked_for, IMAGE), (automatic, tensor)):
            with pytest.raises(al.ResourceError, match="OUT_OF_RESOURCES"):
                run(image)
        with pytest.warns(RuntimeWarning, match="on the CPU instead.*OUT_OF_RESOURCES") as caught:
            results = [automatic(IMAGE), automatic(IMAGE), al.remap(IMAGE, X, Y)]
    assert len(caught) == 1
    assert_array_equal([*results, asked_for(IMAGE), automatic(tensor).numpy()], [expected] * 5)


@pytest.mark.parametrize(("limit", "sides"), [(1, (1, 1, 1)), (64, (64, 64, 64)), (1024, (1024, 1, 1))])
@pytest.mark.slow
def test_work_group_limits(device, monkeypatch, limit, sides):
    monkeypatch.setattr(device, "group_limit", limit)
    monkeypatch.setattr(device, "max_group_sizes", sides)
    a, b = np.ones((17, 33), np.float32), np.ones((33, 5), np.float32)
    multiply = al.gemm.configure(spec(a), b, target="opencl")
    sample = al.remap.configure(spec(IMAGE), X, Y, target="opencl")
    assert (multiply(a) == 33).all()
    assert_array_equal(sample(IMAGE), al.remap(IMAGE, X, Y))
    layer = al.fully_connected.configure(spec(a), b, transposed=True, target="opencl")
    shares = al.softmax.configure(spec(a), target="opencl")
    assert (layer(a) == 33).all() and np.allclose(shares(a), 1 / 33)
    for (kernel,) in (multiply.kernels, sample.kernels, layer.kernels, shares.kernels):
        assert np.prod(kernel.tile) <= limit and all(np.less_equal(kernel.tile, sides[:2]))


def test_long_launches_are_split(device, monkeypatch):
    monkeypatch.setattr(device, "operations_at_once", 1)
    plan = al.remap.configure(spec(IMAGE), X, Y, target="opencl")
    assert len(plan._whole._commands[0].sub_launches) > 1
    assert_array_equal(plan(IMAGE), al.remap(IMAGE, X, Y))
    expected = workload.mixed()
    al.gemm.clear_programs()
    with al.use("opencl"):
        assert workload.mixed() == expected


def test_binaries_are_cached_by_driver_and_checked(device, tmp_path, monkeypatch, caplog):
    from anylane._runtimes.opencl import binaries
    from anylane._storage import cache

    def compiles():
        binaries.program.cache_clear()
        caplog.clear()
        plan = al.resize.configure(spec(IMAGE), (40, 52), interpolation="nearest", target="opencl")
        assert_array_equal(plan(IMAGE), IMAGE)
        return any("compiled" in message for message in caplog.messages)

    caplog.set_level(logging.INFO, "anylane")
    monkeypatch.setenv("ANYLANE_CACHE_DIR", str(tmp_path))
    assert [compiles(), compiles()] == [True, False]
    (entry,) = (tmp_path / "opencl").iterdir()
    entry.write_bytes(entry.read_bytes()[:-9])
    assert [compiles(), compiles()] == [True, False]
    cache.write(f"opencl/{entry.name}", b"a binary that this driver does not know")
    assert [compiles(), compiles()] == [True, False]
    monkeypatch.setattr(device, "info", device.info._replace(driver="a later one"))
    assert [compiles(), compiles()] == [True, False]


@pytest.mark.parametrize("order", [("cpu", "opencl"), ("opencl", "cpu")])
@pytest.mark.slow
def test_two_llvms_in_one_process(opencl, tmp_path, order):
    script = """
        import sys, anylane as al
        from support import workload
        for target in sys.argv[1:] * 2:
            with al.use(target):
                print(workload.quick())
        assert "numba" in sys.modules
    """
    cold = {"ANYLANE_CACHE_DIR": tmp_path, "POCL_CACHE_DIR": tmp_path / "pocl"}
    assert python(script, *order, **cold).stdout.split() == [workload.quick()] * 4


@linux_only
def test_a_fork_after_opencl_gets_an_error_at_once(opencl):
    script = """
        import multiprocessing, anylane as al
        from support.workload import quick
        def attempt(target):
            try:
                with al.use(target):
                    return quick()
            except al.TargetUnavailable as error:
                return "forked" in str(error)
        first = attempt("opencl")
        with multiprocessing.get_context("fork").Pool(1) as pool:
            print(pool.map_async(attempt, ["opencl", "cpu"]).get(120) == [True, first], attempt("opencl") == first)
    """
    assert python(script).stdout == "True True\n"


@pytest.fixture
def only_these_drivers(tmp_path):
    """A folder of drivers, and a view of pyopencl without the PoCL that may be installed inside it."""
    real = Path(importlib.util.find_spec("pyopencl").origin).parent
    for folder in (real, real / ".libs", real.parent / "pyopencl.libs"):
        copy = tmp_path / "site" / folder.relative_to(real.parent)
        copy.mkdir(parents=True)
        for file in folder.glob("*"):
            if file.name != ".libs" and file.suffix != ".icd":
                (copy / file.name).symlink_to(file)
    (tmp_path / "vendors").mkdir()
    return {"first_on_path": [tmp_path / "site"], "OCL_ICD_VENDORS": tmp_path / "vendors", "OCL_ICD_FILENAMES": None}


@linux_only
@pytest.mark.parametrize(
    ("driver", "why"), [(None, "no OpenCL driver is installed"), ("abort();", "crashed"), ("pause();", "hung")]
)
def test_a_missing_or_broken_driver_leaves_the_cpu_working(only_these_drivers, tmp_path, driver, why):
    if driver:
        source = f"#include <stdlib.h>\n#include <unistd.h>\n__attribute__((constructor)) void start() {{ {driver} }}"
        command = [require_program("cc"), "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "driver.so"]
        subprocess.run(command, input=source, text=True, check=True)
        (tmp_path / "vendors" / "broken.icd").write_text(f"{tmp_path / 'driver.so'}\n")
    script = """
        import json, sys, anylane as al
        from anylane._hardware import opencl
        from anylane._diagnosis.report import make_report
        from support import workload
        opencl.LISTING_TIMEOUT = 2 if sys.argv[1] == "hung" else 60
        try:
            al.to_device([1], "opencl")
        except al.TargetUnavailable as error:
            print(json.dumps([str(error), make_report()["opencl"], al.targets(), workload.quick()]))
    """
    error, diagnosis, targets, checksum = json.loads(python(script, why, cwd=tmp_path, **only_these_drivers).stdout)
    assert why in error and "use the cpu target" in error
    assert why in diagnosis["problem"] and not diagnosis["devices"]
    assert "opencl" not in targets and checksum == workload.quick()

"""Unusual processes: signals, forks, sandboxes, memory limits and patched standard libraries."""

import os
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
import tifffile

import anylane as al
from anylane._hardware import cgroups, memory
from support.machine import environment, linux_only, python, require

pytestmark = [pytest.mark.slow, linux_only]
DIAGNOSE = [sys.executable, "-m", "anylane._commands.diagnose"]


def test_without_executable_memory_the_cpu_variants_are_unavailable():
    script = """
        import ctypes, warnings
        if ctypes.CDLL(None).prctl(65, 1, 0, 0, 0):  # PR_SET_MDWE came with Linux 6.3
            import errno, llvmlite.binding
            def refuse():
                raise OSError(errno.EACCES, "cannot allocate executable memory")
            llvmlite.binding.check_jit_execution = refuse
        import numpy as np, pytest, anylane as al
        from anylane._commands.diagnose import main

        with pytest.warns(RuntimeWarning, match="MemoryDenyWriteExecute"):
            assert al.resize(np.uint8([[0, 12]]), (1, 4)).tolist() == [[0, 3, 9, 12]]
        with pytest.raises(al.TargetUnavailable, match="may not make memory executable"):
            al.flip(np.uint8([[0, 12]]), target="cpu")
        main([])
    """
    report = python(script).stdout
    assert "Selected  reference" in report and " usable" not in report


def test_no_ctrl_c_is_lost_as_a_result_is_freed():
    script = """
        import _thread, collections, operator, itertools
        import numpy as np, pytest, anylane as al

        frame = np.zeros((1080, 1920), np.uint8)
        held = [al.copy(frame)]
        with pytest.raises(KeyboardInterrupt):  # native code signals, and then drops the result
            collections.deque(map(operator.methodcaller("__call__"), [_thread.interrupt_main, held.clear]))
            sum(range(10))
    """
    assert python(script).stderr == ""


def test_ctrl_c_during_the_first_compile_breaks_nothing(tmp_path):
    script = """
        import signal, sys
        import numpy as np, pytest, anylane as al

        class Interrupter:
            def find_spec(self, name, *_):
                if name == "numba.core.typing.templates":
                    sys.meta_path.remove(self)
                    signal.raise_signal(signal.SIGINT)

        sys.meta_path.insert(0, Interrupter())
        with pytest.raises(KeyboardInterrupt):
            al.add(np.uint8([1]), 2)
        assert al.subtract(np.uint8([3]), 2).tolist() == [1]
    """
    python(script, ANYLANE_CACHE_DIR=tmp_path)


@pytest.mark.parametrize(
    ("in_parent", "fork"),
    [
        ("import pyopencl; pyopencl.get_platforms()[0].get_devices()", "os.fork()"),
        ("import anylane as al; al.to_device([1])", "ctypes.PyDLL(None).fork()"),
    ],
    ids=["own pyopencl", "fork that Python is not told of"],
)
def test_a_forked_child_is_refused_opencl(in_parent, fork, opencl):
    script = f"""
        import ctypes, os, signal
        {in_parent}
        if not (child := {fork}):
            signal.alarm(120)
            import numpy as np, anylane as al
            try:
                al.add(np.uint8([1]), 2, target="opencl")
            except al.TargetUnavailable as error:
                print(error, al.add(np.uint8([1]), 2), flush=True)
            os._exit(0)
        os.waitpid(child, 0)
    """
    assert python(script).stdout.endswith("'spawn', or use the cpu target in them [3]\n")


@pytest.mark.parametrize(
    "setting",
    [
        "from gevent import get_hub, monkey; monkey.patch_all(); run = get_hub().threadpool.apply",
        "import signal; signal.signal(signal.SIGCHLD, signal.SIG_IGN); run = lambda function: function()",
    ],
    ids=["gevent", "SIGCHLD ignored"],
)
def test_child_processes_are_asked_in_any_setting(setting):
    script = f"""
        {setting}
        from anylane._hardware import cpu
        assert run(cpu.ask_cpuinfo).features
        import anylane as al
        print(run(al.targets))
    """
    assert python(script).stdout == f"{al.targets()}\n"


def test_diagnose_with_sigchld_ignored(tmp_path):
    (tmp_path / "illegal.py").write_text("import signal; signal.raise_signal(signal.SIGILL)")
    options = {"cwd": tmp_path, "env": environment(), "capture_output": True, "text": True}
    result = subprocess.run(
        [*DIAGNOSE, "--check", "illegal"], preexec_fn=lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN), **options
    )
    assert (result.returncode, result.stderr) == (1, "") and "ILLEGAL INSTRUCTION" in result.stdout


@pytest.mark.parametrize("command", [[*DIAGNOSE, "--version"], [sys.executable, "-m", "anylane", "run"]])
def test_a_closed_pipe_ends_a_command_quietly(command):
    with subprocess.Popen(command, env=environment(), stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode in (0, 141)


def test_a_stream_in_a_thread_that_outlives_the_main_one(opencl):
    script = """
        import threading, numpy as np, anylane as al

        plan = al.copy.configure(al.Spec((5 << 20,), "uint8"), target="opencl")

        def work():
            threading.main_thread().join()
            print([int(frame[-1]) for frame in plan.stream(np.full(5 << 20, n, np.uint8) for n in range(4))])

        threading.Thread(target=work).start()
    """
    assert python(script, ANYLANE_NUM_THREADS=2).stdout == "[0, 1, 2, 3]\n"


def test_threadpoolctl_works_before_numpy_is_imported():
    script = """
        import sys, anylane as al, threadpoolctl
        with threadpoolctl.threadpool_limits(3):
            assert al.get_num_threads() == 3 and "numpy" not in sys.modules
        assert al.get_num_threads() == 5
    """
    python(script, ANYLANE_NUM_THREADS=5)


def test_oversized_input_is_refused_without_using_memory(tmp_path):
    np.save(tmp_path / "empty.npy", np.empty((2**27, 0), np.float32))
    np.save(tmp_path / "small.npy", np.zeros((2, 2), np.uint8))
    tifffile.imwrite(tmp_path / "huge.tif", shape=(30000, 30000), dtype="uint8")
    script = """
        import resource, tracemalloc
        import numpy as np, pytest, anylane as al
        from anylane._commands.main import main

        resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))
        image, empty = np.zeros((2, 2), np.uint8), np.load("empty.npy")
        al.resize(image, (4, 4))
        tracemalloc.start()
        for shape in (2**28, 256), (2**28, 1), (1, 2**28), (2**17, 2**16):
            with pytest.raises(al.ResourceError, match="this process may use 4 GiB"):
                al.resize(image, shape)
        for call in al.box_blur, al.reshape, al.filter2d, al.resize:
            with pytest.raises(al.ValidationError):
                call(image, empty)
        with pytest.raises(SystemExit):
            main("run filter2d small.npy out.npy --kernel empty.npy".split())
        assert main("run copy empty.npy out.json".split()) == main("run copy huge.tif out.npy".split()) == 1
        assert tracemalloc.get_traced_memory()[1] < 100 << 20
    """
    python(script, cwd=tmp_path, OPENBLAS_NUM_THREADS=1)


@pytest.mark.parametrize(
    ("groups", "name"),
    [("0::/pod/box\n", "pod/memory.max"), ("3:memory:/docker/abc\n", "memory/memory.limit_in_bytes")],
)
def test_a_container_s_memory_limit_counts(groups, name, tmp_path, monkeypatch, request):
    for path, text in {"proc/self/cgroup": groups, f"sys/fs/cgroup/{name}": f"{2**28}\n"}.items():
        (tmp_path / path).parent.mkdir(parents=True)
        (tmp_path / path).write_text(text)
    monkeypatch.setattr(cgroups, "memory_limit", lambda real=cgroups.memory_limit: real(str(tmp_path)))
    memory._machine_limit.cache_clear()
    request.addfinalizer(memory._machine_limit.cache_clear)
    with pytest.raises(al.ResourceError, match=r"it takes 1 GiB, and this process may use 0\.25 GiB"):
        al.fill((2**15, 2**15), "uint8", 0)


def test_long_loops_on_llvmpipe_are_refused(tmp_path):
    driver = "/etc/OpenCL/vendors/rusticl.icd"
    require(os.path.exists(driver), "rusticl")
    script = """
        import numpy as np, pytest, anylane as al

        assert al.add(np.uint8([1]), 2, target="opencl").tolist() == [3]
        with pytest.raises(al.TargetUnavailable, match="llvmpipe.* ends a kernel after"):
            al.integral(np.ones((1, 1_000_000), np.uint8), target="opencl")
        looping = al.extend.OpenCLKernel("kernel void f(global int *x) { for (int i = 0; i < 9; i++) *x += i; }", "f")
        with pytest.raises(al.TargetUnavailable, match="silently ends long loops"):
            looping(al.Spec((1,), "int32"), target="opencl")
    """
    python(script, OCL_ICD_VENDORS=shutil.copy(driver, tmp_path) and tmp_path, LP_CL=1, RUSTICL_ENABLE="llvmpipe")

"""`anylane matrix`."""

import json
import os
import shutil
import signal
import subprocess
import sys
import textwrap
import time

import numpy as np
import pytest

import anylane as al
from anylane._commands.main import main
from anylane._emulation.machines import MACHINES
from support.installing import build_wheel, install
from support.machine import ROOT, environment, linux_only, require, require_program, start_python, x86_only

pytestmark = [linux_only, x86_only]
slow = pytest.mark.slow

LIBRARY = """
#include <pthread.h>
typedef int lanes __attribute__((vector_size(32)));
lanes values;
void square(void) { values *= values; }
static void *work(void *unused) { square(); return 0; }
void square_in_thread(void) { pthread_t thread; pthread_create(&thread, 0, work, 0); pthread_join(thread, 0); }
int has_avx(void) { return !!__builtin_cpu_supports("avx"); }
void trap(void) { __builtin_trap(); }
"""
ODD_NAME = 'it\'s $(a) "fö", lder'


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("library") / "lib fäst.so"
    command = [require_program("gcc"), "-O1", "-mavx2", "-pthread", "-shared", "-fPIC", "-xc", "-", "-o", path]
    subprocess.run(command, input=LIBRARY, text=True, check=True)
    return str(path)


@pytest.fixture
def matrix(tmp_path, monkeypatch, capsys):
    """Runs a script, in a folder whose name no shell may see, and returns the report."""
    require_program("qemu-x86_64")
    (folder := tmp_path / ODD_NAME).mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.delenv("OPENBLAS_CORETYPE", raising=False)
    monkeypatch.setattr("tempfile.tempdir", str(folder))

    def run(source, *arguments, machines="goldmont", options=("--json",), status=1):
        (folder / "app.py").write_text(textwrap.dedent(source).lstrip())
        ended = main(["matrix", "--machines", machines, "--timeout", "120", *options, "app.py", *arguments])
        captured = capsys.readouterr()
        assert ended == status, captured.out + captured.err
        assert not list(folder.glob("anylane-matrix-*"))
        return json.loads(captured.out) if "--json" in options else captured.out

    return run


def save_report(path, features, architecture="x86_64"):
    report = json.loads(next((ROOT / "tests/project/formats_v1").glob("diagnos*.json")).read_bytes())
    report["cpu"]["architecture"], report["features"]["llvm"]["features"] = architecture, features
    path.write_text(json.dumps(report))
    return str(path)


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ([], 2, "expected a script"),
        (["-m"], 2, "expected a script"),
        (["--timeout", "0", "app.py"], 2, "expected a positive number"),
        (["--jsn", "app.py"], 2, "--jsn"),
        (["pytest"], 1, "there is no script pytest"),
        (["--machines", "goldmnt", "app.py"], 1, "did you mean 'goldmont'"),
        (["--machines=haswell,", "app.py"], 1, "there is no machine '': expected bonnell"),
        (["--machines", "absent.json", "app.py"], 1, "cannot read absent.json"),
        (["--machines", "app.py", "app.py"], 1, "it is not from diagnose-cpu --json"),
        (["--machines", "pi.json", "app.py"], 1, "it is aarch64"),
        (["app.py"], 1, "apt install qemu-user"),
    ],
)
def test_a_mistake_is_one_line(arguments, status, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    (tmp_path / "app.py").touch()
    save_report(tmp_path / "pi.json", [], "aarch64")
    with pytest.raises(SystemExit) as ending:
        raise SystemExit(main(["matrix", *arguments]))
    (line,) = capsys.readouterr().err.splitlines()
    assert ending.value.code == status and message in line


def test_the_help_names_every_machine(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "400")
    with pytest.raises(SystemExit):
        main(["matrix", "--help"])
    assert ", ".join(MACHINES) in capsys.readouterr().out


@slow
def test_each_machine_has_a_row_and_arguments_pass_untouched(matrix, library):
    source = """
        import ctypes, json, sys
        print(json.dumps(sys.argv[2:]))
        sys.exit(0 if ctypes.CDLL(sys.argv[1]).has_avx() else 3)
    """
    arguments = ["--json", "--", "-m", "--machines", "--help", "--version", "", ODD_NAME]
    report = matrix(source, library, *arguments, machines="all")
    assert (report["format"], report["passed"]) == (1, False)
    assert [(row["name"], row["status"]) for row in report["machines"]] == list(zip(MACHINES, [3] * 4 + [0] * 3))
    assert all(json.loads(row["output"]) == arguments for row in report["machines"])


@slow
def test_children_stay_emulated(matrix, library, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("ours = True")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
    source = """
        import ctypes, multiprocessing, os, subprocess, sys
        CHECK = f"import ctypes, sys; sys.exit(7 + ctypes.CDLL({sys.argv[1]!r}).has_avx())"
        NESTED = f"import subprocess, sys; sys.exit(subprocess.call([sys.executable, '-c', {CHECK!r}]))"
        if __name__ == "__main__":
            assert __import__("sitecustomize").ours and os.environ["PYTHONPATH"] == sys.argv[2]
            assert subprocess.call([sys.executable, "-c", NESTED], env={}) == 7
            assert subprocess.call([os.path.basename(sys.argv[3]), "-I", "-c", CHECK]) == 7
            gateway = __import__("execnet").makegateway("popen")  # which is how xdist starts a worker
            assert not gateway.remote_exec(CHECK.replace("sys.exit(7 +", "channel.send(")).receive()
            gateway.exit()
            for method in ("fork", "spawn"):
                child = multiprocessing.get_context(method).Process(target=exec, args=(CHECK, {}))
                child.start()
                child.join()
                assert child.exitcode == 7, method
    """
    matrix(source, library, str(tmp_path), sys.executable, status=0)


@slow
@pytest.mark.parametrize(
    ("call", "line", "status"),
    [
        ("ctypes.CDLL(path).square_in_thread()", 3, -signal.SIGILL),
        ("os.wait() if os.fork() else ctypes.CDLL(path).square()", 3, 0),
        ("multiprocessing.get_context('fork').Pool(1).apply(exec, [f'import ctypes; {SQUARE}'])", 1, None),
        ("ctypes.PyDLL(path).square_in_thread()", None, None),
    ],
    ids=["native thread", "ignored child", "pool that waits for ever", "thread whose caller holds the GIL"],
)
def test_an_illegal_instruction_is_found_anywhere(matrix, library, call, line, status):
    source = f"""
        import ctypes, multiprocessing, os, sys
        path = sys.argv[1]; SQUARE = f"ctypes.CDLL({{path!r}}).square()"
        {call}
    """
    (row,) = matrix(source, library)["machines"]
    fault = row["illegal_instruction"]
    assert (row["status"], fault["binary"], fault["features"]) == (status, library, ["avx"]) and row["seconds"] < 60
    assert fault["stack"][-1]["line"] == line if line else "line 3 in <module>" in row["output"]


@slow
def test_accelerate_is_advised_where_onnx_runtime_dies(matrix, library, tmp_path):
    (package := tmp_path / "onnxruntime" / "capi").mkdir(parents=True)
    text = matrix(f"__import__('ctypes').CDLL({shutil.copy(library, package)!r}).square()", options=[])
    assert "stand in for onnxruntime: run the program with 'anylane accelerate --no-fallback'" in text


@slow
def test_other_failures(matrix, library):
    for source, options, expected in (
        ("print('so far'); __import__('ctypes').string_at(0)", [], ["signal 11", "so far", "line 1 in <module>"]),
        ("__import__('time').sleep(60)", ["--timeout", "0.3"], ["still running after 0.3 s"]),
        (f"__import__('ctypes').CDLL({library!r}).trap()", [], ["ud2", "a deliberate trap"]),
    ):
        text = matrix(source, options=options)
        assert all(each in text for each in expected), text


@slow
def test_a_saved_machine_has_its_own_features(matrix, tmp_path):
    features = ["sse2", "sse3", "ssse3", "sse4.1", "avx512f"]  # like no named machine
    source = """
        import ctypes, mmap
        page = mmap.mmap(-1, 4096, prot=mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
        page.write(bytes.fromhex("660f3840c0 f30fb8c0 c3"))  # pmulld, popcnt, ret
        ctypes.CFUNCTYPE(None)(ctypes.addressof(ctypes.c_char.from_buffer(page)))()
    """
    text = matrix(source, machines=save_report(tmp_path / "a, tablet.json", features), options=[])
    assert "popcnt eax,eax" in text and "generated at run time" in text and "Not emulated avx512f" in text


@slow
def test_a_numpy_that_is_too_new_is_named(matrix):
    require(np.lib.NumpyVersion(np.__version__) >= "2.4.0", "NumPy 2.4")
    text = matrix("import numpy", machines="core2", options=[])
    assert f"NumPy {np.__version__} needs sse4.1" in text and 'pip install "numpy<2.4"' in text and "app.py:1" in text
    assert "numpy<2.4" not in matrix("raise SystemExit(5)", machines="core2", options=[])


@slow
def test_a_core_that_is_forced_on_openblas_is_named(matrix, monkeypatch):
    source = "import numpy; print(numpy.ones((64, 64)) @ numpy.ones((64, 64)))"
    matrix(source, status=0)
    monkeypatch.setenv("OPENBLAS_CORETYPE", "Haswell")
    text = matrix(source, options=[])
    assert "OPENBLAS_CORETYPE=Haswell" in text and "numpy<2.4" not in text


@slow
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM], ids=lambda ending: ending.name)
def test_an_interruption_leaves_no_process(tmp_path, ending):
    require_program("qemu-x86_64")
    source = """
        import os, signal, time
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        first = os.getpid()
        if not os.fork():
            os.setsid()
            if os.fork():
                os._exit(0)
            os.symlink(f"{first} {os.getpid()}", "pids")
        time.sleep(100)
    """
    (tmp_path / "app.py").write_text(textwrap.dedent(source))
    script = """
        import signal
        from anylane._commands.main import main
        signal.signal(signal.SIGINT, signal.default_int_handler)
        raise SystemExit(main(["matrix", "app.py"]))
    """
    with start_python(script, cwd=tmp_path, TMPDIR=tmp_path) as command:
        while not (tmp_path / "pids").is_symlink() and command.poll() is None:
            time.sleep(0.05)
        command.send_signal(ending)
        assert (command.communicate(timeout=60), command.returncode) == (("", ""), 128 + ending)
    assert not [pid for pid in os.readlink(tmp_path / "pids").split() if os.path.exists(f"/proc/{pid}")]
    assert not list(tmp_path.glob("anylane-matrix-*"))


@slow
def test_from_an_installed_wheel(library, tmp_path):
    require_program("qemu-x86_64")
    require("sse4" in al.targets(), "SSE4")
    site = install(build_wheel(tmp_path), tmp_path / "site")
    example = shutil.copytree(ROOT / "docs" / "example_extension", tmp_path / "example")
    path = f"{site}{os.pathsep}{example / 'src'}"
    variables = environment(PYTHONPATH=path, PYTHONDONTWRITEBYTECODE=None, OPENBLAS_CORETYPE=None)

    def run(*command, status=0):
        done = subprocess.run(command, env=variables, cwd=example, capture_output=True, text=True, timeout=600)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout

    # This run leaves the kernels in the cache. anylane comes first, to show that pytest neither warns nor rewrites it.
    script = "import anylane, pytest; assert not pytest.main(); assert '@py_builtins' not in vars(anylane.testing)"
    assert "10 passed" in run(sys.executable, "-c", script, "-Werror", "--anylane-targets", "sse4,reference")
    matrix = [site / "bin" / "anylane", "matrix", "--machines", "goldmont"]
    text = run(*matrix, "--verbose", "-m", "pytest", "--anylane-targets", "cpu")
    assert text.startswith("goldmont  pass") and "anylane targets: sse4" in text and "5 passed" in text

    (example / "other.py").write_text(f"import ctypes\nprint('starting')\nctypes.CDLL({library!r}).square()\n")
    text = run(*matrix, "other.py", status=1)
    for expected in (f"{library}, in square", "Instruction  v", "Needs        avx", "other.py:3", "starting"):
        assert expected in text

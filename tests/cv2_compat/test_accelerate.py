"""`accelerate` changes its whole process, so each test runs a program."""

import os
import re
import signal
import subprocess
import sys
import textwrap
import zipfile

import numpy as np
import onnx
import onnx.parser
import pytest

PRELUDE = """
import os, sys
import numpy as np
import anylane as al

def is_loaded(library):
    with open("/proc/self/maps") as maps:
        return {"cv2": "/cv2/", "onnxruntime": "/onnxruntime/"}[library] in maps.read()

def message(kind, call):
    try:
        call()
    except kind as error:
        return str(error)
    raise AssertionError("nothing was raised")

grey = np.arange(48, dtype=np.uint8).reshape(6, 8)
"""
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the programs read /proc")


@pytest.fixture
def run(tmp_path):
    def run(source, *command, arguments=(), status=0, **environment):
        (tmp_path / "app.py").write_text(PRELUDE + textwrap.dedent(source))
        start = [sys.executable, *(["-m", "anylane", *command] if command else [])]
        environment = os.environ | {"ANYLANE_TARGET": "reference", "TMPDIR": str(tmp_path)} | environment
        done = subprocess.run(
            [*start, "app.py", *arguments], cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=300
        )
        assert done.returncode == status, done.stderr
        return done

    return run


@pytest.fixture
def models(tmp_path):
    """anylane runs the first, and refuses the second."""
    header = '<ir_version: 8, opset_import: ["" : 17, "ai.onnx.ml" : 1]>'
    graphs = {
        "served": "g (float[N] x) => (float[N] y) { y = Neg(x) }",
        "foreign": "g (float[N] x) => (float[N] y) { y = ai.onnx.ml.Binarizer<threshold = 1.5>(x) }",
    }
    for name, graph in graphs.items():
        onnx.save(onnx.parser.parse_model(header + graph), tmp_path / f"{name}.onnx")


def test_the_real_library_is_loaded_only_for_what_anylane_lacks(run):
    run("""
        switch = al.accelerate()
        import cv2, cv2.typing, importlib.util, pickle
        from cv2 import dnn, imshow
        assert importlib.util.find_spec("cv2").name == cv2.__name__ == "cv2" and os.path.isdir(cv2.__path__[0])
        assert pickle.loads(pickle.dumps(cv2.resize)) is cv2.resize and cv2.typing.MatLike and cv2.CAP_PROP_FPS == 5
        cv2.setNumThreads(0)
        small = cv2.resize(grey, (4, 3))
        assert dnn.blobFromImage(small).shape == (1, 1, 3, 4) and not is_loaded("cv2") and not switch.forwarded

        assert cv2.resize(grey, (4, 3), interpolation=cv2.INTER_NEAREST_EXACT).shape == (3, 4) and is_loaded("cv2")
        assert cv2.applyColorMap(grey, cv2.COLORMAP_JET).shape == (6, 8, 3)
        assert isinstance(cv2.ORB_create(), cv2.ORB)
        assert cv2.createCLAHE(2.0, (2, 2)).apply(grey.astype(np.uint16)).dtype == np.uint16
        assert not hasattr(cv2, "no_such_name")
        assert switch.forwarded == dict.fromkeys(
            ["cv2.resize", "cv2.applyColorMap", "cv2.ORB_create", "cv2.ORB", "cv2.CLAHE.apply"], 1
        )
        assert switch.served["cv2.resize"] == switch.served["cv2.dnn.blobFromImage"] == 1
        assert al.accelerate() is switch and sys.modules["cv2"] is cv2

        import cv2.aruco, cv2.data
        assert cv2.aruco.DICT_4X4_50 == 0 and cv2.dnn.readNetFromONNX
        assert "(-215" in message(cv2.error, lambda: cv2.resize(grey[:0], (4, 3)))
        assert "(-5" in message(cv2.error, lambda: cv2.ORB_create().detect("text"))
        exec("from cv2 import *; VideoWriter, inpaint, INTER_AREA", {})
    """)


@pytest.mark.parametrize("is_installed", [True, False])
def test_without_a_fallback_what_is_lacking_raises_by_name(run, is_installed):
    run(f"""
        if not {is_installed}:
            import importlib.machinery as machinery
            find = machinery.PathFinder.find_spec
            machinery.PathFinder.find_spec = lambda name, *rest: None if name == "cv2" else find(name, *rest)
        switch = al.accelerate(fallback=not {is_installed})
        why = "the fallback is off" if {is_installed} else "the real cv2 is not installed"
        import cv2
        for name, call in (
            ("cv2.inpaint", lambda: cv2.inpaint(grey, grey, 1, 0)),
            ("cv2.VideoCapture", lambda: cv2.VideoCapture(0)),
            ("cv2.resize: interpolation", lambda: cv2.resize(grey, (2, 2), interpolation=cv2.INTER_NEAREST_EXACT)),
        ):
            text = message(cv2.error, call)
            assert name in text and why in text, text
        assert "cv2.aruco" in message(ImportError, lambda: __import__("cv2.aruco"))
        assert not isinstance(grey, cv2.UMat) and not hasattr(cv2, "xfeatures2d")
        assert cv2.flip(grey, 1)[0, 0] == 7 and not switch.forwarded and not is_loaded("cv2")
    """)


def test_a_library_that_was_imported_earlier_is_taken_over(run, models):
    run("""
        import cv2, onnxruntime
        switch = al.accelerate()
        cv2.flip(grey, 0), cv2.dnn.blobFromImage(grey), cv2.flip(grey.astype(np.float16), 0)
        for name in ("served", "foreign"):
            onnxruntime.InferenceSession(name + ".onnx").run(None, {"x": np.float32([1])})
        runs = {"onnxruntime.InferenceSession": 1, "onnxruntime.InferenceSession.run": 1}
        assert switch.served == {"cv2.flip": 1, "cv2.dnn.blobFromImage": 1} | runs, switch.served
        assert switch.forwarded == {"cv2.flip": 1} | runs
    """)


def test_with_opencv_4_installed_its_conventions_hold(run, tmp_path):
    (package := tmp_path / "cv2").mkdir()
    (package / "version.py").write_text('opencv_version = "4.10.0.84"')
    stand_in = "class error(Exception): pass\nCV_8UC3 = 16\ncalcHist = add = lambda *args: 'from 4'"
    (package / "__init__.py").write_text(stand_in)
    run("""
        al.accelerate()
        import cv2
        assert cv2.__version__ == "4.10.0" and cv2.add(grey, grey)[0, 1] == 2
        assert cv2.CV_8UC3 == 16 and not hasattr(cv2, "inpaint")
        assert cv2.calcHist([grey], [0], None, [8], [0, 256]) == cv2.add(grey[0], grey[0]) == "from 4"
    """)


def test_a_flag_for_a_forwarded_function_has_the_installed_releases_value(run, tmp_path):
    (package := tmp_path / "cv2").mkdir()
    (package / "version.py").write_text('opencv_version = "5.0.0.93"')
    (package / "__init__.py").write_text("class error(Exception): pass\nCALIB_DISABLE_SCHUR_COMPLEMENT = 262144")
    run("""
        al.accelerate()
        import cv2
        assert cv2.CALIB_DISABLE_SCHUR_COMPLEMENT == 262144
    """)


def test_a_model_or_an_option_that_anylane_lacks_goes_to_onnx_runtime(run, models):
    run("""
        switch = al.accelerate()
        import onnxruntime as ort
        from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument, NoSuchFile

        class Own(ort.InferenceSession):
            def __init__(self, path):
                options = ort.SessionOptions()
                options.intra_op_num_threads = 1
                options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
                super().__init__(path, options, providers=["CPUExecutionProvider"])

        feed = {"x": np.float32([1, 2])}
        assert Own("served.onnx").run(None, feed)[0].tolist() == [-1, -2]
        assert "absent.onnx" in message(NoSuchFile, lambda: Own("absent.onnx")) and not is_loaded("onnxruntime")

        foreign = Own("foreign.onnx")
        assert foreign.run(["y"], feed, ort.RunOptions())[0].tolist() == [0, 1] and foreign.get_inputs()[0].name == "x"
        assert foreign.get_session_options().intra_op_num_threads == 1
        message(InvalidArgument, lambda: foreign.run(None, {"x": np.int8([1])}))
        binding = foreign.io_binding()
        binding.bind_ortvalue_input("x", ort.OrtValue.ortvalue_from_numpy(feed["x"]))
        binding.bind_output("y")
        foreign.run_with_iobinding(binding)
        assert binding.copy_outputs_to_cpu()[0].tolist() == [0, 1]

        options = ort.SessionOptions()
        options.optimized_model_filepath = "optimized.onnx"
        ort.InferenceSession("served.onnx", options)
        assert os.path.exists("optimized.onnx") and switch.forwarded["onnxruntime.InferenceSession"] == 2
        from onnxruntime.quantization import QuantType

        al.accelerate(fallback=False)
        assert "Binarizer" in message(al.Error, lambda: Own("foreign.onnx"))
        assert "enable_profiling" in message(al.Error, lambda: setattr(ort.SessionOptions(), "enable_profiling", True))
    """)


WORKERS = """
    import multiprocessing, subprocess
    import cv2

    def work(_):
        cv2.flip(grey, 0)
        return is_loaded("cv2")

    if __name__ == "__main__":
        for method in ("fork", "spawn", "forkserver"):
            with multiprocessing.get_context(method).Pool(1) as pool:
                assert pool.map(work, range(2)) == [False, False]
        subprocess.run([sys.executable, "-c", "import app; assert not app.work(0)"], check=True)
        for size in (2, 3):
            cv2.resize(grey, (size, 2), interpolation=cv2.INTER_NEAREST_EXACT)
        cv2.applyColorMap(grey, 0)
"""


def test_workers_are_covered_and_reported(run, tmp_path):
    report = run(WORKERS, "accelerate", "--report").stderr
    assert "anylane served 7 of 10 calls" in report and re.search(r"(?m)^cv2\.flip +7 +\d+\.\d$", report)
    assert re.search(r"cv2\.resize +2 +[\d.]+  interpolation: expected one of .* got 6", report)
    assert re.search(r"cv2\.applyColorMap +1 +[\d.]+  anylane has no such function", report)
    assert not list(tmp_path.glob("anylane-report-*"))


def test_the_command_passes_on_arguments_status_and_signals(run, tmp_path):
    (site := tmp_path / "site").mkdir()
    (site / "sitecustomize.py").write_text("import sys; sys.was_customized = True")
    path = os.pathsep.join([str(site), os.environ.get("PYTHONPATH", "")])
    source = "import cv2; print(sys.argv, __name__, sys.was_customized, is_loaded('cv2')); sys.exit(7)"
    done = run(source, "accelerate", arguments=["--report", "--", "a b"], status=7, PYTHONPATH=path)
    assert (done.stdout, done.stderr) == ("['app.py', '--report', '--', 'a b'] __main__ True False\n", "")
    run(f"os.kill(os.getpid(), {signal.SIGTERM})", "accelerate", status=-signal.SIGTERM)
    assert "cv2.inpaint" in run("import cv2; cv2.inpaint()", "accelerate", "--no-fallback", status=1).stderr


def test_the_command_runs_a_module_and_names_a_missing_script(tmp_path):
    def command(*arguments):
        start = [sys.executable, "-m", "anylane", "accelerate"]
        return subprocess.run([*start, *arguments], cwd=tmp_path, capture_output=True, text=True, input="[1]")

    assert command("-m", "json.tool", "--compact").stdout == "[1]\n"
    assert "there is no script absent.py" in command("absent.py").stderr
    assert command("--report").returncode == 2


@pytest.mark.slow
def test_a_bundle_from_an_accelerated_run_spares_the_compiler(run, tmp_path):
    source = "import cv2; print(cv2.absdiff(grey, grey[::-1].copy()).sum(), sys.argv[1], 'numba' in sys.modules)"
    run(source, "precompile", "--exact", "-o", "app.bundle", "--accelerate", arguments=["-o"], ANYLANE_TARGET="")
    assert zipfile.is_zipfile(tmp_path / "app.bundle")
    fresh = {
        "ANYLANE_BUNDLES": "app.bundle",
        "ANYLANE_CACHE_DIR": str(tmp_path / "empty"),
        "ANYLANE_TARGET": "sse2" if os.uname().machine == "x86_64" else "",
    }
    expected = np.abs(np.arange(-40, 41, 16)).sum() * 8
    assert run(source, "accelerate", "--no-fallback", arguments=["x"], **fresh).stdout == f"{expected} x False\n"

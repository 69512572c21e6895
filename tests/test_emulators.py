"""The wheel on older CPUs, under qemu-user, with a cache that was filled on the host."""

import json
import signal

import numpy as np
import onnx
import pytest

from support import networks
from support.declared import OPERATORS, examples, object_files
from support.installing import build_wheel, install, pip
from support.machine import ROOT, linux_only, python, require, require_program, x86_only

pytestmark = [linux_only, x86_only]

ATOM = "n270,+lm,+syscall"
MODELS = {
    ATOM: ("sse2", ["sse4.1", "sse4.2", "popcnt", "avx", "avx2", "fma"]),
    "Denverton": ("sse4", ["avx", "avx2", "fma"]),
    "Haswell,-fma": ("sse4", ["fma"]),
    "Haswell,-xsave": ("sse4", ["avx", "avx2", "fma"]),
}

REPLAY = """
    import hashlib, json, re, sys, numpy as np, anylane as al
    from anylane._commands.diagnose import diagnose
    assert "wheel" in al.__file__
    MAKE_NANS = "layers|tensors|detection|functions|activations"
    al.set_num_threads(2)
    arrays, sums = np.load(sys.argv[1] + "/arrays.npz"), []
    def loaded(arg):
        return arrays[arg] if type(arg) is str else list(map(loaded, arg)) if type(arg) is list else arg["value"]
    for name, args, options in json.load(open(sys.argv[1] + "/calls.json"))[:: int(sys.argv[2])]:
        result = getattr(al, name)(*map(loaded, args), **options)
        for each in result if type(result) is tuple else [result]:
            if each.dtype.kind == "f" and re.search(MAKE_NANS, getattr(al, name)._declaration.__module__):
                each = np.where(each != each, np.nan, each)  # qemu's NaNs differ
            sums.append(name + " " + hashlib.sha256(each.tobytes()).hexdigest())
    report = diagnose()
    print(json.dumps([report["selected"], report["variants"]["avx2"]["missing"], "numba" in sys.modules, sums]))
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The installed wheel, and some examples of each operator, saved so that every NumPy sees the same ones."""
    require_program("qemu-x86_64")
    folder = tmp_path_factory.mktemp("emulated")
    install(build_wheel(folder), folder / "wheel")
    arrays, calls = {}, []

    def saved(arg):
        if isinstance(arg, list) and isinstance(arg[0], np.ndarray):
            return list(map(saved, arg))
        if not isinstance(arg, np.ndarray):
            return {"value": arg}
        arrays[name := f"a{len(arrays)}"] = arg
        return name

    for name in OPERATORS:
        calls += [(name, [saved(arg) for arg in example.args], example.options) for example in examples(name)[::-12]]
    np.savez(folder / "arrays.npz", **arrays)
    (folder / "calls.json").write_text(json.dumps(calls))
    return folder


def emulated(folder, model):
    path = [folder / "wheel"]
    if model == ATOM and np.lib.NumpyVersion(np.__version__) >= "2.4.0":  # which needs SSE4.2
        path.append(folder / "numpy")
        if not path[-1].exists():
            result = pip("install", "--only-binary=:all:", "--target", path[-1], "numpy<2.4")
            require(result.returncode == 0, f"numpy<2.4 from the package index: {result.stderr}")
    # OpenBLAS, which NumPy loads, goes by the CPU's name, and dies on a Haswell without FMA.
    return {
        "prefix": ["qemu-x86_64", "-cpu", model],
        "first_on_path": path,
        "cwd": folder,
        "OPENBLAS_CORETYPE": "Prescott",
    }


@pytest.mark.parametrize("model", MODELS)
def test_the_same_bits_as_on_the_host(folder, model):
    variant, missing = MODELS[model]
    step = 10 if "Haswell" in model else 1  # which run the same code as Denverton
    expected = json.loads(
        python(REPLAY, folder, step, first_on_path=[folder / "wheel"], ANYLANE_TARGET=variant).stdout
    )[-1]
    assert len(set(expected)) > 100 / step
    assert json.loads(python(REPLAY, folder, step, **emulated(folder, model)).stdout) == [
        variant,
        missing,
        False,
        expected,
    ]


@pytest.mark.parametrize("model", MODELS)
def test_avx2_code_does_die_there(folder, model):
    object_files("gemm", "avx2", examples("gemm")[:1])
    script = """
        import resource, numpy as np, anylane as al
        from anylane._runtimes import targets
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        a = np.ones((20, 20), np.float32)
        try:
            al.gemm(a, a, target="avx2")
        except al.TargetUnavailable:
            print("refused", flush=True)
        targets.resolve = lambda target: target
        al.gemm(a, a, target="avx2")
    """
    assert python(script, status=-signal.SIGILL, **emulated(folder, model)).stdout == "refused\n"


def test_the_example_extension_runs_on_the_atom(folder):
    script = """
        import sys, anylane as al
        print(*al.testing.check(al.extend.find("solarize"), targets=[al.current_target()]), "numba" in sys.modules)
    """
    options = emulated(folder, ATOM)
    options["first_on_path"].append(install(ROOT / "docs" / "example_extension", folder / "extension"))
    on_the_host = python(script, first_on_path=[folder / "wheel", folder / "extension"], ANYLANE_TARGET="sse2")
    assert on_the_host.stdout.startswith("sse2")
    assert python(script, **options).stdout == "sse2 False\n"


def test_resnet_gives_the_same_top_five_on_the_atom(folder):
    script = """
        import sys, numpy as np, anylane as al
        from anylane.onnx import InferenceSession
        (scores,) = InferenceSession("resnet.onnx").run(None, {"image": np.load("photo.npy")})
        print(al.current_target(), "numba" in sys.modules, np.argsort(-scores[0])[:5].tolist())
    """
    onnx.save(networks.resnet(18), folder / "resnet.onnx")
    np.save(folder / "photo.npy", networks.photo())
    expected = np.argsort(-networks.peer(networks.resnet(18), {"image": networks.photo()})[0][0])[:5].tolist()
    python(script, first_on_path=[folder / "wheel"], cwd=folder, ANYLANE_TARGET="sse2")
    assert python(script, **emulated(folder, ATOM)).stdout == f"sse2 False {expected}\n"

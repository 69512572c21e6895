"""The gles target: its operators against their references, a network, threads, and what goes wrong."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import anylane as al
from anylane._core.declaration import ExtraExample
from anylane._core.lowering import missing_backend
from anylane.onnx import InferenceSession
from support import networks
from support.declared import OPERATORS, examples, spec
from support.machine import linux_only, python
from support.sweep import check_example

IMAGE = np.random.default_rng(0).integers(0, 256, (40, 52, 3), np.uint8)
PROMISED = [
    "absdiff",
    "add",
    "multiply",
    "relu",
    "sigmoid",
    "tanh",
    "batch_norm",
    "local_response_norm",
    "normalize_planar_yuv",
    "conv",
    "im2col",
    "col2im",
    "gemm",
    "fully_connected",
    "max_pool",
    "average_pool",
    "softmax",
    "concatenate",
    "dropout",
    "pad",
    "shift",
    "transpose",
    "resize",
    "remap",
]


def is_served(name, example):
    schema = getattr(al, name).schema
    return not missing_backend(schema.declare(schema.bind(example.args, example.options)), "gles")


def is_promised(name, example):
    """Whether the manual says that this call has shaders. Many extra examples are of types that have none."""
    has_other_option = {"mask", "background", "antialias"} & set(example.options)
    is_lanczos_remap = name == "remap" and example.options.get("interpolation") == "lanczos"
    is_on_images = name in ("add", "pad", "resize", "remap")
    has_wide_pixels = is_on_images and getattr(example.args[0], "dtype", "") in ("float64", "int64")
    is_extra = isinstance(example, ExtraExample)
    return name in PROMISED and not (has_other_option or is_lanczos_remap or has_wide_pixels or is_extra)


def has_shaders(name):
    return name in PROMISED or getattr(al, name).schema.declaration_type.supports_gles or name.startswith("reduce")


@pytest.mark.parametrize("name", list(filter(has_shaders, OPERATORS)))
def test_sweep(gles, name):
    rng, chosen = np.random.default_rng(0), [e for e in examples(name) if is_served(name, e)]
    assert chosen and all(is_served(name, e) for e in examples(name) if is_promised(name, e))
    for example in chosen:
        check_example(getattr(al, name), example, "gles", rng)


def test_the_promised_operators_exist():
    assert set(PROMISED) <= set(OPERATORS)


@pytest.mark.slow
def test_resnet_runs_wholly_there(gles):
    model, feed = networks.resnet(18), {"image": networks.photo()}
    session = InferenceSession(model, target="gles")
    (got,), (expected,) = session.run(None, feed), networks.peer(model, feed)
    assert np.abs(got - expected).max() <= 1e-4 * np.abs(expected).max()
    assert {kernel.target for kernel in session._executor._first.plan(feed).graph.kernels} == {"gles"}


def test_other_operators_are_refused_by_name_or_placed_on_the_cpu(gles):
    with pytest.raises(al.TargetUnavailable, match=r"gaussian_blur does not have an OpenGL ES shader"):
        al.gaussian_blur(IMAGE, 3, target="gles")

    def work(x):
        return al.absdiff(al.gaussian_blur(al.resize(x, (20, 30)), 3), 9)

    graph = al.Graph()
    graph.output("y", work(graph.input("x", IMAGE.shape, "uint8")))
    with pytest.raises(al.TargetUnavailable, match=r"node 'gaussian_blur.*does not have"):
        graph.compile("gles")
    compiled = graph.compile("gles", fallback="cpu")
    assert list(compiled.nodes.values()) == ["gles", al.targets()[0], "gles"]
    assert_array_equal(compiled(IMAGE)["y"], work(IMAGE))


def test_a_model_may_fall_back(gles):
    model, feed = networks.small_vit(), {"x": np.random.default_rng(0).standard_normal((1, 3, 32, 32), np.float32)}
    with pytest.raises(al.TargetUnavailable, match="OpenGL ES shader"):
        InferenceSession(model, target="gles")
    got = InferenceSession(model, target="gles", fallback="cpu").run(None, feed)[0]
    np.testing.assert_allclose(got, networks.peer(model, feed)[0], atol=1e-4)


def test_tensors_stay_there_and_any_thread_may_call(gles):
    plan, tensor = al.resize.configure(spec(IMAGE), (17, 23), target="gles"), al.to_device(IMAGE, "gles")
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda n: plan(al.absdiff(tensor, n)), range(40)))
    assert {(type(each), each.target) for each in results} == {(al.DeviceTensor, "gles")}
    assert_array_equal(
        [each.numpy() for each in results], [al.resize(al.absdiff(IMAGE, n), (17, 23)) for n in range(40)]
    )


def test_a_shader_that_does_not_build_is_reported_with_the_drivers_log(gles):
    with pytest.raises(al.CompileError, match=r"(?s)broken did not build.*no_such_function"):
        al.to_device([1], "gles")._device.program("broken", "#version 310 es\nvoid main() { no_such_function(); }")


def test_long_launches_are_split(gles, monkeypatch):
    monkeypatch.setattr(al.to_device(IMAGE, "gles")._device, "operations_at_once", 1)
    assert_array_equal(al.resize.configure(spec(IMAGE), (70, 99), target="gles")(IMAGE), al.resize(IMAGE, (70, 99)))


def test_exhausted_memory(gles, monkeypatch):
    device = al.to_device(IMAGE, "gles")._device
    with pytest.raises(al.ResourceError, match="at most"):
        device.allocate(2**40)

    def exhausted(*_):
        from OpenGL.error import GLError

        raise GLError(device.gl.GL_OUT_OF_MEMORY)

    with monkeypatch.context() as patch, pytest.raises(al.ResourceError, match="no memory left"):
        patch.setattr(device.gl, "glBufferData", exhausted)
        al.resize(IMAGE, (313, 317), target="gles")
    assert_array_equal(al.resize(IMAGE, (313, 317), target="gles"), al.resize(IMAGE, (313, 317)))


@linux_only
@pytest.mark.parametrize("missing", ["driver", "library", "package"])
def test_without_egl(tmp_path, missing):
    script = """
        import json, sys, anylane as al
        from anylane._diagnosis.report import make_report
        if sys.argv[1] == "package":
            sys.modules["OpenGL"] = None
        try:
            al.to_device([1], "gles")
        except al.TargetUnavailable as error:
            print(json.dumps([str(error), make_report()["gles"], al.targets()]))
    """
    variables = {"__EGL_VENDOR_LIBRARY_FILENAMES": tmp_path / "none.json"}
    if missing == "library":
        for name in ("libEGL.so", "libEGL.so.1"):
            (tmp_path / name).write_text("not a library")
        variables["LD_LIBRARY_PATH"] = tmp_path
    error, diagnosis, targets = json.loads(python(script, missing, **variables).stdout)
    assert {"package": "anylane[gles]", "library": "no EGL library", "driver": "libegl1"}[missing] in error
    assert diagnosis["problem"] in error and not diagnosis["device"] and "gles" not in targets


@linux_only
def test_a_fork_gets_an_error_at_once(gles):
    script = """
        import os, anylane as al
        tensor = al.to_device([1], "gles")
        if not os.fork():
            try:
                tensor.numpy()
            except al.TargetUnavailable as error:
                print("forked" in str(error), flush=True)
            os._exit(0)
        os.wait()
    """
    assert python(script).stdout == "True\n"

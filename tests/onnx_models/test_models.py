"""Whole networks agree with ONNX Runtime on every compiled target."""

import numpy as np
import pytest

import anylane as al
from anylane.onnx import InferenceSession
from support import networks
from support.declared import IS_THOROUGH
from support.machine import NATIVE, require_target

BOUND = 1e-4  # of the largest output's magnitude


def check(model, feed=None, everywhere=True):
    """Checks every target in one test, so that the model is made once.

    Returns the last session, the feed, and ONNX Runtime's first output.
    """
    require_target("opencl")
    compiled = [target for target in al.targets() if target in (*NATIVE, "opencl")]
    expected = None
    for target in compiled[::-1] if everywhere or IS_THOROUGH else ["cpu"]:
        session, rng = InferenceSession(model, target=target), np.random.default_rng(0)
        feed = feed or {each.name: rng.standard_normal(each.shape, np.float32) for each in session.get_inputs()}
        expected = expected or networks.peer(model, feed)
        for got, theirs in zip(session.run(None, feed), expected, strict=True):
            assert (got.shape, got.dtype) == (theirs.shape, theirs.dtype)
            assert np.abs(got - theirs).max() <= BOUND * np.abs(theirs).max(), target
    return session, feed, expected[0]


def kernels(session, feed):
    return [kernel for layer in session.profile(feed) for kernel in layer.kernels]


def tokens(names, batch, length):
    rng = np.random.default_rng(length)
    given = {"input_ids": rng.integers(1000, 9000, (batch, length)), "token_type_ids": np.zeros((batch, length), int)}
    given["attention_mask"] = (np.arange(length) < rng.integers(1, length + 1, (batch, 1))).astype(int)
    return {name: given[name] for name in names}


@pytest.mark.parametrize("depth", [18, 50])
@pytest.mark.slow
def test_resnet(depth):
    session, feed, scores = check(networks.resnet(depth), {"image": networks.photo()})
    assert scores.argmax() == 967
    used = kernels(session, feed)
    assert {"conv_direct", "conv_pointwise", "conv_winograd_2", "conv_winograd_4"} <= set(used)
    assert not any(name.startswith(("rearrange", "relu", "add", "fused", "batch_norm")) for name in used)


@pytest.mark.slow
def test_minilm():
    path = networks.from_hub("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    names = ["input_ids", "attention_mask", "token_type_ids"]
    check(path, tokens(names, 1, 1), everywhere=False)
    session, feed, _ = check(path, tokens(names, 3, 37))
    assert kernels(session, feed).count("layer_norm") == 13
    assert not any("erf" in layer.operator or layer.operator == "gelu" for layer in session.profile(feed))
    with pytest.raises(al.ValidationError, match=r"Gather.*expected indices from -30522 to 30521, got 30522"):
        session.run(None, feed | {"input_ids": np.full((3, 37), 30522)})


@pytest.mark.parametrize("path", networks.LIGHT, ids=lambda path: path.stem)
@pytest.mark.slow
def test_light_model(path):
    is_small = path.stem in ("light_squeezenet", "light_shufflenet")
    check(path, everywhere=is_small)
    if IS_THOROUGH or not any(name in path.stem for name in ("vgg", "zfnet")):
        _, _, scores = check(networks.with_random_weights(path).SerializeToString(), everywhere=is_small)
        assert scores.std() > 100 * BOUND * np.abs(scores).max()


def test_there_are_light_models():
    assert len(networks.LIGHT) >= 9


@pytest.mark.parametrize("make", [networks.small_mobilenet, networks.small_unet, networks.small_vit])
@pytest.mark.parametrize("threads", [1, 3])
def test_small_network(make, threads):
    al.set_num_threads(threads)
    _, feed, expected = check(make())
    np.testing.assert_allclose(InferenceSession(make(), target="reference").run(None, feed)[0], expected, atol=1e-4)


@pytest.mark.parametrize("path", networks.exported(), ids=lambda path: path.stem)
def test_exported_model(path):
    names = [each.name for each in InferenceSession(path).get_inputs()]
    check(path, tokens(names, 1, 128) if "input_ids" in names else None)


def test_a_camera_frame_is_classified_in_one_graph(target, monkeypatch):
    if target in ("sse2", "sse4", "reference"):
        pytest.skip("the pieces are tested there")
    rgb = al.resize(networks.skimage.data.coffee(), (240, 360))
    frame = al.convert_color(rgb, "rgb", "nv12")
    maps = al.undistort_maps([[300, 0, 180], [0, 300, 120], [0, 0, 1]], [-0.1], (240, 360))
    mean, deviation = np.float32([124, 116, 104]), np.float32([58.4, 57.1, 57.4])

    def prepared(nv12):
        small = al.resize(al.remap(al.convert_color(nv12, "nv12", "rgb"), *maps), (224, 224))
        return al.normalize_planar_yuv(al.reshape(al.transpose(small, (2, 0, 1)), (1, 3, 224, 224)), mean, deviation)

    graph = al.Graph()
    session = InferenceSession(networks.resnet(18), target="cpu")
    (scores,) = session(prepared(graph.input("frame", frame.shape, "uint8"))).values()
    graph.output("classes", al.top_k(scores, 5)[1])
    compiled = graph.compile()
    assert set(compiled.nodes.values()) == {target}
    expected = np.argsort(-networks.peer(networks.resnet(18), {"image": prepared(frame)})[0])[:, :5]
    if target == "opencl":
        frame = al.to_device(frame)
        monkeypatch.setattr(frame._device, "copy", lambda *_: pytest.fail("it left the device"))
    classes = compiled(frame)["classes"]
    monkeypatch.undo()
    assert np.asarray(classes).tolist() == expected.tolist() and expected[0, 0] == 967

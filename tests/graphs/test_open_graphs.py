"""Graphs with open dimensions give the eager result at every size, and compiled graphs write into `out=`."""

import logging
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import anylane as al

IMAGE = np.random.default_rng(0).integers(0, 256, (500, 500, 3), np.uint8)
SIZES = [(20, 44), (33, 17), (64, 64), (2, 90), (1, 5), (7, 1), (41, 38)]


def edges(x):
    gray = al.convert_color(x, "rgb", "gray")
    half = al.resize(al.gaussian_blur(gray, 3), (x.shape[0] // 2 + 1, 2 * x.shape[1]))
    return {"edges": al.absdiff(gray, al.flip(gray)), "half": half, "fixed": al.resize(x, (8, 8))}


def open_graph(work=edges, shape=("height", "width", 3)):
    g = al.Graph()
    for name, value in work(g.input("x", shape, "uint8")).items():
        g.output(name, value)
    return g


def assert_same(got, expected):
    assert got.keys() == expected.keys()
    for name, array in expected.items():
        assert_array_equal(got[name], array, strict=True)


def test_every_size_gives_the_eager_result(target):
    compiled = open_graph().compile()
    for height, width in SIZES:
        assert_same(compiled(IMAGE[:height, :width]), edges(IMAGE[:height, :width]))
    assert {kernel.target for kernel in compiled.kernels} == {target}


def test_new_sizes_are_bound(caplog):
    compiled = open_graph().compile()
    with caplog.at_level(logging.DEBUG, "anylane"):
        for height, width in np.random.default_rng(0).integers(100, 200, (40, 2)):
            compiled(IMAGE[:height, :width])
    messages = [record.getMessage() for record in caplog.records if "trace" in record.getMessage()]
    assert 1 <= len(messages) <= 4 and all(message.startswith("traced a graph") for message in messages)


def test_a_size_that_repeats_is_tiled():
    def work(x):
        return {"y": al.gaussian_blur(al.convert_color(x, "rgb", "gray"), 3)}

    compiled, counts = open_graph(work).compile(), []
    for _ in range(12):
        assert_same(compiled(IMAGE), work(IMAGE))
        counts.append(len(compiled.nodes))
    assert (counts[0], counts[-1]) == (2, 1)


def test_shapes_are_shown_by_name():
    compiled = open_graph().compile()
    assert compiled.inputs == {"x": (("height", "width", 3), np.uint8)}
    assert compiled.outputs["fixed"] == al.Spec((8, 8, 3), "uint8")
    assert [type(size) for size in compiled.outputs["edges"].shape] == [str, str]
    assert compiled.profile(IMAGE[:9, :9])[0].shape[:2] in ((9, 9), (8, 8))


def test_it_keeps_its_target_and_can_be_pickled_and_debugged():
    with al.use("reference"):
        on_reference = open_graph().compile()
    on_default = open_graph().compile()
    assert_same(pickle.loads(pickle.dumps(on_default))(IMAGE[:9]), edges(IMAGE[:9]))
    with al.use("reference"):
        assert_same(on_default(IMAGE[:9]), edges(IMAGE[:9]))
    assert_same(on_reference(IMAGE[:9]), edges(IMAGE[:9]))
    assert set(on_reference.nodes.values()) == {"reference"} and "reference" not in on_default.nodes.values()
    assert al.debug.compare(open_graph(), {"x": IMAGE[:9, :7]}, "cpu", "reference") is None


def test_mistakes_are_named():
    g = al.Graph()
    a, b = g.input("a", ("n", 3), "uint8"), g.input("b", ("n", "m"), "uint8")
    for misuse in (lambda: range(a.shape[0]), lambda: a.shape[0] > 5, lambda: a.shape[0] / 2):
        with pytest.raises(al.ValidationError, match="the size n is not known until the graph runs"):
            misuse()
    with pytest.raises(al.ValidationError, match=r"broadcasts.*checked with examples: .*n=960 or 1920"):
        al.add(a, b)
    g.output("y", al.reshape(al.concatenate([a, b], 1), (-1, 4)).named("quads"))
    compiled, x = g.compile(), np.zeros((4, 3), np.uint8)
    assert compiled(x, x)["y"].shape == (6, 4)
    with pytest.raises(al.ValidationError, match="input b: expected 'n' to be 4, as in a, got 3"):
        compiled(x, x[:3])
    with pytest.raises(al.ValidationError, match=r"input a: expected uint8 of shape \('n', 3\)"):
        compiled(x[:, :2], x)
    with pytest.raises(al.ValidationError, match=r"node 'quads' \(test_open_graphs.py:\d+\): reshape: shape"):
        compiled(x[:3], x[:3])


def test_a_size_that_only_looked_fixed_is_refused():
    def work(x):
        top = al.strided_slice(x, 0, 50)
        return {"y": al.resize(x, (top.shape[0], 4))}

    compiled = open_graph(work).compile()
    assert compiled(IMAGE)["y"].shape == (50, 4, 3)
    with pytest.raises(al.ValidationError, match=r"shape\[0\] to be 50, and it is 30"):
        compiled(IMAGE[:30])


@pytest.mark.parametrize("shape", [(20, 44, 3), ("height", "width", 3)])
@pytest.mark.parametrize("names", [("edges", "half", "fixed"), ("half",)])
@pytest.mark.parametrize("order", "CF")
def test_out(target, shape, names, order):
    expected = edges(IMAGE[:20, :44])
    out = {name: np.zeros_like(expected[name], order=order) for name in names}
    got = open_graph(shape=shape).compile()(IMAGE[:20, :44], out=out)
    assert all(got[name] is out[name] for name in names)
    assert_same(got, expected)


def test_out_may_be_the_input_or_a_tensor(opencl):
    x, g = IMAGE[:20, :44].copy(), open_graph(lambda x: {"y": al.flip(x)})
    g.compile()(x, out={"y": x})
    assert_array_equal(x, IMAGE[:20, 43::-1])
    for target in ("cpu", "opencl"):
        tensor = al.to_device(np.zeros_like(x))
        assert g.compile(target)(x, out={"y": tensor})["y"] is tensor
        assert_array_equal(tensor.numpy(), IMAGE[:20, :44])


def test_a_wrong_out_is_refused_before_anything_is_written():
    compiled = open_graph(lambda x: {"a": al.add(x, 1), "b": al.add(x, 2)}).compile()
    good = np.zeros((4, 4, 3), np.uint8)
    for out, message in (
        (good, r"expected a dictionary with some of \['a', 'b'\]"),
        ({"a": good, "c": good}, r"got \['a', 'c'\]"),
        ({"a": good, "b": np.zeros((5, 4, 3), np.uint8)}, r"output 'b': out: expected uint8 of shape \(4, 4, 3\)"),
        ({"a": good, "b": good[::-1]}, "overlaps another output's"),
    ):
        with pytest.raises(al.ValidationError, match=message):
            compiled(IMAGE[:4, :4], out=out)
    assert not good.any()


def test_an_input_may_be_named_out():
    g = al.Graph()
    g.output("y", al.add(g.input("out", ("n",), "uint8"), 1))
    assert g.compile()(out=np.uint8([1, 2]))["y"].tolist() == [2, 3]

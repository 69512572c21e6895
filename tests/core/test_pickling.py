"""Plans, graphs and sessions travel without machine code, and choose their variant where they land."""

import copy
import pickle

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import anylane as al
from anylane.extend import Declaration, OpenCLKernel, operator
from anylane.onnx import InferenceSession
from support import networks
from support.declared import OPERATORS, array_positions, as_tuple, by_size, with_variable
from support.machine import python

RNG = np.random.default_rng(0)
IMAGE = RNG.integers(0, 256, (40, 52, 3), np.uint8)
SPEC = al.Spec(IMAGE.shape, IMAGE.dtype)
MAPS = RNG.uniform(-2, 45, (2, 40, 52)).astype(np.float32)


def travelled(thing):
    data = pickle.dumps(thing)
    assert b"\x7fELF" not in data
    return pickle.loads(data)


def test_the_plan_of_every_operator():
    for name in OPERATORS:
        made, example = getattr(al, name), by_size(name, 300)[0]
        position = next(iter(array_positions(made, example)), None)
        given = [] if position is None else example.args[position]
        given = given if isinstance(given, list) else [given]
        plan = made.configure(*with_variable(example, position), **example.options, target="reference")
        for got, expected in zip(as_tuple(travelled(plan)(*given)), as_tuple(plan(*given)), strict=True):
            assert_array_equal(got, expected, name)


def test_only_an_explicit_target_travels():
    with al.use("reference"):
        unasked = al.remap.configure(SPEC, *MAPS)
    landed = travelled(travelled(unasked))
    assert (unasked.target, landed.target, copy.deepcopy(landed).border) == (
        "reference",
        al.current_target(),
        unasked.border,
    )
    assert_array_equal(landed(IMAGE), unasked(IMAGE))
    assert travelled(al.remap.configure(SPEC, *MAPS, target="reference")).target == "reference"
    assert not hasattr(landed, "_no_such_thing")


def test_on_a_machine_that_has_less(tmp_path):
    best, graph = al.current_target(), al.Graph()
    graph.output("y", al.remap(graph.input("x", IMAGE.shape, "uint8"), *MAPS))
    things = [al.remap.configure(SPEC, *MAPS, target=best), graph.compile(), graph, IMAGE, al.remap(IMAGE, *MAPS)]
    (tmp_path / "things").write_bytes(pickle.dumps(things))
    script = """
        import pickle, sys, anylane as al
        sys.modules["numba"] = None
        pinned, compiled, graph, image, expected = pickle.load(open("things", "rb"))
        print(*compiled.nodes.values(), *((each(image)["y"] == expected).all() for each in (compiled, graph.compile())))
        try:
            pinned(image)
        except al.TargetUnavailable:
            print("refused")
    """
    assert python(script, cwd=tmp_path).stdout.split() == ["reference", "True", "True", "refused"]


def test_a_long_graph_that_was_written_backwards():
    graph = al.Graph()
    values = [graph.input("x", (3,), "int32"), *(graph.tensor(f"t{n}", (3,), "int32") for n in range(3000))]
    for source, result in zip(values[-2::-1], values[::-1]):
        al.add(source, 1, out=result)
    graph.output("y", values[-1])
    assert travelled(graph.compile("reference"))(np.int32([0, 1, 2]))["y"].tolist() == [3000, 3001, 3002]


def test_an_extension_from_a_script_and_a_foreign_kernel(opencl):
    @operator
    class halve(Declaration):
        def __init__(self, src: al.Spec):
            self.output, self.unpicklable = src, (n for n in ())

        def reference(self, src):
            return src // 2

    kernel = OpenCLKernel("kernel void k(global int *a, global int *b) { b[0] = a[0] + 1; }", "k")
    graph = al.Graph()
    graph.output("y", travelled(kernel)(halve(graph.input("x", (1,), "int32")), al.Spec((1,), "int32")))
    assert travelled(graph.compile())(np.int32([8]))["y"] == 5
    assert travelled(halve.configure(SPEC))(IMAGE)[0, 0, 0] == IMAGE[0, 0, 0] // 2
    kernel(np.int32([1]), al.Spec((1,), "int32"))
    assert travelled(kernel)(np.int32([1]), al.Spec((1,), "int32")) == 2


@pytest.mark.parametrize("source", ["proto", "bytes", "path", "external"])
def test_a_session_carries_its_weights(tmp_path, source):
    net = networks.Net()
    model = net.model(net.MatMul(net.input("x", ["n", 100]), net.random(100, 90)))
    feed = {"x": net.random(2, 100)}
    expected = networks.peer(model, feed)
    if source in ("path", "external"):
        onnx.save(model, tmp_path / "m.onnx", save_as_external_data=source == "external", location="weights")
    session = InferenceSession({"proto": model, "bytes": model.SerializeToString()}.get(source, tmp_path / "m.onnx"))
    data = pickle.dumps((session, session.graph(feed)))
    for file in tmp_path.iterdir():
        file.write_bytes(b"")
    landed, graph = pickle.loads(data)
    with al.use("reference"):
        assert_allclose(travelled(landed).run(None, feed), expected, atol=1e-5)
    assert_allclose([*graph.compile()(**feed).values()], expected, atol=1e-5)

"""Graphs give the eager result however they are optimised and wherever they run, and their errors are clear."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import anylane as al
from anylane._core import auto_target
from support.machine import NATIVE
from support.sweep import watching

IMAGE = np.random.default_rng(0).integers(0, 256, (20, 44, 3), np.uint8)
SWITCHES = ("fold_constants", "drop_dead_nodes", "fuse", "reuse_memory")
X, Y = np.random.default_rng(1).uniform(-2, 44, (2, 20, 44)).astype(np.float32)

# Each takes two uint8 images of IMAGE's shape and gives another.
STEPS = [
    lambda a, b, t: al.add(a, b, target=t),
    lambda a, b, t: al.subtract(a, np.uint8([9, 0, 99]), overflow="wrap", target=t),
    lambda a, b, t: al.absdiff(a, b, target=t),
    lambda a, b, t: al.select(al.less(a, b, target=t), a, 7, target=t),
    lambda a, b, t: al.convert_depth(al.convert_depth(a, "float32", scale=0.7, target=t), "uint8", target=t),
    lambda a, b, t: al.lookup(a, np.arange(256, dtype=np.uint8)[::-1], target=t),
    lambda a, b, t: al.remap(a, X, Y, target=t),
    lambda a, b, t: al.resize(al.pad(al.transpose(a, target=t), 2, target=t), (20, 44), target=t),
]


def random_program(seed, values, pins=(None,)):
    """Applies the same random operators to arrays or to a graph's values. Some results are dead, some constant."""
    rng = np.random.default_rng(seed)
    for _ in range(9):
        a, b = (values[-min(int(back), len(values))] for back in rng.geometric(0.55, 2))
        values.append(STEPS[rng.integers(len(STEPS))](a, b, pins[int(rng.random() * len(pins))]))
    return {"last": values[-1], "other": values[rng.integers(len(values))]}


def random_graph(seed, pins=(None,)):
    g = al.Graph()
    values = [g.input("a", IMAGE.shape, "uint8"), g.input("b", IMAGE.shape, "uint8")]
    for name, value in random_program(seed, [*values, al.bitwise_not(g.constant(IMAGE))], pins).items():
        g.output(name, value)
    with al.use("reference"):
        return g, random_program(seed, [IMAGE, IMAGE[::-1], ~IMAGE])


def assert_outputs(compiled, expected):
    got = compiled(IMAGE, b=IMAGE[::-1])
    assert got.keys() == expected.keys()
    for name, array in expected.items():
        assert type(got[name]) is np.ndarray and not np.shares_memory(got[name], IMAGE)
        assert_array_equal(got[name], array, strict=True)


@pytest.mark.parametrize("seed", range(8))
def test_random_graphs_give_the_eager_result(target, seed):
    g, expected = random_graph(seed)
    with watching() as ran:
        for off in ((), SWITCHES, [SWITCHES[seed % 4]]):
            assert_outputs(g.compile(target, **dict.fromkeys(off, False)), expected)
    assert ran == {target}


@pytest.mark.parametrize("seed", range(4))
def test_random_graphs_with_pinned_nodes(opencl, seed):
    g, expected = random_graph(seed, (None, "opencl", NATIVE[-1], "reference"))
    compiled = g.compile(drop_dead_nodes=False, fold_constants=False)
    assert len(set(compiled.nodes.values())) > 2
    assert_outputs(compiled, expected)


def test_tensors_in_give_tensors_out(opencl):
    g, expected = random_graph(0)
    result = g.compile("opencl")(al.to_device(IMAGE), IMAGE[::-1])["last"]
    assert_array_equal(result.numpy(), expected["last"])


def test_each_optimisation_does_its_job_and_can_be_switched_off():
    g = al.Graph()
    x = g.input("x", IMAGE.shape, "uint8")
    al.copy(x).named("dead")
    for _ in range(4):
        x = al.resize(x, (20, 44))
    g.output("y", al.add(al.add(x, al.bitwise_not(g.constant(IMAGE)).named("k")).named("p"), 1).named("q"))
    resizes = {f"resize_{n}" for n in range(1, 5)}
    assert set(g.compile().nodes) - resizes == {"p+q"}
    assert set(g.compile(fuse=False).nodes) - resizes == {"p", "q"}
    assert set(g.compile(fold_constants=False).nodes) - resizes == {"k+p+q"}
    assert set(g.compile(drop_dead_nodes=False).nodes) - resizes == {"dead", "p+q"}
    assert g.compile(reuse_memory=False).intermediate_bytes == 2 * g.compile().intermediate_bytes > 0


def test_a_chain_is_one_kernel(target):
    g = al.Graph()
    x = g.input("x", (99,), "float32")
    g.output("y", al.maximum(al.subtract(al.multiply(al.add(x, 1), x), 2), 0))
    assert len(g.compile().kernels) == (4 if target == "reference" else 1)


@pytest.mark.parametrize("fuse", [False, True])
@pytest.mark.slow
def test_a_long_chain_needs_no_more_memory(fuse):
    sizes = []
    for length in (100, 3000):  # which is well past the recursion limit
        g = al.Graph()
        x = g.input("x", (64,), "int32")
        for _ in range(length):
            x = al.add(x, 1, overflow="wrap")
        g.output("y", x)
        compiled = g.compile(fuse=fuse)
        assert (compiled(np.zeros(64, np.int32))["y"] == length).all()
        sizes.append(compiled.intermediate_bytes)
    assert sizes == [2 * 256] * 2


@pytest.mark.parametrize("size", [500, 5000])
def test_repeated_runs_allocate_only_their_outputs(size):
    g, image = al.Graph(), np.zeros((size, size), np.uint8)
    x = g.input("x", image.shape, "uint8")
    g.output("y", al.resize(al.transpose(al.transpose(x)), (8, 8)))
    compiled = g.compile()
    compiled(image)
    tracemalloc.start()
    compiled(image)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10_000


def test_threads_share_a_compiled_graph(target):
    g, expected = random_graph(1)
    compiled, images = g.compile(), [IMAGE + np.uint8(n) for n in range(8)] * 5
    serial = [compiled(image, image)["last"] for image in images]
    with ThreadPoolExecutor(8) as pool:
        assert_array_equal(list(pool.map(lambda image: compiled(image, image)["last"], images)), serial)
    al.set_num_threads(3)
    assert_outputs(compiled, expected)


def test_auto_measures_once_and_remembers(opencl, monkeypatch, tmp_path):
    timed = []

    def seconds(run, arrays, real=auto_target._time_runs):
        timed.append(run.kernels[0].target)
        assert real(run, arrays) > 0
        return 1 if timed[-1] == "opencl" else 2

    monkeypatch.setattr(auto_target, "_time_runs", seconds)
    monkeypatch.setenv("ANYLANE_CACHE_DIR", str(tmp_path))
    for _ in range(2):
        g, expected = random_graph(2)
        assert_outputs(compiled := g.compile("auto"), expected)
        assert set(compiled.nodes.values()) == {"opencl"}
        assert al.resize.configure(al.Spec(IMAGE.shape, "uint8"), (5, 5), target="auto").target == "opencl"
    assert timed == [al.current_target(), "opencl"] * 2


def test_nodes_may_be_added_in_any_order():
    g = al.Graph()
    later = g.tensor("later", (2,), "uint8")
    g.output("y", al.add(later, 1))
    with pytest.raises(
        al.ValidationError, match=r"node 'add_1' \(test_graph.py:\d+\): it reads 'later', which no node"
    ):
        g.compile()
    al.multiply(g.input("x", (2,), "uint8"), 2, out=later)
    assert g.compile()(np.uint8([1, 2]))["y"].tolist() == [3, 5]


def test_a_cycle_is_spelled_out():
    g = al.Graph()
    back = g.tensor("back", (2,), "uint8")
    g.output("y", al.copy(al.add(g.input("x", (2,), "uint8"), back).named("sum"), out=back))
    with pytest.raises(al.ValidationError, match="cycle: 'sum' -> 'back' -> 'sum'"):
        g.compile()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda g, x: g.compile()(), r"expected the inputs \['x'\]: \['x'\] missing"),
        (lambda g, x: g.compile()(IMAGE, z=IMAGE), r"\['z'\] unknown"),
        (lambda g, x: g.compile()(IMAGE, x=IMAGE), "given twice"),
        (lambda g, x: g.compile()(IMAGE[1:]), r"input x: expected uint8 of shape \(20, 44, 3\), got .*\(19, 44, 3\)"),
        (
            lambda g, x: al.add(x, IMAGE[1:]),
            r"node 'add_1': add: b: expected a shape that broadcasts with \(20, 44, 3\)",
        ),
        (lambda g, x: al.add(x, al.Graph().input("z", (), "uint8")), "'z' belongs to another graph"),
        (lambda g, x: al.copy(x, out=x), "out: expected a value from Graph.tensor"),
        (lambda g, x: al.copy(x, out=g.tensor("t", (1,), "uint8")), r"out: expected uint8 of shape \(20"),
        (lambda g, x: g.input("x", (1,), "uint8"), "name: expected a string that nothing else"),
        (lambda g, x: g.output("y", x), "no other output has"),
        (lambda g, x: g.output("z", IMAGE), "expected a value of this graph"),
        (lambda g, x: al.Graph().compile(), "has no output"),
        (lambda g, x: al.copy.configure(x), "copy: src: expected an array, got a graph's value"),
        (lambda g, x: bool(x), "cannot decide a branch"),
    ],
)
def test_a_mistake_is_named(mistake, message):
    g = al.Graph()
    g.output("y", x := g.input("x", IMAGE.shape, "uint8"))
    with pytest.raises(al.ValidationError, match=message):
        mistake(g, x)


def test_element_wise_mistakes():
    for number in (256, 0.5):
        with pytest.raises(al.ValidationError, match="bitwise_and: b: expected a whole number from 0 to 255"):
            al.bitwise_and(IMAGE, number)
    for args, message in [
        ((1, 2), "a or b: expected an array"),
        ((IMAGE, X[..., None]), "b: expected uint8, got float32"),
    ]:
        for operator in (al.add, al.less, al.bitwise_and):
            with pytest.raises(al.ValidationError, match=f"{operator.__name__}: {message}"):
                operator(*args)
    for axes in ((0, 0, 1), (0, 1), (0, 1, 3), "abc"):
        with pytest.raises(al.ValidationError, match="transpose: axes"):
            al.transpose(IMAGE, axes)


def test_element_wise_references_agree_with_opencv():
    import cv2

    a, b = (grid.astype(np.uint8) for grid in np.indices((256, 256)))
    with al.use("reference"):
        for name in ("add", "subtract", "multiply", "divide", "absdiff", "bitwise_xor"):
            assert_array_equal(getattr(al, name)(a, b), getattr(cv2, name)(a, b), name)
        assert_array_equal(al.add_weighted(a, b, alpha=0.75, beta=0.5, gamma=-3), cv2.addWeighted(a, 0.75, b, 0.5, -3))
        for code, mode in enumerate(("binary", "binary_inverted", "truncate", "to_zero", "to_zero_inverted")):
            assert_array_equal(al.threshold(a, 99, value=200, mode=mode), cv2.threshold(a, 99, 200, code)[1])

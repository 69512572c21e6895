"""Branches, loops, sequences, functions, random nodes, and results whose size depends on the data."""

import _thread
import threading
from unittest import mock

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import anylane as al
from anylane.onnx import InferenceSession, RunOptions, _executor
from support.machine import require_target
from support.networks import Net, peer

X = np.random.default_rng(0).standard_normal((6, 5), np.float32)


def parse(text, opset=18):
    return onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": {opset}, "local": 1]> {text}')


def function(text):
    return f'<domain: "local", opset_import: ["": 18, "local": 1]> {text}'


def assert_same(got, expected):
    if isinstance(expected, list):
        assert type(got) is list
        for pair in zip(got, expected, strict=True):
            assert_same(*pair)
    else:
        assert_allclose(got, expected, atol=1e-5, strict=True)


def check(model, feeds, target="cpu"):
    if target == "opencl":
        require_target(target)
    session = InferenceSession(model, target=target)
    for feed in feeds:
        assert_same(session.run(None, feed), peer(model, feed))
    return session


def counting_imports():
    return mock.patch.object(_executor, "_import", wraps=_executor._import)


BRANCHES = """
    main (float[N, 5] x, int64 rate) => (float[N, M] y) <float[1] one = {1}> {
        usual = Constant <value_int = 16000> ()
        is_usual = Equal(rate, usual)
        y = If(is_usual) <
            then_branch = g () => (float[N, M] t) { t = Add(x, one) },
            else_branch = g () => (float[N, M] e) {
                first = ReduceMax <keepdims = 0> (x)
                limit = Constant <value_float = 1.0> ()
                is_large = Greater(first, limit)
                e = If(is_large) <
                    then_branch = g () => (float[N, M] t) { t = Concat <axis = 1> (x, x) },
                    else_branch = g () => (float[N, M] t) { t = Identity(x) }>
            }>
    }"""


@pytest.mark.parametrize("target", ["cpu", "opencl"])
def test_nested_branches_read_outer_values_and_are_planned_once(target):
    feeds = [{"x": x, "rate": np.array(rate)} for rate in (16000, 8000) for x in (X, X / 9, X[:4], X[:3] / 9)]
    session = check(parse(BRANCHES), feeds * 2, target)
    with counting_imports() as imports:
        for feed in feeds:
            session.run(None, feed | {"x": np.tile(feed["x"], (3, 1))})
    assert not imports.called


LOOP = """
    main (float[N, 5] x, int64 count, float limit) => (float[5] total, float[T, 5] totals, seq(float[5]) rows) {
        start = ReduceMin <keepdims = 0> (x, first_axis)
        first_axis = Constant <value_ints = [0]> ()
        empty = SequenceEmpty()
        true = Constant <value = bool {1}> ()
        total, rows, totals = Loop(count, true, start, empty) <
            body = g (int64 i, bool going, float[5] sum, seq(float[5]) seen)
                => (bool goes_on, float[5] next, seq(float[5]) more, float[5] kept) {
                row = Gather(x, i)
                size = Abs(row)
                next = Add(sum, size)
                more = SequenceInsert(seen, row)
                kept = Identity(next)
                largest = ReduceMax <keepdims = 0> (next)
                goes_on = Less(largest, limit)
            }>
    }"""


@pytest.mark.parametrize("target", ["cpu", "opencl", "reference"])
def test_a_loop_ends_by_its_count_or_its_condition(target):
    limits = (6, 99), (6, 1), (0, 99), (3, 99)
    check(parse(LOOP), [{"x": X, "count": np.array(n), "limit": np.array(top, "f")} for n, top in limits], target)


def test_a_long_loop_plans_nothing_for_each_turn():
    session = InferenceSession(parse(LOOP))
    with counting_imports() as imports:
        _, totals, rows = session.run(None, {"x": np.ones((1100, 5), "f"), "count": 1100, "limit": np.inf})
    assert len(rows) == 1100 and totals[:, 0].tolist() == list(range(2, 1102)) and imports.call_count < 9


ENDLESS = """
    main (float[1] x) => (float[1] y) {
        y = Loop("", "", x) <body = g (int64 i, bool c, float[1] a) => (bool c, float[1] b) { b = Neg(a) }>
    }"""


def test_an_endless_loop_can_be_interrupted_or_terminated():
    session, options = InferenceSession(parse(ENDLESS), target="reference"), RunOptions()
    threading.Timer(0.2, setattr, (options, "terminate", True)).start()
    with pytest.raises(al.ValidationError, match="terminate is set"):
        session.run(None, {"x": X[0, :1]}, options)
    threading.Timer(0.2, _thread.interrupt_main).start()
    (watchdog := threading.Timer(30, setattr, (options, "terminate", True))).start()
    options.terminate = False
    with pytest.raises(KeyboardInterrupt):
        session.run(None, {"x": X[0, :1]}, options)
    watchdog.cancel()


def test_a_scan_takes_any_axis_and_direction():
    model = parse("""
        main (float[6] start, float[6, T] x) => (float[6] last, float[6, T] all) {
            last, all = Scan(start, x) <num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
                scan_output_axes = [-1], scan_output_directions = [1],
                body = g (float[6] a, float[6] b) => (float[6] c, float[6] d) { c = Add(a, b)  d = Identity(c) }>
        }""")
    check(model, [{"start": X[:, 0].copy(), "x": X}])


def test_a_sequence_that_is_made_and_used_in_place_stays_in_one_graph():
    net = Net()
    parts = net.SequenceErase(net.SplitToSequence(net.input("x", [6, 5]), 2), 0)
    model = net.model(
        net.ConcatFromSequence(net.SequenceInsert(parts, net.SequenceAt(parts, -2), 1), axis=1, new_axis=1)
    )
    compiled = check(model, [{"x": X}]).graph().compile()
    assert_same(list(compiled(X).values()), peer(model, {"x": X}))


def test_functions_are_inlined_with_their_attributes_and_defaults():
    model = parse(
        "main (float[6, 5] x) => (float[6, 5] y, float[6, 5] z)"
        + "{ y = local.Twice <slope = 0.5> (x) z = local.Leaky(y) }"
        + function("Twice <slope> (x) => (y) { t = local.Leaky <a: float = @slope> (x) y = local.Leaky(t) }")
        + function("Leaky <a: float = 0.25> (x) => (t) { t = LeakyRelu <alpha: float = @a> (x) }")
    )
    y, z = InferenceSession(model).run(None, {"x": X})
    assert_array_equal([y, z], [np.where(X < 0, X / 8, X), np.where(X < 0, X / 32, X)])


def test_nodes_may_come_in_any_order_but_not_in_a_cycle():
    session = InferenceSession(parse("main (float[2] x) => (float[2] y) { y = Neg(a) a = Relu(x) }"))
    assert session.run(None, {"x": [-1, 2]})[0].tolist() == [0, -2]
    with pytest.raises(al.ValidationError, match=r"a cycle, on which node 0 \(Neg\) depends"):
        InferenceSession(parse("main (float[2] x) => (float[2] y) { y = Neg(a) a = Add(x, y) }"))


def test_what_a_subgraph_lacks_is_named_at_load():
    with pytest.raises(al.ValidationError, match=r"does not support: Det$"):
        InferenceSession(parse(BRANCHES.replace("Identity", "Det")))


def test_nesting_and_inlining_are_limited():
    main = "main (float[2] x) => (float[2] y) { y = local.F0(x) }"
    with pytest.raises(al.ValidationError, match="more than 24 deep"):
        InferenceSession(parse(main + function("F0 (x) => (y) { y = local.F0(x) }")))
    levels = [f"F{n} (x) => (y) {{ t = local.F{n + 1}(x) y = local.F{n + 1}(t) }}" for n in range(22)]
    with (
        mock.patch("anylane.onnx._graph_reader.GraphReader._read_node", side_effect=AssertionError),
        pytest.raises(al.ValidationError, match=r"more than 2\*\*20 nodes"),
    ):
        InferenceSession(parse(main + "".join(map(function, [*levels, "F22 (x) => (y) { y = Neg(x) }"]))))


@pytest.mark.parametrize("target", ["cpu", "opencl"])
def test_results_of_any_size(target):
    net = Net()
    x = net.input("x", ["n", 2], "int64")
    chosen = net.Compress(x, net.Greater(net.Gather(x, 0, axis=1), 1), axis=0)
    indices = net.Transpose(net.NonZero(x))
    model = net.model(net.GatherND(x, indices), chosen, *net.Unique(x, outputs=4, sorted=0))
    rng = np.random.default_rng(0)
    check(model, [{"x": rng.integers(0, top, (n, 2))} for n, top in ((9, 4), (700, 9), (5, 1), (1, 9))], target)


def test_random_nodes_differ_from_run_to_run_and_repeat_with_a_seed():
    net = Net()
    x = net.input("x", [100, 100])
    noise = net.RandomNormalLike(x, mean=3.0, scale=2.0), net.RandomUniform(shape=[9999], low=-1.0, seed=5.0)
    model = net.model(*noise, net.Bernoulli(x), net.Multinomial(np.log(np.float32([[1, 3]])), sample_size=9999))
    sessions, feed = [InferenceSession(model, target="reference") for _ in "ab"], {"x": np.full((100, 100), 0.3, "f")}
    first, second, other = (each.run(None, feed) for each in (sessions[0], *sessions))
    assert_allclose([each.mean() for each in first], [3, 0, 0.3, 0.75], atol=0.15)
    assert_allclose([each.std() for each in first], [2, 3**-0.5, 0.21**0.5, 0.1875**0.5], rtol=0.06)
    assert not any(np.array_equal(*pair) for pair in zip(first, second))
    assert [np.array_equal(*pair) for pair in zip(first, other)] == [False, True, False, False]
    with pytest.raises(al.ValidationError, match=r"cannot be one graph.*RandomNormalLike"):
        sessions[0].graph()

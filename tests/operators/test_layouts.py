"""However a graph lays out, shares and fuses its values, the results are those of its operators one by one."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import anylane as al
from anylane._graphs import tiled_images, tiled_layers
from anylane._graphs.passes import tile_layers
from anylane._operators.common.example_data import random_tensor
from anylane._operators.nn import _conv_winograd_cpu, _conv_winograd_opencl
from anylane._runtimes.operand import Operand
from support.machine import require_target


def grown(rng, values):
    """A random operator on some of the values, which all have four axes."""
    x = values[-1] if rng.random() < 0.7 else values[rng.integers(len(values))]
    (n, c, h, w), size, stride = x.shape, int(rng.choice([1, 3, 3])), int(rng.choice([1, 1, 2]))
    alike = [each for each in values if each.shape == x.shape]
    other, wide, axis = alike[rng.integers(len(alike))], int(rng.choice([3, 16, 20])), int(rng.integers(4))
    beside = [each for each in values if (each.shape[0], *each.shape[2:]) == (n, h, w)]
    choices = [
        *[
            lambda: al.conv(
                x, random_tensor(rng, wide, c, size, size) / np.float32(c**0.5 * size), stride=stride, padding=size // 2
            )
        ]
        * 4,
        lambda: al.conv(
            x, random_tensor(rng, c, 1, 3, 3) / 2, random_tensor(rng, c), padding=1, groups=c, stride=stride
        ),
        lambda: al.conv_transpose(x, random_tensor(rng, c, wide, 2, 1) / np.float32(c**0.5), stride=(2, 1)),
        lambda: al.fully_connected(x, random_tensor(rng, wide, w) / np.float32(w**0.5)),
        lambda: al.max_pool(x, 3, stride=stride, padding=1),
        lambda: al.batch_norm(x, *random_tensor(rng, 3, c), random_tensor(rng, c) + 2),
        lambda: al.add(other, x),
        lambda: al.add(x, random_tensor(rng, *[(c, 1, 1), (w,), (1,)][rng.integers(3)])),
        lambda: al.relu(x),
        lambda: al.concatenate([beside[each] for each in rng.integers(len(beside), size=2)] + [x], 1),
        lambda: al.concatenate([x, other], axis),
        lambda: al.transpose(x, rng.permutation(4)),
        lambda: al.reshape(al.transpose(al.reshape(x, (n, -1, 2 - c % 2, h, w)), (0, 2, 1, 3, 4)), x.shape),
        lambda: al.reshape(x, (n, h, c, w)),
        lambda: al.strided_slice(
            x, [-1 if stride == 2 else x.shape[axis] // 2], [-99 if stride == 2 else 99], [3 - 2 * stride], axes=[axis]
        ),
        lambda: al.broadcast_to(al.reduce(x, "mean", axes=axis, keepdims=True), x.shape),
        lambda: al.softmax(x, axis),
        lambda: al.gather(x, rng.integers(x.shape[axis], size=5), axis),
        lambda: al.gemm(x, other, alpha=1 / w, trans_b=True),
        lambda: al.flip(x, "vertical"),  # which takes only dense arrays
    ]
    return choices[rng.integers(len(choices))]()


def random_graph(seed):
    rng, graph = np.random.default_rng(seed), al.Graph()
    feed = {"x": random_tensor(rng, int(rng.choice([1, 1, 2])), int(rng.choice([3, 16])), *rng.integers(8, 22, 2))}
    values = [graph.input("x", feed["x"].shape, "float32")]
    while len(values) < 14:
        if (value := grown(rng, values)).spec.size < 40_000:
            values.append(value)
    for index in {13, *rng.integers(14, size=2)}:
        graph.output(str(index), values[index])
    graph.output("scalar", al.reduce(al.relu(values[rng.integers(14)]), "max"))
    graph.output("empty", al.relu(al.strided_slice(values[rng.integers(14)], [0], [0], axes=[seed % 4])))
    return graph, feed


@pytest.mark.parametrize("target", ["cpu", "opencl"])
def test_random_graphs(target, monkeypatch, seeds=range(30)):
    if target == "opencl":
        require_target(target)
    for module in (tile_layers, tiled_layers):
        monkeypatch.setattr(module, "tile_bytes", lambda variant: 300)
    monkeypatch.setattr(tiled_images, "TILE_BYTES", 2000)
    for seed in seeds:
        graph, feed = random_graph(seed)
        al.set_num_threads(1 + seed % 3)
        expected = graph.compile("reference")(**feed)
        for name, got in graph.compile(target)(**feed).items():
            assert got.flags.c_contiguous
            assert_allclose(
                got, expected[name], atol=1e-4 * np.abs(expected[name]).max(initial=0) + 1e-6, err_msg=f"seed {seed}"
            )


@pytest.mark.parametrize(("size", "stride", "padding"), [(3, 1, 1), (3, 2, 1), (5, 2, (0, 0, 4, 1))])
def test_bands_change_nothing(size, stride, padding):
    rng, graph, src = np.random.default_rng(0), al.Graph(), random_tensor(np.random.default_rng(1), 2, 8, 101, 90)
    x = al.relu(al.conv(graph.input("x", src.shape, "float32"), random_tensor(rng, 96, 8, 1, 1)))
    x = al.conv(
        al.conv(x, random_tensor(rng, 96, 1, size, size), groups=96, stride=stride, padding=padding),
        random_tensor(rng, 8, 96, 1, 1),
    )
    graph.output("y", al.add(x, random_tensor(rng, *x.shape)))
    al.set_num_threads(1)
    banded, whole = graph.compile("cpu"), graph.compile("cpu", fuse=False)
    assert len(banded.nodes) == 1 and banded.intermediate_bytes < whole.intermediate_bytes / 4
    assert_allclose(banded(src)["y"], whole(src)["y"], atol=1e-5)


def test_a_block_is_fused_and_joined_in_place():
    rng, graph = np.random.default_rng(0), al.Graph()
    x = al.conv(graph.input("x", (1, 3, 9, 9), "float32"), random_tensor(rng, 16, 3, 1, 1))
    y = al.batch_norm(
        al.conv(x, random_tensor(rng, 16, 16, 1, 1)), *random_tensor(rng, 3, 16), random_tensor(rng, 16) + 2
    )
    joined = al.concatenate([al.relu(al.add(x, al.multiply(y, 0.5))), x], 1)
    graph.output(
        "y", al.fully_connected(al.reshape(al.transpose(joined, (0, 2, 3, 1)), (81, 32)), random_tensor(rng, 5, 32))
    )
    assert [kernel.name for kernel in graph.compile("cpu").kernels] == ["pad_maps", *["conv_pointwise"] * 3]


def test_views_agree_with_numpy():
    rng, base, possible = np.random.default_rng(0), np.arange(720), 0
    for _ in range(400):
        order, step = rng.permutation(4), int(rng.choice([1, 1, 2, -1]))
        array = base.reshape(4, 6, 1, 30).transpose(order)[::step]
        operand = Operand.dense(0, al.Spec((4, 6, 1, 30), int)).permuted(order)
        operand, shape, left = operand.sliced(0, range(operand.shape[0])[::step]), [], array.size
        while len(shape) < 3:
            shape.append(int(rng.choice([n for n in range(1, left + 1) if left % n == 0])))
            left //= shape[-1]
        expected, seen = array.reshape(*shape, left), operand.try_reshape((*shape, left))
        assert (seen is not None) == np.shares_memory(expected, base)
        if seen:
            possible += 1
            assert_array_equal(
                np.ndarray(seen.shape, int, base, seen.offset * 8, np.multiply(seen.strides, 8)), expected
            )
    assert 20 < possible < 380


def test_case_24_ceil_mode_pooling(target):
    assert al.max_pool(np.float32([[range(1, 8)]]), 2, stride=2, padding=1, ceil_mode=True).tolist() == [[[1, 3, 5, 7]]]


def test_case_19_a_shift_in_place(target):
    values = np.float32([1, 2, 3, 4])
    assert al.shift(values, 1, out=values).tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("wrong", [3, -4, 2**63 - 1, -(2**63)])
def test_an_index_out_of_range_raises_and_loses_nothing(target, wrong):
    values = np.float32([1, 2, 3])
    with pytest.raises(al.ValidationError, match=f"gather: indices: expected indices from -3 to 2, got {wrong}"):
        al.gather(values, np.array([0, wrong, 1]), out=values)
    assert al.gather(values, np.array([2, -3, 1])).tolist() == [3, 1, 2]
    with pytest.raises(al.ValidationError, match=f"roi_pool: images: .* got {wrong}"):
        al.roi_pool(np.ones((3, 1, 2, 2), "f4"), np.ones((1, 4), "f4"), 1, np.array([wrong]))


def test_dropout_is_fair_and_follows_its_seed():
    ones = np.ones((300, 300), np.float32)
    first, second = (al.dropout(ones, 0.25, seed=seed)[1] for seed in (1, 2))
    pairs = (first, second), (first[1:], first[:-1]), (first[:, 1:], first[:, :-1])
    assert all(abs((a & b).mean() - 0.75**2) < 0.01 for a, b in pairs)


@pytest.mark.parametrize("side", [2, 4])
@pytest.mark.parametrize("activation", [None, "relu"])
def test_winograd_keeps_nan_and_infinity_in_their_windows(target, side, activation, monkeypatch):
    for module in (_conv_winograd_cpu, _conv_winograd_opencl):
        monkeypatch.setattr(module, "choose_tile_size", lambda build, work: side)
    rng = np.random.default_rng(0)
    src, weights, bias = random_tensor(rng, 2, 17, 14, 15), random_tensor(rng, 19, 17, 3, 3), random_tensor(rng, 19)
    src[0, 3, 8, 8], src[0, 16, 0, 0], src[1, 0, 13, 14], src[1, 5, 4, 3] = np.nan, np.inf, -np.inf, np.inf
    options = {"padding": (1, 2, 1, 0), "activation": activation}
    plan = al.conv.configure(al.Spec(src.shape, "float32"), weights, bias, **options)
    assert target == "reference" or any("winograd" in kernel.name for kernel in plan.kernels)
    expected = al.conv(src, weights, bias, **options, target="reference")
    assert np.isnan(expected).sum() == 9 * 19
    assert_allclose(plan(src), expected, atol=1e-4)

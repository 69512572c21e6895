"""Direct calls whose shapes and numbers change are bound, not lowered, and leave memory flat."""

import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import anylane as al
from anylane._base import locks
from anylane._core import specializations
from anylane._runtimes.cpu import buffer_pool
from support.replay import counting_lowerings

IMAGE = np.random.default_rng(0).integers(0, 256, (700, 700, 3), np.uint8)

CALLS = {
    "flip": lambda crop, n, **rest: al.flip(crop, **rest),
    "resize": lambda crop, n, **rest: al.resize(crop, (40 + n % 9, 50), **rest),
    "add_weighted": lambda crop, n, **rest: al.add_weighted(crop, crop[::-1], alpha=np.float64(n / 99), **rest),
    "convert_color": lambda crop, n, **rest: al.convert_color(crop, "rgb", "gray", **rest),
    "gaussian_blur": lambda crop, n, **rest: al.gaussian_blur(crop, 7, sigma=1 + n / 99, **rest),
    "warp_affine": lambda crop, n, **rest: al.warp_affine(crop, np.array([[1, n / 99, 3], [0.1, 1, n]]), **rest),
}


def crops(count, low=60, high=120):
    return [IMAGE[:height, :width] for height, width in np.random.default_rng(1).integers(low, high, (count, 2))]


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("name", CALLS)
def test_new_arguments_are_bound(name, threads):
    al.set_num_threads(threads)
    getattr(al, name).clear_programs()
    with counting_lowerings() as lowerings:
        results = [CALLS[name](crop, n) for n, crop in enumerate(crops(60))]
    assert lowerings.call_count <= 8
    for n, crop in list(enumerate(crops(60)))[::7]:
        assert_array_equal(results[n], CALLS[name](crop, n, target="reference"), strict=True)


def test_tensors_and_out_are_bound_on_opencl(opencl):
    al.add_weighted.clear_programs()
    with counting_lowerings() as lowerings:
        tensors = [al.to_device(crop[:, :64]) for crop in crops(20)]
        outs = [al.to_device(np.zeros(each.shape, np.uint8)) for each in tensors]
        for _ in range(2):  # The second time, each program finds another's arguments in the kernel.
            for n, (tensor, out) in enumerate(zip(tensors, outs)):
                al.add_weighted(tensor, tensor, alpha=n / 40, out=out)
    assert lowerings.call_count <= 4
    for n, (tensor, out) in enumerate(zip(tensors, outs)):
        assert_array_equal(out.numpy(), al.add_weighted(tensor.numpy(), tensor.numpy(), alpha=n / 40, target="cpu"))


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        (lambda c: al.add(c, c), lambda c: al.add(c, c[1:])),
        (lambda c: al.bitwise_or(c, len(c)), lambda c: al.bitwise_or(c, 256)),
        (lambda c: al.add(c, 1, out=c.copy()), lambda c: al.add(c, 1, out=c[1:].copy())),
        (lambda c: al.add_weighted(c, c, alpha=len(c) / 7), lambda c: al.add_weighted(c, c, alpha=1e39)),
        (lambda c: al.resize(c, (len(c), 9)), lambda c: al.resize(c, (-1, 9))),
        (lambda c: al.resize(c, (len(c), 9)), lambda c: al.resize(c[:0], (5, 9))),
        (lambda c: al.gaussian_blur(c, 3, sigma=len(c) / 7), lambda c: al.gaussian_blur(c, 3, sigma=-1.0)),
        (lambda c: al.gaussian_blur(c, 3, sigma=len(c) / 7), lambda c: al.gaussian_blur(c, 3, sigma=float("nan"))),
        (lambda c: al.reshape(c, (len(c), -1)), lambda c: al.reshape(c, (1009, -1))),
        (lambda c: al.gather(c, np.array([len(c) - 1])), lambda c: al.gather(c, np.array([len(c)]))),
        (lambda c: al.fill((len(c), 3), "uint8", 1), lambda c: al.fill((2**40, 3), "uint8", 1)),
    ],
)
def test_a_trace_refuses_with_the_same_message(good, bad):
    for operator in (
        al.add,
        al.bitwise_or,
        al.add_weighted,
        al.resize,
        al.gaussian_blur,
        al.reshape,
        al.gather,
        al.fill,
    ):
        operator.clear_programs()
    *others, last = crops(6)
    with pytest.raises(al.ValidationError) as plain:
        bad(last)
    for crop in others:
        good(crop)
    with pytest.raises(al.ValidationError) as traced:
        bad(last)
    assert str(traced.value) == str(plain.value)


def test_a_users_operator_gets_real_integers():
    seen = []

    @al.extend.operator
    class row_count(al.extend.Declaration):
        def __init__(self, src: al.Spec, extra: float) -> None:
            seen.extend([type(src.shape[0]), type(extra)])
            self.output, self.total = al.Spec((), "float32"), src.shape[0] + extra

        def reference(self, src):
            return self.total

    assert [row_count(np.zeros(n), n / 2) for n in range(2, 6)] == [3, 4.5, 6, 7.5]
    assert set(seen) == {int, float}


def test_specializations_are_capped(monkeypatch):
    monkeypatch.setattr(specializations, "MAX_SPECIALIZATIONS", 2)
    al.transpose.clear_programs()
    for order in ((0, 1, 2), (0, 2, 1), (1, 0, 2), (1, 2, 0), (2, 0, 1), (2, 1, 0)):
        assert_array_equal(al.transpose(IMAGE[:5, :6], order), IMAGE[:5, :6].transpose(order))
    assert [len(each.functions) for each in al.transpose._specializations.values()] == [2]
    al.transpose.clear_programs()


def test_binding_does_not_wait_for_a_thread_that_compiles():
    *earlier, last = crops(9)
    for crop in earlier:
        al.flip(crop)
    results = []
    with locks.setup:
        thread = threading.Thread(target=lambda: results.append(al.flip(last)))
        thread.start()
        thread.join(30)
        assert len(results) == 1
    assert_array_equal(results[0], last[:, ::-1])


def test_threads_bind_and_share_the_pool():
    many = crops(120, 600, 700)  # Their results come from the pool.
    al.flip.clear_programs()
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(lambda crop: np.array_equal(al.flip(crop), crop[:, ::-1]), many))


def test_ten_thousand_shapes_leave_memory_flat():
    def held_after(heights):
        for height in heights:
            for width in range(20, 120):
                al.flip(IMAGE[:height, :width])
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        start = held_after(range(20, 24))
        assert held_after(range(24, 124)) - start < 100_000
    finally:
        tracemalloc.stop()


def test_the_pool_serves_nearby_sizes_and_is_bounded(monkeypatch):
    buffer_pool._recent.clear()
    address = buffer_pool.address_of(buffer_pool.workspace(9 << 20))
    assert address % 64 == 0 and buffer_pool.address_of(buffer_pool.workspace(2 << 20)) == address
    small, near = (buffer_pool.result((size,), np.dtype("uint8")) for size in (2 << 20, 8 << 20))
    assert [abs(buffer_pool.address_of(each) - address) < 64 for each in (small, near)] == [False, True]
    assert not np.shares_memory(buffer_pool.workspace(3 << 20), near)

    monkeypatch.setattr(buffer_pool, "_MAX_BYTES", 20 << 20)
    for size in range(1, 40):
        assert len(buffer_pool.workspace(size << 20)) >= size << 20 and buffer_pool.total_bytes() <= 20 << 20

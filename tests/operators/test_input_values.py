"""Results depend on an array's values alone: not on a bool's byte, a mask, or the caller's floating-point mode."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import anylane as al
from support.declared import OPERATORS
from support.machine import linux_only, python, x86_only


def with_odd_bytes(value):
    if isinstance(value, list | tuple):
        return type(value)(map(with_odd_bytes, value))
    if not (isinstance(value, np.ndarray) and value.dtype == bool):
        return value
    return (value * np.resize(np.uint8([255, 2, 128, 1, 64]), value.shape)).view(bool)


def test_a_1_bit_image_from_pillow(target):
    mask = np.asarray(Image.fromarray(np.array([[True, False]])))
    assert al.cast(mask, "float32").tolist() == [[1, 0]]
    assert al.equal(mask, np.array([[True, True]])).tolist() == [[True, False]]
    assert al.logical_not(mask).tolist() == [[False, True]]


@pytest.mark.compiles_much
def test_true_may_be_any_byte(target):
    flags = np.resize([False, True, True, False, True], (3, 40))
    calls = [
        (al.argmax, (flags,)),
        (al.top_k, (flags, 2)),
        *((al.reduce, (flags, how)) for how in ("sum", "min", "max")),
    ]
    calls += [(getattr(al, name), (flags, flags[::-1, ::-1].copy())) for name in OPERATORS]
    calls += [(getattr(al, name), (flags,)) for name in OPERATORS]
    accepted = [(operator, args) for operator, args in calls if operator.validate(*args)]
    assert len(accepted) >= 15
    for operator, args in accepted:
        results = (operator(*each) for each in (with_odd_bytes(args), args))
        odd, plain = ([each.tolist() for each in (r if isinstance(r, tuple) else (r,))] for r in results)
        assert odd == plain, operator.__name__


def test_masked_elements_are_refused():
    masked = np.ma.masked_greater(np.uint8([[1, 2, 200]]), 100)
    graph = al.Graph()
    graph.output("y", al.copy(graph.input("x", (1, 3), "uint8")))
    al.filter2d(masked.data, masked.data)
    for call in (
        lambda: al.min_max(masked),
        lambda: al.copy([masked, masked]),
        lambda: al.copy(masked.data, out=masked),
        lambda: al.filter2d(masked.data, masked),
        lambda: al.copy.configure(al.Spec((1, 3), "uint8"))(masked),
        lambda: graph.constant(masked),
        lambda: graph.compile()(masked),
    ):
        with pytest.raises(al.ValidationError, match="masked"):
            call()
    assert_array_equal(al.copy(np.ma.array(masked.data)), masked.data)


@linux_only
@x86_only
@pytest.mark.parametrize("mode", [0x9FC0, 0x5F80], ids=["flush to zero", "round up"])
def test_the_caller_s_floating_point_mode_changes_nothing_and_is_kept(mode):
    script = """
        import ctypes, sys
        import numpy as np
        import anylane as al

        libm, environment = ctypes.CDLL(None), (ctypes.c_uint32 * 8)()

        def mxcsr(new=None):
            libm.fegetenv(environment)
            if new:
                environment[7] = new
                libm.fesetenv(environment)
            return environment[7] & ~0x3F

        x = np.random.default_rng(0).random(1 << 21, np.float32) * np.float32(1e-37)
        expected = [(x * np.float32(0.01)).tobytes(), (x + np.float32(1e-39)).tobytes()]
        photo, shapes = np.float32(x[:6000] * 1e37).reshape(60, 100), [(size, 77) for size in (31, 47, 53)]
        resized = [al.resize(photo, shape, target="reference").tobytes() for shape in shapes]
        al.set_num_threads(4)
        for mode in int(sys.argv[1]), 0x1F80:  # the workers start under the first
            mxcsr(mode)
            for target in "cpu", "reference":
                results = al.multiply(x, 0.01, target=target), al.add(x, 1e-39, target=target)
                assert [each.tobytes() for each in results] == expected, target
                assert mxcsr() == mode
            assert [al.resize(photo, shape).tobytes() for shape in shapes] == resized, "the last is bound to a trace"
    """
    python(script, mode)


def test_a_result_s_memory_is_reused_only_when_nothing_refers_to_it():
    ones, twos = (np.full((1100, 1000), value, np.uint8) for value in (1, 2))
    for keep in (lambda r: r[5:], lambda r: r.base, lambda r: memoryview(r.base), lambda r: r.base.base or r.base):
        kept = keep(al.copy(ones))
        for _ in range(10):
            al.copy(twos)
        assert (np.asarray(kept).ravel()[: ones.size] == 1).all()  # A block may be a little longer than its result.
    addresses = {al.copy(ones).ctypes.data for _ in range(20)}
    assert len(addresses) == 1

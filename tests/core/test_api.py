"""Direct calls, `validate`, plans and targets, as a user meets them."""

import asyncio
import contextlib
import inspect
import pickle
import threading
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import anylane as al
from support.declared import OPERATORS, spec
from support.machine import NATIVE, python

RNG = np.random.default_rng(0)
GREY, RGB = RNG.integers(0, 256, (40, 50), np.uint8), RNG.integers(0, 256, (40, 50, 3), np.uint8)
X, Y = RNG.uniform(0, 39, (2, 30, 70)).astype(np.float32)
A = RNG.random((7, 9), np.float32)
HUGE = np.broadcast_to(np.uint8(0), (2**20, 2**20))

MISTAKES = [
    (al.remap, (GREY.astype(int), X, Y), {}, "src: expected uint8, uint16, int16, .*, got int64"),
    (al.remap, (GREY[0], X, Y), {}, r"src: expected shape \(H, W\).*got \(50,\)"),
    (al.remap, (GREY[:0], X, Y), {}, "src: expected an image with at least one pixel"),
    (al.remap, (None, X, Y), {}, "src: expected an array of numbers, got None"),
    (al.remap, ("photo.png", X, Y), {}, "src: expected an array of numbers, got 'photo.png'"),
    (al.remap, ([[1], [2, 3]], X, Y), {}, "src: expected an array, got list"),
    (al.remap, (HUGE, X, Y), {}, r"src: expected at most 2\*\*36 elements"),
    (al.remap, (GREY, X.astype(float), Y), {}, "map_x: expected float32, got float64"),
    (al.remap, (GREY, X[None], Y[None]), {}, r"map_x: expected shape \(h, w\), got \(1, 30, 70\)"),
    (al.remap, (GREY, X, Y[1:]), {}, r"map_y: expected the shape of map_x, \(30, 70\), got \(29, 70\)"),
    (al.remap, (GREY, X, Y), {"interpolation": "area"}, "interpolation: .*'area', which only resize has"),
    (al.remap, (GREY, X, Y), {"border": ["wrap"]}, r"border: expected 'constant', .* got \['wrap'\]"),
    (al.remap, (GREY, X, Y), {"border_value": 256}, "border_value: expected whole numbers from 0 to 255.*got 256"),
    (al.remap, (GREY, X, Y), {"border_value": np.nan}, "border_value: .*got nan"),
    (al.remap, (RGB, X, Y), {"border_value": (1, 2)}, "border_value: expected a number, or 3 of them"),
    (al.remap, (GREY, X, Y), {"out": X}, r"out: expected uint8 of shape \(30, 70\), got float32"),
    (al.remap, (GREY, X, Y), {"out": [0]}, "out: expected a NumPy array"),
    (al.remap, (X, X, Y), {"out": np.broadcast_to(X, X.shape)}, "out: expected a writable array"),
    (al.remap, (X, X, Y), {"out": np.lib.stride_tricks.as_strided(X, X.shape, (4, 4))}, "out: .*do not overlap"),
    (al.resize, (GREY, (2.0, 2)), {}, r"shape: expected \(height, width\).*got \(2.0, 2\)"),
    (al.resize, (GREY, (-1, 2)), {}, "shape: "),
    (al.resize, (GREY, 5), {}, "shape: "),
    (al.resize, (GREY, (2**40, 1)), {}, r"shape: expected at most 2\*\*28 rows"),
    (al.resize, (GREY, (2**27, 2**27)), {}, r"the result: expected at most 2\*\*36 elements"),
    (al.resize, (HUGE[:1], (1, 1)), {"interpolation": "area"}, "shape: expected to shrink by at most 16384"),
    (al.resize, (GREY, (2, 2)), {"sampling": "middle"}, "sampling: expected 'center', .* got 'middle'"),
    (al.gemm, (A, A), {}, r"b: expected 9 rows to match a \(7, 9\), got shape \(7, 9\)"),
    (al.gemm, (A[0], A), {}, "a: expected a matrix"),
    (al.gemm, (A, A.T.astype(float)), {}, "b: expected float32, got float64"),
    (al.gemm, (A, A.T, A), {}, r"c: expected a shape that broadcasts to \(7, 7\)"),
    (al.gemm, (np.stack([A] * 2), np.stack([A.T] * 3)), {}, "b: expected a batch that broadcasts"),
    (al.gemm, (A, A.T), {"alpha": "2"}, "alpha: expected a number"),
    (al.gemm, (A, A.T), {"alpha": 10**400}, "alpha: expected a number that fits float32"),
    (al.gemm, (A, A.T), {"trans_a": "no"}, "trans_a: expected True or False, got 'no'"),
]


@pytest.mark.parametrize(("operator", "args", "options", "message"), MISTAKES)
def test_a_mistake_is_named(operator, args, options, message):
    with pytest.raises(al.ValidationError, match=f"^{operator.__name__}: {message}") as caught:
        operator(*args, **options)
    status = operator.validate(*args, **options)
    assert not status and status.reason == str(caught.value)
    if "out" not in options:
        with pytest.raises(al.ValidationError, match=message):
            operator.configure(*args, **options)


def test_a_remembered_call_does_not_excuse_its_near_twin():
    out = al.resize(GREY, (2, 2), out=np.empty((2, 2), np.uint8))
    with pytest.raises(al.ValidationError):
        al.resize(GREY, (2.0, 2), out=out)
    out.flags.writeable = False
    with pytest.raises(al.ValidationError):
        al.resize(GREY, (2, 2), out=out)
    value = [1, 2, 3]
    for value[0] in (5, 6):
        assert al.remap(RGB, X - 99, Y, border_value=value)[0, 0].tolist() == value


def test_every_error_is_an_anylane_error():
    assert issubclass(al.ValidationError, ValueError)
    for error in (al.ValidationError, al.TargetUnavailable, al.CompileError, al.ResourceError):
        assert issubclass(error, al.Error)
        assert type(pickle.loads(pickle.dumps(error("why")))) is error


@pytest.mark.parametrize("name", OPERATORS)
def test_operators_behave_like_functions(name):
    operator = getattr(al, name)
    parameters = inspect.signature(operator).parameters
    assert list(parameters)[-2:] == ["out", "target"]
    assert ">>>" in operator.__doc__ and pickle.loads(pickle.dumps(operator)) is operator
    with pytest.raises(TypeError, match=f"{name}: too many positional"):
        operator(*[A] * len(parameters))


def test_an_option_may_be_an_iterator():
    assert al.resize(GREY, (side // 2 for side in GREY.shape)).shape == (20, 25)


def test_arguments_by_name_in_any_order():
    assert_array_equal(al.remap(map_y=Y, src=GREY, map_x=X), al.remap(GREY, X, Y))
    assert_array_equal(al.remap(GREY, map_y=X, map_x=Y), al.remap(GREY, Y, X))
    assert_array_equal(al.remap(GREY, X, Y, border="undefined", border_value=3), al.remap(GREY, X, Y, border_value=3))


def test_validate_runs_nothing():
    script = """
        import sys, anylane as al
        status = al.remap.validate(al.Spec((9, 9, 3), "uint8"), *[al.Spec((4, 5), "float32")] * 2)
        print(bool(status), status.output, "numba" in sys.modules, "anylane._runtimes.cpu.loader" in sys.modules)
    """
    assert python(script).stdout == "True Spec((4, 5, 3), 'uint8') False False\n"
    assert "no target 'mmx'" in al.resize.validate(GREY, (2, 2), target="mmx").reason


def test_importing_needs_neither_numpy_nor_numba():
    script = "import sys, anylane as al; al.current_target(); print({'numpy', 'numba'} & set(sys.modules))"
    assert python(script).stdout == "set()\n"


@pytest.mark.parametrize("arguments", [(5, "uint8"), ((-1,), "uint8"), ((1.5,), "uint8"), ((1,), "pixel")])
def test_a_bad_spec(arguments):
    with pytest.raises(al.ValidationError, match=r"^Spec: "):
        al.Spec(*arguments)


def test_a_plan_describes_itself(target):
    plan = al.remap.configure(spec(RGB), X, Y, interpolation="bicubic")
    assert (plan.target, plan.inputs, plan.output) == (target, {"src": spec(RGB)}, al.Spec((30, 70, 3), "uint8"))
    assert plan.border == (1, 2, 1, 2)
    (kernel,) = plan.kernels
    assert kernel.name.startswith("remap") and kernel.target == target


def test_a_plan_keeps_its_constants_and_its_target(target):
    x, b = X.copy(), A.T.copy()
    sample, multiply = al.remap.configure(spec(GREY), x, Y), al.gemm.configure(spec(A), b)
    x[:], b[:] = np.nan, np.nan
    with al.use("reference"):
        sampled, product = sample(src=GREY), multiply(A)
    assert_array_equal(sampled, al.remap(GREY, X, Y))
    assert_array_equal(product, al.gemm(A, A.T))


def test_windows_fill_an_output_between_them(target):
    plan, out = al.resize.configure(spec(RGB), (61, 83), interpolation="bicubic"), np.zeros((61, 83, 3), np.uint8)
    for top in range(0, 61, 25):
        for window in (np.s_[top : top + 25, :40], np.s_[top : top + 25, -43:]):
            plan(RGB, window=window, out=out[window])
    assert_array_equal(out, plan(RGB))


def test_a_plan_refuses_what_it_was_not_made_for():
    plan = al.remap.configure(spec(RGB), X, Y)
    with pytest.raises(
        al.ValidationError, match=r"remap: src: expected uint8 of shape \(40, 50, 3\), got .*\(40, 50\)"
    ):
        plan(GREY)
    for window in (np.s_[::2], np.s_[1], np.s_[:, :, :1], np.s_[:, :, :, :], "all"):
        with pytest.raises(al.ValidationError, match="remap: window: "):
            plan(RGB, window=window)
    with pytest.raises(TypeError, match=r"takes \(src\)"):
        plan(RGB, X)


def traced(action):
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_constant_is_packed_once():
    a, b = np.ones((12, 700), np.float32), np.ones((700, 700), np.float32)
    plan = al.gemm.configure(spec(a), b, target="cpu")
    assert traced(lambda: [plan(a), plan(a, window=np.s_[:6]), plan(a, out=np.empty_like(a))]) < b.nbytes / 2


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_memory_is_a_few_rows(dtype):
    al.set_num_threads(1)
    src, out = np.zeros((2, 2000, 2000, 3), dtype)
    maps = np.ones((2, 2000, 2000), np.float32)
    for call in (lambda n: al.remap(src[:n], *maps, out=out), lambda n: al.resize(src[:n], (2000, 2000), out=out)):
        call(1998)  # compiles
        call(1999)  # traces
        assert traced(lambda call=call: call(2000)) < 0.05 * src.nbytes


def test_a_large_result_is_recycled_only_when_no_view_of_it_is_left():
    image = np.zeros((1031, 1033), np.uint8)
    first = al.add(image, 1)
    address, views = first.ctypes.data, [first[5:].T, memoryview(first)]
    del first
    while views:
        assert al.add(image, 2).ctypes.data != address and (np.asarray(views.pop()) == 1).all()
    assert address in [each.ctypes.data for each in [al.add(image, 3) for _ in range(8)]]


@pytest.mark.parametrize("size", [3 << 17, (3 << 17) + 5])
def test_threads_share_a_long_copy(size):
    al.set_num_threads(3)
    rows = np.random.default_rng(0).integers(0, 256, (2, size + 9), np.uint8)
    assert np.array_equal(al.copy(rows[0, :size]), rows[0, :size])
    assert np.array_equal(al.copy(rows[::-1, :size]), rows[::-1, :size])


def test_remembered_calls_are_bounded():
    for width in range(1, 300):
        al.resize(GREY, (1, width), target="reference")
    assert len(al.resize._programs) <= 128


def test_targets():
    names = al.targets()
    assert names[-1] == "reference" and NATIVE[-1] in names
    with al.use("reference"):
        with al.use("cpu"):
            assert al.current_target() == names[0]
        assert al.current_target() == "reference"
    assert al.current_target() == names[0]


@pytest.mark.parametrize("name", ["sse2" if NATIVE == ["neon"] else "neon", "mmx", "", "opencl:99", "opencl:-1"])
def test_a_target_runs_or_says_why_not(name):
    with pytest.raises(al.TargetUnavailable, match=f"target {name!r}"):
        al.resize(GREY, (2, 2), target=name)
    with pytest.raises(al.TargetUnavailable), contextlib.ExitStack() as stack:
        stack.enter_context(al.use(name))


def test_the_environment_sets_the_default(monkeypatch):
    al.resize(GREY, (2, 2))
    monkeypatch.setenv("ANYLANE_TARGET", "reference")
    assert al.current_target() == "reference"
    monkeypatch.setenv("ANYLANE_TARGET", "mmx")
    with pytest.raises(al.TargetUnavailable):
        al.resize(GREY, (2, 2))


def test_use_is_per_thread_and_task():
    async def task(name):
        with al.use(name):
            await asyncio.sleep(0)
            return al.current_target()

    async def both():
        return await asyncio.gather(task("reference"), task(NATIVE[-1]))

    assert asyncio.run(both()) == ["reference", NATIVE[-1]]

    entered, leave = threading.Event(), threading.Event()

    def hold():
        with al.use("reference"):
            entered.set()
            leave.wait()

    threading.Thread(target=hold).start()
    entered.wait()
    seen = al.current_target()
    leave.set()
    assert seen == al.targets()[0]

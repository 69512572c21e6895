"""What people write for numba runs as plain Python does, and what cannot is refused with its line."""

import collections
import math

import numpy as np
import pytest

import anylane as al
from support.declared import as_tuple
from support.kernels import bits, define

RNG = np.random.default_rng(0)
REAL, RGB = RNG.random((9, 45), np.float32), RNG.integers(0, 256, (9, 45, 3), np.uint8)
GREY, TABLE = RGB[..., 0], RNG.permutation(256).astype(np.uint8)
WEIGHTS, NEIGHBORS = np.float32([[1, 2, 1], [2, 4, 2], [1, 2, 1]]), [(-1, 0), (0, -1), (0, 1), (1, 0)]
Limits = collections.namedtuple("Limits", "low high")
LIMITS = Limits(20, 200)


def clamp(value, low=0, high=255):
    if value < low:
        return low
    elif value > high:
        return high
    return value


@al.kernel
def sharpen(src, amount=1.0, *, out):
    for y, x in al.grid(out.shape):
        above, below = src[max(y - 1, 0), x], src[min(y + 1, src.shape[0] - 1), x]
        out[y, x] = src[y, x] + amount * (2 * src[y, x] - above - below)


@al.kernel(out=lambda src: al.Spec((256,), "int32"))
def counts(src, *, out):
    for y, x in al.grid(src.shape):
        al.atomic_add(out, src[y, x], 1)


@al.kernel
def look_up(src, table, *, out):
    for index in al.grid(src.shape):
        out[index] = table[src[index]]


@al.kernel
def blur(src, *, out):
    height, width, channels = src.shape
    for y, x in al.grid(height - 2, width - 2):
        for c in range(channels):
            total = 0.0
            for dy, dx in ((0, 0), (0, 2), (2, 0), (1, 1)):
                total += src[y + dy, x + dx, c] * WEIGHTS[dy, dx]
            out[y + 1, x + 1, c] = clamp(round(total / 4), *LIMITS)


@al.kernel
def swap_channels(src, tint=(0, 0, 0), *, out):
    for y, x in al.grid(src.shape[:2]):
        r, g, b = src[y, x]
        out[y, x] = b ^ tint[0], g ^ tint[1], r ^ tint[x % 3]


@al.kernel
def mirror(src, *, out):
    for y, x, c in al.grid(out.shape):
        out[y, x, c] = src[y][-1 - x][c]


@al.kernel
def median(src, mask=None, *, out):
    for y, x in al.grid(src.shape):
        if mask is not None and not mask[y, x]:
            continue
        window, count = np.empty(4, src.dtype), 0
        for dy, dx in NEIGHBORS:
            if 0 <= y + dy < len(src) and 0 <= x + dx < src.shape[1]:
                value, place = src[y + dy, x + dx], count
                while place > 0 and window[place - 1] > value:
                    window[place] = window[place - 1]
                    place -= 1
                window[place] = value
                count += 1
        out[y, x] = window[count // 2]


@al.kernel(out=lambda src: (al.Spec(src.shape, "float32"), al.Spec((2,), "float32")))
def stretch(src, *, out):
    """Finds the extremes, and then spreads the values from 0 to 1."""
    stretched, extremes = out
    extremes[0], extremes[1] = math.inf, -math.inf
    for y, x in al.grid(src.shape):
        al.atomic_min(extremes, 0, src[y, x])
        al.atomic_max(extremes, 1, src[y, x])
    low, span = extremes[0], extremes[1] - extremes[0]
    for y, x in al.grid(src.shape):
        stretched[y, x] = (src[y, x] - low) / span


@al.kernel
def diffuse(src, steps, *, out):
    now, following = np.zeros_like(src), np.zeros(src.shape, np.float32)
    for y, x in al.grid(src.shape):
        now[y, x] = src[y, x]
    for _ in range(steps):
        for y, x in al.grid(src.shape):
            following[y, x] = (now[y - 1, x] + now[y, x - 1]) * np.float32(0.5)
        now, following = following, now
    for y, x in al.grid(src.shape):
        out[y, x] += now[y, x]


@al.kernel(out=lambda src: al.Spec(src.shape, "int64"))
def running_sum(src, *, out):
    for y in al.grid(src.shape[0]):
        out[y, 0] = src[y, 0]
        for x in range(1, src.shape[1]):
            out[y, x] = out[y, x - 1] + src[y, x]


@al.kernel(out=lambda size: al.Spec(size, "int16"))
def escape_time(size, limit=30, *, out):
    for y, x in al.grid(size):
        c, z = np.float32(x - 2 * y) / 40, np.float32(0)
        for n in range(limit):  # noqa: B007
            z = z * z + c
            if abs(z) > 2:
                break
        out[y, x] = n


@al.kernel(out=lambda src: al.Spec(src.shape[::-1], bool))
def is_odd(src, *, out):
    for (i,) in al.grid((src.size,)):
        y, x = divmod(i, src.shape[1])
        out[x, y] = src[y, x] % 2 in (1, 3)


@al.kernel
def middle(src, *, out):
    for y, x in al.grid(src.shape):
        window, weights = np.array([src[y, x], src[y - 1, x], src[y, x - 1]]), np.full(2, 3, np.int16)
        window.sort()
        out[y, x] = min(window[1].astype(np.int16) * weights[x % 2], np.iinfo(out.dtype).max)


CALLS = [
    (middle, GREY),
    (sharpen, REAL, 2.0),
    (counts, GREY),
    (look_up, RGB, TABLE),
    (blur, RGB),
    (swap_channels, RGB, (1, 2, 3)),
    (mirror, RGB),
    (median, GREY, REAL > 0.2),
    (stretch, REAL),
    (diffuse, REAL, 3),
    (running_sum, GREY),
    (escape_time, (7, 50)),
    (is_odd, GREY),
]


@pytest.mark.parametrize("call", CALLS, ids=lambda call: call[0].__name__)
def test_a_kernel_gives_python_s_bits(call, tracing_target):
    kernel, *arguments = call
    expected = kernel(*arguments, target="reference")
    assert bits(kernel(*arguments)) == bits(expected)
    assert np.ptp(as_tuple(expected)[0].astype(float)) > 0
    assert al.testing.check(kernel, *arguments, targets=[al.current_target()])


def test_the_reference_is_the_function_itself(capsys):
    chatty = define("""
        @al.kernel
        def chatty(src, *, out):
            for i in al.grid(src.shape):
                print(i, src[i])
    """)
    chatty(np.uint8([7, 9]), target="reference")
    assert capsys.readouterr().out == "0 7\n1 9\n"
    np.testing.assert_array_equal(counts(GREY, target="reference"), np.bincount(GREY.ravel(), minlength=256))


@pytest.mark.parametrize("shape", [(0, 5), (5, 0), (1, 1), (2, 4099)])
def test_empty_and_odd_sizes(shape, tracing_target):
    src = RNG.random(shape, np.float32)
    assert bits(sharpen(src)) == bits(sharpen(src, target="reference"))


def test_arguments_may_end_a_kernel_early(tracing_target):
    kernel = define("""
        def scaled(value, factor):
            return value if factor is None else value * factor

        @al.kernel
        def mine(src, level, factor=None, *, out):
            if level < 0:
                raise ValueError("the level is negative")
            if level == 0:
                return
            for i in al.grid(src.shape):
                out[i] = scaled(src[i] + level, factor)
    """)
    for _ in range(2):
        assert [kernel(np.int64([3]), *each).item() for each in [(0,), (1,), (2,), (2, 10)]] == [0, 4, 5, 50]
        with pytest.raises(al.ValidationError, match=r"(?s)the level is negative.*line 8"):
            kernel(np.int64([3]), -1)


def test_what_a_kernel_skips_is_zero(tracing_target):
    kernel = define("""
        def write(out, y, x, limit):
            for c in range(3):
                out[y, x, c] = 1
                if c >= limit:
                    return

        @al.kernel
        def mine(src, limit, *, out):
            for y, x in al.grid(src.shape[:2]):
                write(out, y, x, limit)
    """)
    assert (kernel(RGB, 1, out=np.full_like(RGB, 9)) == [1, 1, 0]).all()


def test_an_index_from_huge_arguments_stays_in_its_table():
    kernel = kernel_of("out[y, x] = (0, 1, 2, 3)[(level * level * level >> 62) + 2]")
    assert (kernel(GREY, 2**40 + 1) == 2).all()


def test_threads_share_atomic_updates():
    image = RNG.integers(0, 256, (700, 900), np.uint8)
    threads = al.get_num_threads()
    try:
        al.set_num_threads(3)
        np.testing.assert_array_equal(counts(image), np.bincount(image.ravel()))
        assert stretch(image.astype(np.float32) + 5)[1].tolist() == [5, 260]
    finally:
        al.set_num_threads(threads)


def kernel_of(body):
    lines = "".join(f"\n                {line}" for line in body.splitlines())
    return define(f"""
        @al.kernel
        def mine(src, level=0, *, out):
            for y, x in al.grid(out.shape):{lines}
    """)


@pytest.mark.parametrize("name", ["cpu", "opencl", "reference"])
@pytest.mark.parametrize(
    ("line", "error", "message"),
    [
        ("out[y, x] = src[y, x + 1]", IndexError, "index 45 is out of (range|bounds) for axis 1"),
        ("out[y - 10, x] = src[y, x]", IndexError, "index -10 is out of (range|bounds) for axis 0"),
        ("out[y, x] = src[0, int(src[y, x]) * 2**33]", IndexError, "out of (range|bounds)"),
        ("while src[y, x] != 0.5: x += 1", IndexError, "index 45"),
        ("out[y, x] = x * 6", al.ValidationError, "out of (range|bounds) for uint8"),
        ("out[y, x] = 7 // x", al.ValidationError, "by zero"),
        ("assert x < 44, 'too wide'", al.ValidationError, "too wide"),
    ],
)
def test_a_failure_names_its_line_on_every_target(line, error, message, name, request):
    if name == "opencl":
        request.getfixturevalue("opencl")
    with pytest.raises(error, match=rf'(?s)mine: .*{message}.*File "<cell \w+>", line 5\n') as caught:
        kernel_of(line)(GREY, target=name)
    assert isinstance(caught.value, al.ValidationError)


@pytest.mark.parametrize(
    ("body", "advice"),
    [
        ("print(x)", "target='reference'"),
        ("out[y, x] = src[y, x - 1 : x + 1].sum()", "no slices"),
        ("out[y, x] = src.max()", "loop over the elements"),
        ("out[y, x] = sum(src[y, k] for k in range(3))", "write a for loop"),
        ("out[y, x] = np.median(src)", "cannot call median"),
        ("out[y, x] = math.gamma(x)", "write it as a helper"),
        ("out[y, x] = src[y, x / 2]", "use int\\(\\) or //"),
        ("out[y, x] = src[y, x, 0]", "src has 2 axes"),
        ("out[y, x] = src[y] * 2", "one element at a time"),
        ("out[y, x] = abs(complex(x, y))", "real and imaginary"),
        ("out[y, x] = missing", "missing is not defined"),
        ("src[y, x] = 0", "write results to out"),
        ("y, level = y, level + 1", "atomic_add"),
        ("out[y, x] = later; later = 1", "read before it is assigned"),
        ("out[y, x] = math.hypot(x, y, 1)", "takes 2 arguments"),
        ("window = [0] * 9", "use np.zeros"),
        ("out[0, src[y, x] % 4] += 1", "atomic_add"),
        ("out[y // 2, x] += 1", "atomic_add"),
        ("out[y, x] = out[y, x - 1] + src[y, x]", "later grid loop"),
        ("al.atomic_add(out, (y, x), 1)", "use int32"),
        ("if x: break", "use continue"),
        ("if x: return", "use continue"),
        ("for k in al.grid(3): pass", "use range"),
        ("while True: pass", "never ends"),
        ("big = np.zeros(5000)", "make it outside"),
        ("import math", "top of the file"),
        ("out[y, x] = (lambda v: v)(x)", "outside the kernel"),
        ("out[y, x] = 1 if x else (1, 2)", "depends on the path"),
        ("out[y, x] = x * 2**64", "np.uint64"),
    ],
)
def test_what_the_language_lacks_is_refused_with_its_line(body, advice):
    with pytest.raises(al.CompileError, match=rf'(?s)^mine: [^\n]*{advice}.*File "<cell \w+>", line 5\n') as caught:
        kernel_of(body)(GREY)
    assert "numba" not in str(caught.value) and caught.value.__suppress_context__


def test_a_helper_s_mistake_names_the_helper_s_line():
    kernel = define("""
        def factorial(n):
            return 1 if n < 2 else n * factorial(n - 1)

        @al.kernel
        def mine(src, *, out):
            for i in al.grid(src.shape):
                out[i] = factorial(i)
    """)
    with pytest.raises(al.CompileError, match=r"(?s)recursive.*write a loop.*line 3\n"):
        kernel(TABLE)


def test_limits_are_refused_quickly():
    deep = "".join(f"{'    ' * n}if src[y, x] > {n}:\n" for n in range(17)) + "    " * 17 + "out[y, x] = 1"
    with pytest.raises(al.CompileError, match="more than 16 deep"):
        kernel_of(deep)(GREY)
    assert "at most 2**30 elements" in sharpen.validate(al.Spec((2**15, 2**15 + 1), "uint8")).reason
    assert "real floats" in sharpen.validate(REAL.astype(complex)).reason
    with pytest.raises(TypeError, match="needs a parameter out"):
        al.kernel(lambda src: None)


def test_names_never_become_code(tracing_target):
    kernel = define("""
        @al.kernel
        def größe(ключ, int_, float4, *, out):
            for kernel in al.grid(ключ.shape):
                assert ключ[kernel] < 300 + int_, '"); #error */'
                out[kernel] = ключ[kernel] + float4[int_]
    """)
    assert kernel(np.int32([1, 2]), 1, np.int32([5, 6])).tolist() == [7, 8]

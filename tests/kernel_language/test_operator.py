"""A kernel is an operator like any other."""

import pickle

import numpy as np
import onnx
import pytest
from onnx import helper

import anylane as al
from anylane._commands.main import main
from anylane._core import registry
from anylane._debugging import recording
from anylane.onnx import InferenceSession
from support.guards import Guarded
from support.kernels import bits, define
from support.machine import python
from support.replay import counting_lowerings, fenced_programs

RNG = np.random.default_rng(0)
REAL = RNG.random((11, 37), np.float32)

SHARPEN = """
    @al.kernel
    def sharpen(src, amount=1.0, *, out):
        for y, x in al.grid(out.shape):
            above, below = src[max(y - 1, 0), x], src[min(y + 1, src.shape[0] - 1), x]
            out[y, x] = src[y, x] + amount * (2 * src[y, x] - above - below)
"""
sharpen = define(SHARPEN)
cross = define("""
    @al.kernel
    def cross(src, limit=255, *, out):
        height, width = src.shape
        for y, x in al.grid(height, width):
            total = y % 3
            for dy in range(-2, 2):
                if 0 <= y + dy < height:
                    total += int(src[y + dy, max(x - 1, 0)])
            out[y, x] = min(total // 4, limit) if x < width - 1 else limit
""")
soft_clip = define("""
    @al.kernel
    def soft_clip(src, knee, *, out):
        for index in al.grid(src.shape):
            if src[index] > knee:
                out[index] = knee + (src[index] - knee) / 3
            else:
                out[index] = max(src[index], 0)
""")


def test_new_shapes_and_numbers_are_bound_without_lowering(tracing_target):
    sharpen.clear_programs()
    with fenced_programs(), counting_lowerings() as lowerings:
        for n in range(12):
            src = Guarded.copy_of(RNG.random((5 + n, 40 + 3 * n), np.float32), "dense", at_end=n % 2).array
            expected = src + np.float32(n / 7) * (
                2 * src - np.vstack([src[:1], src[:-1]]) - np.vstack([src[1:], src[-1:]])
            )
            np.testing.assert_array_equal(sharpen(src, n / 7), expected)
    assert lowerings.call_count <= 3


def test_a_numpy_scalar_keeps_its_type_when_it_changes():
    plus = define("""
        @al.kernel(out=lambda src: al.Spec(src.shape, "int64"))
        def plus(src, amount, *, out):
            for i in al.grid(src.shape):
                out[i] = src[i] + amount
    """)
    with counting_lowerings() as lowerings:
        for n in range(6):
            assert plus(np.uint8([250]), 10 + n) == 4 + n and plus(np.uint8([250]), np.int16(10 + n)) == 260 + n
    assert lowerings.call_count == 4


def test_a_bound_call_reports_its_own_sizes(tracing_target):
    shifted = define("""
        @al.kernel
        def shifted(src, by, *, out):
            for i in al.grid(src.size - 2):
                out[i] = src[i + by]
    """)
    for size in range(5, 10):
        assert shifted(np.arange(size), 2).tolist() == [*range(2, size), 0, 0]
        with pytest.raises(IndexError, match=f"index {size} is out of range for axis 0 of src, whose size is {size}"):
            shifted(np.arange(size), 3)


def test_plans_views_and_results_in_place(target):
    expected = sharpen(REAL, 0.5, target="reference")
    assert bits(sharpen.configure(al.Spec(REAL.shape, "float32"), 0.5)(REAL)) == bits(expected)
    assert bits(sharpen(np.asfortranarray(REAL), amount=0.5)) == bits(expected)
    assert bits(sharpen(same := REAL.copy(), 0.5, out=same)) == bits(expected)


def test_validate_agrees_with_the_call():
    assert sharpen.validate(al.Spec((4, 5), "float32"), 2).output == al.Spec((4, 5), "float32")
    for arguments in (REAL, "much"), (REAL[0], 2):
        with pytest.raises(al.CompileError) as caught:
            sharpen(*arguments)
        assert sharpen.validate(*arguments).reason == str(caught.value)


def test_a_changed_global_is_noticed():
    gains = np.float32([2])
    scale = define(
        """
        @al.kernel
        def scale(src, *, out):
            for i in al.grid(src.shape):
                out[i] = src[i] * GAINS[0] + OFFSET
        """,
        GAINS=gains,
        OFFSET=1,
    )
    one = np.float32([1])
    assert scale(one) == 3
    gains[0] = 5
    assert scale(one) == 6
    scale.schema.declaration_type.definition.function.__globals__["OFFSET"] = 2
    assert scale(one) == 7


def test_an_element_wise_kernel_fuses(tracing_target):
    g = al.Graph()
    g.output("y", al.multiply(soft_clip(al.subtract(g.input("x", ("h", "w"), "float32"), 0.3), 0.4), 2))
    compiled = g.compile()
    for src in (REAL, REAL[:5], REAL[:, :20]):
        assert bits(compiled(src)["y"]) == bits(soft_clip(src - np.float32(0.3), 0.4) * 2)
    g = al.Graph()
    g.output("y", al.multiply(soft_clip(al.subtract(g.input("x", REAL.shape, "float32"), 0.3), 0.4), 2))
    assert len(g.compile().kernels) == 1


def test_a_stencil_tiles_and_still_reports_failures():
    image = RNG.integers(0, 256, (700, 800), np.uint8)
    assert cross.explain(image).halo == {"src": (2, 1)}

    def compiled(limit):
        g = al.Graph()
        g.output("y", al.bitwise_not(cross(cross(al.gaussian_blur(g.input("x", image.shape, "uint8"), 3), limit))))
        return g.compile()

    tiled = compiled(250)
    assert len(tiled.kernels) == 1
    assert bits(tiled(image)["y"]) == bits(~cross(cross(al.gaussian_blur(image, 3), 250)))
    with pytest.raises(al.ValidationError, match="out of range for uint8"):
        compiled(256)(image)


@pytest.mark.parametrize("read", ["src[y - 1, x]", "src[y // 2, x]", "src[min(x, 5), y % 7]", "src[0, x]"])
def test_what_is_no_stencil_is_read_whole(read):
    kernel = define(f"""
        @al.kernel
        def mine(src, *, out):
            for y, x in al.grid(out.shape):
                out[y, x] = {read}
    """)
    assert kernel.explain(al.Spec((700, 800), "uint8")).halo == {}


def test_explain_shows_gathers_and_the_generated_code():
    warp = define("""
        @al.kernel
        def warp(src, columns, *, out):
            for y, x in al.grid(out.shape):
                out[y, x] = src[y, columns[x]] * src[y, 0]
    """)
    explanation = warp.explain(REAL, np.arange(37))
    assert [(each.text[:18], each.how, each.is_checked) for each in explanation.accesses[:3]] == [
        ("columns[x]", "contiguous", False),
        ("src[y, columns[x]]", "gather", True),
        ("src[y, 0]", "broadcast", False),
    ]
    assert "line 5: load src[y, columns[x]]: gather, checked" in str(explanation)
    assert "kernel void" in explanation.opencl and "take(" in explanation.vector_form


def test_a_pickled_kernel_runs_where_its_source_is_missing(tmp_path):
    kernel = define("""
        def twice(v):
            return v + v

        SECRET = "not for workers"

        @al.kernel
        def doubled(src, *, out):
            for i in al.grid(src.shape):
                out[i] = twice(src[i])
    """)
    data = pickle.dumps((kernel, kernel.configure(al.Spec((2,), "int16"))))
    (tmp_path / "kernel").write_bytes(data)
    script = """
        import pickle, sys, numpy as np
        print(*(each(np.int16([3, 4])) for each in pickle.load(open(sys.argv[1], "rb"))))
    """
    assert python(script, tmp_path / "kernel").stdout == "[6 8] [6 8]\n" and b"not for workers" not in data


def test_commands_and_bundles(tmp_path, monkeypatch):
    header = "import numpy as np, anylane as al\nif True:"
    (tmp_path / "my_kernels.py").write_text(
        f"{header}{SHARPEN}\ndef work():\n    sharpen(np.ones((9, 40), 'float32'))\n"
    )
    np.save(tmp_path / "in.npy", REAL)
    monkeypatch.chdir(tmp_path)
    assert not main(["run", "my_kernels.py:sharpen", "in.npy", "out.npy", "--amount", "2.5"])
    assert bits(np.load("out.npy")) == bits(sharpen(REAL, 2.5))
    assert not main(["precompile", "my_kernels.py:work", "-o", "mine.bundle"])
    script = """
        import sys; sys.modules["numba"] = None
        import numpy as np, anylane as al, my_kernels
        al.load_bundle("mine.bundle")
        print(my_kernels.sharpen(np.ones((30, 50), "float32"), 3.0, target="cpu").sum())
    """
    assert python(script, cwd=tmp_path, ANYLANE_CACHE_DIR=tmp_path / "empty").stdout == "1500.0\n"
    (tmp_path / "my_kernels.py").write_text((tmp_path / "my_kernels.py").read_text().replace("2 * src", "3 * src"))
    stale = python(script, cwd=tmp_path, ANYLANE_CACHE_DIR=tmp_path / "empty", status=1).stderr
    assert "the function sharpen has changed" in stale


def test_a_custom_onnx_node():
    ends = [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["h", "w"]) for name in "xy"]
    node = helper.make_node("Sharpen", ["x"], ["y"], domain="mine", amount=2.5)
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("mine", 1)]
    model = helper.make_model(helper.make_graph([node], "g", ends[:1], ends[1:]), opset_imports=opsets)
    session = InferenceSession(model.SerializeToString(), operators={"mine.Sharpen": sharpen})
    for src in (REAL, REAL[:4], REAL[:, :9]):
        assert bits(session.run(None, {"x": src})[0]) == bits(sharpen(src, 2.5))


def test_the_debugger_records_and_checks_it(tmp_path):
    g = al.Graph()
    g.output("y", sharpen(g.input("x", REAL.shape, "float32"), 2.0).named("sharp"))
    debugger = al.debug.Debugger(g, {"x": REAL}, target="cpu")
    assert debugger.run().reason == "finished" and bits(debugger["sharp"]) == bits(sharpen(REAL, 2.0))
    assert debugger.check_bounds("sharp") == []
    debugger.save("sharp", tmp_path / "sharp.npz")
    assert al.debug.replay(tmp_path / "sharp.npz").run().reason == "finished"


def test_a_recording_tells_a_built_in_operator_from_a_kernel_of_its_name(tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "_declared", {})

    @al.kernel
    def sigmoid(src, *, out):
        for y, x in al.grid(out.shape):
            out[y, x] = src[y, x] + 1

    g = al.Graph()
    x = g.input("x", REAL.shape, "float32")
    g.output("a", al.sigmoid(x).named("ours"))
    g.output("b", sigmoid(x).named("theirs"))
    debugger = al.debug.Debugger(g, {"x": REAL}, target="reference")
    debugger.run()
    for node in ("ours", "theirs"):
        debugger.save(node, tmp_path / f"{node}.npz")
        assert recording.load(tmp_path / f"{node}.npz", False).declaration.declaring_operator is (
            al.sigmoid if node == "ours" else sigmoid
        )
    registry._declared.clear()
    with pytest.raises(al.ValidationError, match="is an extension's"):
        al.debug.replay(tmp_path / "theirs.npz")

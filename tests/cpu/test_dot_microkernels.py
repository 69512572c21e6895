"""Every microkernel for 8-bit integers and bfloat16: with each choice of this CPU's features, and for other CPUs."""

import itertools

import numpy as np
import pytest
from anylane.cpu_variants.linalg.microkernel_dot import BFLOAT_MICROKERNELS, INTEGER_MICROKERNELS
from anylane.cpu_variants.optional_features import FEATURES

import anylane as al
from anylane._debugging import probing
from anylane._debugging.interpreter import Interpreter
from anylane._hardware import optional_features
from anylane._operators.linalg import precision
from anylane._operators.quantization import _layer_cpu
from support.declared import examples, tolerance
from support.machine import NATIVE, require_target
from support.sweep import assert_all_match, check_example

pytestmark = pytest.mark.slow

INTEGER_CALLS = [(name, each) for name in ("quantized_gemm", "quantized_conv") for each in examples(name)]
BFLOAT_CALLS = [
    (name, each)
    for name in ("gemm", "conv", "fully_connected")
    for each in examples(name)
    if each.options.get("precision") == "bfloat16"
]
OTHER_CALLS = [("quantized_activation", examples("quantized_activation")[0]), ("gemm", examples("gemm")[-1])]
ABSENCES = [*itertools.product(["avx512"], ["amx-tile", "amx-tile,avx512vnni,avx512bf16,avx512vbmi"])]
ABSENCES += [("avx2", "avxvnni,f16c"), ("sse2", "ssse3"), ("neon", "i8mm"), ("neon", "i8mm,dotprod")]


@pytest.fixture(autouse=True)
def _fresh_programs():
    names = {name for name, _ in (*INTEGER_CALLS, *BFLOAT_CALLS, *OTHER_CALLS)}
    for name in names:
        getattr(al, name).clear_programs()
    yield
    for name in names:
        getattr(al, name).clear_programs()


@pytest.mark.parametrize(("variant", "absent"), [each for each in ABSENCES if each[0] in NATIVE])
def test_the_sweep_passes_with_features_off(variant, absent, monkeypatch):
    """The ordinary sweep has them all on."""
    require_target(variant)
    monkeypatch.setenv(optional_features.VARIABLE, absent)
    for name, example in (*INTEGER_CALLS, *BFLOAT_CALLS, *OTHER_CALLS):
        check_example(getattr(al, name), example, variant, np.random.default_rng(0))


def test_each_variant_ends_in_a_microkernel_that_needs_nothing():
    last = {each.variant: each for each in INTEGER_MICROKERNELS}
    assert len(last) == 5 and not any(each.needs or each.min_k for each in last.values())
    for each in (*INTEGER_MICROKERNELS, *BFLOAT_MICROKERNELS):
        assert all(FEATURES[need].variant == each.variant for need in each.needs)


@pytest.mark.parametrize(
    "microkernel",
    [each for each in (*INTEGER_MICROKERNELS, *BFLOAT_MICROKERNELS) if each.needs],
    ids=lambda each: each.needs[0],
)
def test_in_plain_python(microkernel, monkeypatch):
    """The ops' definitions stand in for the instructions, and every access is checked."""
    is_float = microkernel.a_dtype == "bfloat16"
    monkeypatch.setattr(precision if is_float else _layer_cpu, "choose_microkernel", lambda *_: microkernel)
    for name, example in BFLOAT_CALLS[:3] if is_float else INTEGER_CALLS[:3]:
        operator = getattr(al, name)
        given = operator.schema.bind(example.args, example.options)
        declaration, build = operator.schema.declare(given), Interpreter(microkernel.variant)
        got = np.zeros(declaration.output.shape, declaration.output.dtype)
        probing.run_into(declaration, build, operator.schema.inputs(given), [got])
        assert any(kernel.name.endswith(microkernel.name) for kernel in build.kernels)
        expected = operator(*example.args, **example.options, target="reference")
        assert_all_match(got, (expected,), tolerance(operator, example), name)

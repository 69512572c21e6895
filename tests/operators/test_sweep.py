"""Every operator, on every target, against its reference."""

import numpy as np
import pytest

import anylane as al
from anylane._runtimes import targets
from support.declared import OPERATORS, examples
from support.guards import Guarded
from support.sweep import check_example

PART = 80  # examples, so that workers can share the compiling


@pytest.mark.parametrize(
    ("name", "start"), [(n, start) for n in OPERATORS for start in range(0, len(examples(n)), PART)]
)
def test_sweep(name, start, target):
    rng = np.random.default_rng(start)
    for example in examples(name)[start : start + PART]:
        check_example(getattr(al, name), example, target, rng)


def test_the_sweep_covers_the_operators():
    assert {"remap", "resize", "gemm"} <= set(OPERATORS)
    assert all(examples(name) for name in OPERATORS)


def test_the_sweep_fails_if_another_target_stands_in(monkeypatch):
    asked = al.current_target()
    monkeypatch.setattr(targets, "resolve", lambda target: "reference")
    with pytest.raises(AssertionError):
        check_example(al.resize, examples("resize")[0], asked, np.random.default_rng(0))
    al.resize.clear_programs()


def test_guard_bytes_show_a_stray_write():
    guarded = Guarded((3, 5), "uint8", "padded", at_end=True)
    np.lib.stride_tricks.as_strided(guarded.array, (1, 6))[0, 5] = 0
    with pytest.raises(AssertionError, match="guard bytes"):
        guarded.take()

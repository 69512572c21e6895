"""Every operator, on every target, against its reference."""

import numpy as np
import pytest

import anylane as al
from anylane._runtimes import targets
from support.declared import OPERATORS, examples
from support.guards import Guarded
from support.sweep import check_example

PARTS = 4  # so that workers can share the compiling


@pytest.mark.parametrize("part", range(PARTS))
@pytest.mark.parametrize("name", OPERATORS)
def test_sweep(name, part, target):
    every, rng = examples(name), np.random.default_rng(part)
    for example in every[len(every) * part // PARTS : len(every) * (part + 1) // PARTS]:
        check_example(getattr(al, name), example, target, rng)


def test_the_sweep_covers_the_operators():
    assert {"remap", "resize", "gemm"} <= set(OPERATORS)
    assert all(len(examples(name)) >= PARTS for name in OPERATORS)


def test_the_sweep_fails_if_another_target_stands_in(monkeypatch):
    asked = al.current_target()
    monkeypatch.setattr(targets, "resolve", lambda target: "reference")
    with pytest.raises(AssertionError):
        check_example(al.resize, examples("resize")[0], asked, np.random.default_rng(0))
    al.resize._programs.clear()


def test_guard_bytes_show_a_stray_write():
    guarded = Guarded((3, 5), "uint8", "padded", at_end=True)
    np.lib.stride_tricks.as_strided(guarded.array, (1, 6))[0, 5] = 0
    with pytest.raises(AssertionError, match="guard bytes"):
        guarded.take()

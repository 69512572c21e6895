"""Every operator, on every target, against its reference."""

import numpy as np
import pytest

import anylane as al
from anylane._runtimes import targets
from support.declared import OPERATORS, examples
from support.guards import Guarded
from support.machine import TARGETS
from support.sweep import check_example

QUICK = 2  # examples of each operator, which run without --slow
PART = 80  # examples in one test, so that workers can share the compiling


def parts():
    for name in OPERATORS:
        yield pytest.param(name, 0, QUICK, id=f"{name}-0")
        for start in range(QUICK, len(examples(name)), PART):
            yield pytest.param(name, start, start + PART, id=f"{name}-{start}", marks=pytest.mark.slow)


# An operator's targets run one after another, so that variants of one width share the compiler's front end.
@pytest.mark.parametrize("target", TARGETS, indirect=True)
@pytest.mark.parametrize(("name", "start", "stop"), list(parts()))
def test_sweep(name, start, stop, target):
    rng = np.random.default_rng(start)
    for example in examples(name)[start:stop]:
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

"""The activations' definitions beside SciPy's functions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import anylane as al

X = np.linspace(-9, 9, 181, dtype=np.float32)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("sigmoid", special.expit(X)),
        ("swish", X * special.expit(X)),
        ("gelu", X * special.ndtr(X)),
        ("softplus", -special.log_expit(-X)),
        ("elu", np.where(X > 0, X, special.expm1(X))),
    ],
)
def test_a_definition(name, expected):
    assert_allclose(getattr(al, name)(X, target="reference"), expected, rtol=1e-5, atol=1e-7)

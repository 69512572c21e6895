"""Fourier transforms agree with SciPy's and OpenCV's."""

import cv2
import numpy as np
import pytest
import scipy.fft
from numpy.testing import assert_allclose

import anylane as al


def components(array):
    return np.ascontiguousarray(array)[..., None].view(np.float32)


def assert_close(got, expected):
    assert_allclose(got, expected, atol=2e-6 * np.abs(expected).max())


@pytest.mark.parametrize("length", [2, 3, 20, 61, 97, 400, 1024, 4099, 3 * 4096])
def test_against_scipy(length):
    real, imaginary = np.random.default_rng(length).standard_normal((2, 5, length), np.float32)
    signals = real + 1j * imaginary
    assert_close(al.fft(components(signals)), components(scipy.fft.fft(signals)))
    assert_close(al.fft(components(signals[0]), inverse=True), components(scipy.fft.ifft(signals[0])))
    half = al.fft(components(real), onesided=True)
    assert_close(half, components(scipy.fft.rfft(real)))
    assert_close(al.fft(half, length=length, inverse=True, onesided=True), components(real))


def test_against_opencv(target):
    image = np.random.default_rng(0).random((45, 67), np.float32)
    spectrum = al.fft2(image)
    assert_close(spectrum, cv2.dft(image, flags=cv2.DFT_COMPLEX_OUTPUT))
    assert_close(al.fft2(spectrum, inverse=True, real=True), image)

"""A little of every operator, large enough to be shared between threads, summed up in one checksum."""

import hashlib

import numpy as np

import anylane as al

_Y, _X = np.indices((300, 400), np.float32)
_IMAGE = ((_X * 7 + _Y * _Y) % 251).astype(np.uint8)
_MATRIX = _IMAGE.astype(np.float32) % 8  # small whole numbers, which every target multiplies exactly


def _checksum(*results):
    return hashlib.sha256(b"".join(result.tobytes() for result in results)).hexdigest()


def quick(seed=0):
    """One small kernel."""
    return _checksum(al.resize(_IMAGE + np.uint8(seed), (1500, 700), interpolation="nearest"))


def mixed(seed=0):
    image = _IMAGE + np.uint8(seed)
    remapped = al.remap(image, _X * np.float32(1.01) - 3, _Y + _X / 64)
    return _checksum(remapped, al.resize(image, (700, 900)), al.gemm(_MATRIX + seed, _MATRIX, trans_b=True))

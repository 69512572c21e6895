"""Random kernels with divergent control flow give plain Python's bits on every target."""

import pytest

from support.declared import IS_THOROUGH
from support.kernels import RandomKernel, bits, define
from support.machine import linux_only, python, require_program

# Compiling is most of the time, so by default these are short kernels. Oclgrind runs others.
SEEDS = range(200) if IS_THOROUGH else [1, 9, 15, pytest.param(20, marks=pytest.mark.slow)]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_kernel_gives_python_s_bits(seed, target):
    maker = RandomKernel(seed)
    kernel = define(maker.source())
    for arguments in (maker.arguments() for _ in range(4)):
        assert bits(kernel(*arguments)) == bits(kernel(*arguments, target="reference"))


@pytest.mark.slow
@linux_only
def test_random_kernels_are_clean_under_oclgrind(tmp_path):
    script = """
        import numpy as np, pytest, anylane as al
        from support.kernels import RandomKernel, bits, define
        assert al.to_device([1])._device.info.platform == "Oclgrind"
        for seed in range(6):
            maker = RandomKernel(seed)
            kernel, arguments = define(maker.source()), maker.arguments()
            assert bits(kernel(*arguments, target="opencl")) == bits(kernel(*arguments, target="reference"))
        stray = define('''
            @al.kernel
            def stray(src, *, out):
                for y, x in al.grid(out.shape):
                    out[y + 1, x] = src[y, x + 1]
        ''')
        with pytest.raises(IndexError):
            stray(np.ones((1, 1), np.float32), target="opencl")
    """
    prefix = [require_program("oclgrind"), "--data-races", "--uninitialized", "--log", str(tmp_path / "log")]
    python(script, prefix=prefix, PYOPENCL_NO_CACHE=1, ANYLANE_CACHE_DIR=tmp_path)
    assert (tmp_path / "log").read_text()[:3000] == ""

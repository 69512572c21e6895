"""The OpenCL kernels under Oclgrind: no bad access, race or uninitialised value."""

import pytest

from support.declared import OPERATORS
from support.machine import linux_only, python, require_program

pytestmark = [pytest.mark.slow, linux_only]

PRELUDE = """
    import sys, numpy as np, anylane as al
    from anylane._runtimes.opencl import binaries
    assert al.to_device([1])._device.info.platform == "Oclgrind"
"""

EXAMPLES = """
    from support.declared import IS_THOROUGH, as_tuple, by_size, tolerance
    from support.sweep import assert_all_match
    for name in sys.argv[1:]:
        # Oclgrind interprets, so this runs one small example, and in a thorough run one of each other program.
        operator = getattr(al, name)
        for index, e in enumerate(by_size(name, 300)[: None if IS_THOROUGH else 1]):
            if index and sum(getattr(each, "size", 0) for each in e.args[:2]) > 20_000:
                continue
            if name == "median_blur":  # A wide row of sorting networks takes most of a minute.
                e = type(e)(e.args[0][..., :20, :] if e.args[0].ndim > 2 else e.args[0], *e.args[1:], **e.options)
            built = binaries.program.cache_info().misses
            operator.configure(*e.args, **e.options, target="opencl")
            if index > 2 and binaries.program.cache_info().misses == built:
                continue
            expected = operator(*e.args, **e.options, target="reference")
            got = operator(*e.args, **e.options, target="opencl")
            assert_all_match(got, as_tuple(expected), tolerance(operator, e), f"{name} {e.options}")
"""


def complaints(tmp_path, script, *args, checks=("--data-races", "--uninitialized")):
    """Oclgrind exits with 0 whatever it finds."""
    log = tmp_path / "log"
    prefix = [require_program("oclgrind"), *checks, "--log", str(log)]
    python(PRELUDE + script, *args, prefix=prefix, PYOPENCL_NO_CACHE=1, ANYLANE_CACHE_DIR=tmp_path)
    return log.read_text()


@pytest.mark.parametrize("part", range(4))
def test_clean(tmp_path, part):
    assert complaints(tmp_path, EXAMPLES, *OPERATORS[part::4])[:3000] == ""


@pytest.mark.parametrize("how", ["wide", "wide,far,seed=3,limit=16"])
def test_clean_in_other_forms(tmp_path, how):
    script = """
    from support.forcing import forced
    image = np.random.default_rng(0).integers(0, 256, (11, 32, 3), np.uint8)
    grey, real = image[..., 0], image.astype(np.float32)
    maps, weights = np.indices((6, 16), np.float32) * 3 - 9, real[:8, :12, :].reshape(8, 4, 3, 3)
    with forced(sys.argv[1]), al.use("opencl"):
        for src in (grey, image, real):
            al.gaussian_blur(src, 5), al.sobel(src, border="constant"), al.median_blur(src, 3), al.add(src, src)
            al.resize(src, (23, 40)), al.resize(src, (5, 12), interpolation="bicubic"), al.remap(src, *maps)
        al.convert_color(al.convert_color(image[:10], "rgb", "nv12"), "nv12", "bgra")
        al.gemm(real[..., 0], real[:8, :, 1], trans_b=True), al.softmax(real[..., 0])
        al.max_pool(al.conv(real[:, :, 0].reshape(1, 4, 11, 8), weights, padding=1), 2)
    """
    checks = ["--data-races", *["--uninitialized"] * (how == "wide")]  # which takes minutes on the largest tiles
    assert complaints(tmp_path, script, how, checks=checks)[:3000] == ""


def test_a_planted_overrun_is_seen(tmp_path):
    script = """
    binaries.source_text = lambda *args, real=binaries.source_text: real(*args).replace("y >= height", "y > height")
    al.resize(np.zeros((5, 5), "float32"), (3, 3), target="opencl")
    """
    assert "Invalid write" in complaints(tmp_path, script)

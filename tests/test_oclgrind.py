"""The OpenCL kernels under Oclgrind: no bad access, race or uninitialised value."""

import pytest

from support.declared import OPERATORS
from support.forcing import WITH_FORMS
from support.machine import linux_only, python, require_program

pytestmark = linux_only

PRELUDE = """
    import sys, numpy as np, anylane as al
    from anylane._runtimes.opencl import binaries
    assert al.to_device([1])._device.info.platform == "Oclgrind"
"""

EXAMPLES = """
    from support.declared import as_tuple, by_size, tolerance
    from support.sweep import assert_all_match
    for name in sys.argv[1:]:
        # Oclgrind interprets, so this runs a few small examples of each operator, and one of each other program.
        operator = getattr(al, name)
        for index, e in enumerate(by_size(name, 300)):
            built = binaries.program.cache_info().misses
            operator.configure(*e.args, **e.options, target="opencl")
            if index > 2 and binaries.program.cache_info().misses == built:
                continue
            expected = operator(*e.args, **e.options, target="reference")
            got = operator(*e.args, **e.options, target="opencl")
            assert_all_match(got, as_tuple(expected), tolerance(operator, e), f"{name} {e.options}")
"""


def complaints(tmp_path, script, *args):
    """Oclgrind exits with 0 whatever it finds."""
    log = tmp_path / "log"
    prefix = [require_program("oclgrind"), "--data-races", "--uninitialized", "--log", str(log)]
    python(PRELUDE + script, *args, prefix=prefix, PYOPENCL_NO_CACHE=1, ANYLANE_CACHE_DIR=tmp_path)
    return log.read_text()


@pytest.mark.parametrize("part", range(4))
def test_clean(tmp_path, part):
    assert complaints(tmp_path, EXAMPLES, *OPERATORS[part::4])[:3000] == ""


@pytest.mark.parametrize("how", ["wide", "wide,far,seed=3"])
def test_clean_in_other_forms(tmp_path, how):
    forcing = f"""
    from support.forcing import forced
    (held := forced({how!r})).__enter__()
    """
    assert complaints(tmp_path, forcing.rstrip(" ") + EXAMPLES, *WITH_FORMS)[:3000] == ""


def test_a_planted_overrun_is_seen(tmp_path):
    script = """
    binaries.source_text = lambda *args, real=binaries.source_text: real(*args).replace("y >= height", "y > height")
    al.resize(np.zeros((5, 5), "float32"), (3, 3), target="opencl")
    """
    assert "Invalid write" in complaints(tmp_path, script)

"""The OpenCL kernels under Oclgrind: no bad access, race or uninitialised value."""

import pytest

from support.declared import OPERATORS
from support.machine import linux_only, python, require_program

pytestmark = linux_only

PRELUDE = """
    import sys, numpy as np, anylane as al
    from anylane._runtimes.opencl import binaries
    assert al.to_device([1])._device.info.platform == "Oclgrind"
"""

EXAMPLES = """
    from support.declared import as_tuple, examples, tolerance
    from support.sweep import assert_all_match
    for name in sys.argv[1:]:
        operator, more = getattr(al, name), 6
        for index, e in enumerate(examples(name)):
            # Oclgrind interprets, so this runs the first example of each program, and a few small ones more.
            built = binaries.program.cache_info().misses
            operator.configure(*e.args, **e.options, target="opencl")
            if binaries.program.cache_info().misses == built:
                if not more or index % 7 or sum(getattr(arg, "size", 0) for arg in e.args) > 1000:
                    continue
                more -= 1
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


def test_a_planted_overrun_is_seen(tmp_path):
    script = """
    binaries.source_text = lambda *args, real=binaries.source_text: real(*args).replace("y >= height", "y > height")
    al.resize(np.zeros((5, 5), "float32"), (3, 3), target="opencl")
    """
    assert "Invalid write" in complaints(tmp_path, script)

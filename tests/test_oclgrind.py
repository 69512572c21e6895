"""The OpenCL kernels under Oclgrind: no bad access, race or uninitialised value."""

import pytest

from support.declared import OPERATORS
from support.machine import linux_only, python, require_program

pytestmark = linux_only

PRELUDE = """
    import sys, numpy as np, anylane as al
    from anylane._runtimes.opencl import binaries, device
    # Fresh buffers of the least size, since the pool's larger and reused ones would hide mistakes.
    device.Device._take = lambda self, size: device.cl.Buffer(self.context, device.cl.mem_flags.READ_WRITE, size)
    assert al.to_device([1])._device.info.platform == "Oclgrind"
"""

EXAMPLES = """
    from support.declared import examples, tolerance
    from support.sweep import assert_matches
    operator = getattr(al, sys.argv[1])
    every = examples(sys.argv[1])
    for index, e in enumerate(every):
        # Oclgrind interprets, so this runs the first example of each program, and a few small ones more.
        built = binaries.program.cache_info().misses
        operator.configure(*e.args, **e.options, target="opencl")
        if binaries.program.cache_info().misses == built and (index % 3 or sum(map(np.size, e.args)) > 2000):
            continue
        expected = operator(*e.args, **e.options, target="reference")
        assert_matches(operator(*e.args, **e.options, target="opencl"), expected, tolerance(operator, e), e.options)
"""


def complaints(tmp_path, script, *args):
    """Oclgrind exits with 0 whatever it finds."""
    log = tmp_path / "log"
    prefix = [require_program("oclgrind"), "--data-races", "--uninitialized", "--log", str(log)]
    python(PRELUDE + script, *args, prefix=prefix, PYOPENCL_NO_CACHE=1, ANYLANE_CACHE_DIR=tmp_path)
    return log.read_text()


@pytest.mark.parametrize("name", OPERATORS)
def test_clean(tmp_path, name):
    assert complaints(tmp_path, EXAMPLES, name)[:3000] == ""


def test_a_planted_overrun_is_seen(tmp_path):
    script = """
    binaries.source_text = lambda *args, real=binaries.source_text: real(*args).replace("y >= height", "y > height")
    al.resize(np.zeros((5, 5), "float32"), (3, 3), target="opencl")
    """
    assert "Invalid write" in complaints(tmp_path, script)

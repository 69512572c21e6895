"""Every operator, traced at one size and replayed at others."""

import pytest

import anylane as al
from support.declared import OPERATORS, examples, on_cpu_and_opencl
from support.machine import require_target
from support.replay import check_replay

# The first is lowered as it is, and the second is traced. Sizes 16 apart mostly share their guards.
GROWTHS = (0, 16, 32, 48, 3, -2)
MAX_EXAMPLES = 4


@pytest.mark.parametrize(("name", "target"), on_cpu_and_opencl(OPERATORS))
def test_a_trace_serves_other_sizes(name, target):
    if target == "opencl":
        require_target(target)
    some = examples(name)[:MAX_EXAMPLES]
    layouts = ("dense", "padded") * MAX_EXAMPLES
    bound = [check_replay(getattr(al, name), each, target, GROWTHS, layout) for each, layout in zip(some, layouts)]
    assert any(bound), "each size was lowered again: the log says where a size is pinned"

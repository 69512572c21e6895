"""Makes OpenCL take other forms of its kernels than it would."""

import contextlib
import zlib
from unittest import mock

import anylane as al
from anylane._core.registry import built_in
from anylane._runtimes.devices import device_of


@contextlib.contextmanager
def forced(how):
    """`how` has any of these, with commas between:

    wide      the forms for large work, whatever the size
    far       64-bit offsets, as for arrays of 2**31 elements
    seed=N    any of the candidates that the tuner could pick
    limit=N   work-groups of at most N
    """
    from anylane._base import symbolic
    from anylane._runtimes.opencl import addressing, builder

    words, device = dict(word.partition("=")[::2] for word in how.split(",")), device_of("opencl")
    assert set(words) <= {"wide", "far", "seed", "limit"}, how

    def shuffled(build, name, problem, candidates, grouped):
        configuration = builder._configuration_id(name, symbolic.hint(problem))
        return sorted(candidates, key=lambda each: zlib.crc32(f"{words['seed']} {configuration} {each}".encode()))

    patches = {
        "wide": lambda: mock.patch.object(builder.OpenCLBuilder, "is_large", lambda *_: True),
        "far": lambda: mock.patch.object(addressing, "_MAX_INT32_OFFSET", 0),
        "seed": lambda: mock.patch.object(builder.OpenCLBuilder, "_preferences", shuffled),
        "limit": lambda: mock.patch.object(device, "group_limit", min(int(words["limit"]), device.group_limit)),
    }
    with contextlib.ExitStack() as stack:
        for word in words:
            stack.enter_context(patches[word]())
        forget_programs()
        stack.callback(forget_programs)
        yield


def forget_programs():
    for name in built_in():
        getattr(al, name).clear_programs()

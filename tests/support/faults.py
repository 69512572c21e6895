"""Operators with planted faults. The faulty lines end in a comment, by which tests find them."""

import numpy as np

import anylane as al
from anylane.extend import Declaration, operator

OPENCL = """kernel void double_it(global const float *src, global float *dst, local float *shared)
{
    int x = get_global_id(0), i = get_global_id(1) * get_global_size(0) + x;
    float value = src[i] * 2;
#if overrun
    dst[i + 1] = value;  // overrun
#elif race
    dst[i] = value;
    shared[0] = value;  // race
#elif uninitialised
    dst[i] = value + shared[1];  // uninitialised
#elif unwritten
    if (get_global_id(1) != 3) dst[i] = value;
#elif wrong
    dst[i] = value + (i == 21);
#else
    if (i == 5 && talk) printf("five is %d\\n", (int)src[i]);
    dst[i] = value;
#endif
}
"""


def kernel(begin, end, src, dst, width, skipped_row, shift):
    for y in range(begin, end):
        for x in range(width if y != skipped_row else 0):
            dst[y * width + x + shift] = src[y * width + x] * 2  # overrun


@operator
class double_it(Declaration):
    def __init__(self, src: al.Spec, *, fault="none"):
        self.output, self.fault = src, fault

    def reference(self, src):
        return src * 2

    def on_cpu(self, build, out, src):
        planted = 3 if self.fault == "unwritten" else -1, int(self.fault == "overrun")
        build.run(build.kernel("double_it", kernel), out.shape[0], 1, src, out, out.shape[1], *planted)

    def on_opencl(self, build, out, src):
        options = f"-D{self.fault}=1" + " -Dtalk=0" * (self.fault != "talk")
        build.run_source(
            OPENCL, "double_it", out.shape[::-1], src, out, al.extend.Local(8), local_size=(8, 1), options=options
        )


IMAGE = np.arange(48, dtype=np.float32).reshape(6, 8)


def graph(fault, name="planted"):
    g = al.Graph()
    before = al.add(g.input("x", IMAGE.shape, "float32"), 1).named("before")
    g.output("y", al.subtract(double_it(before, fault=fault).named(name), before).named("after"))
    return g


def line_of(text, comment):
    return next(number for number, line in enumerate(text.splitlines(), 1) if line.endswith(comment))

"""The loops of user_kernels.py in Taichi, on one thread."""

import taichi as ti

ti.init(ti.cpu, cpu_max_num_threads=1)
Array = ti.types.ndarray()


@ti.func
def _clamped(src: ti.template(), y, x):
    return src[ti.min(ti.max(y, 0), src.shape[0] - 1), ti.min(ti.max(x, 0), src.shape[1] - 1)]


@ti.kernel
def bilateral(src: Array, falloff: Array, out: Array):
    for y, x in out:
        total, weights = 0.0, 0.0
        for dy, dx in ti.static(ti.ndrange((-2, 3), (-2, 3))):
            value = _clamped(src, y + dy, x + dx)
            weight = ti.exp((value - src[y, x]) ** 2 * falloff[0] - (dy * dy + dx * dx) * 0.125)
            total += weight * value
            weights += weight
        out[y, x] = total / weights


@ti.kernel
def mandelbrot(src: Array, step: Array, out: Array):
    for y, x in out:
        real, imaginary = x * step[0] - 2.2, y * step[1] - 1.2
        a, b, count = 0.0, 0.0, 0
        while count < 100 and a * a + b * b < 4:
            a, b = a * a - b * b + real, 2 * a * b + imaginary
            count += 1
        out[y, x] = count


@ti.kernel
def srgb(src: Array, unused: Array, out: Array):
    for y, x in out:
        value = src[y, x]
        if value <= 0.0031308:
            out[y, x] = value * 12.92
        else:
            out[y, x] = 1.055 * value ** (1 / 2.4) - 0.055


@ti.kernel
def stencil(src: Array, weights: Array, out: Array):
    for y, x in out:
        total = 0.0
        for dy, dx in ti.static(ti.ndrange(5, 5)):
            total += weights[dy * 5 + dx] * _clamped(src, y + dy - 2, x + dx - 2)
        out[y, x] = total


@ti.kernel
def look_up(src: Array, table: Array, out: Array):
    for y, x in out:
        out[y, x] = table[ti.i32(src[y, x])]


@ti.kernel
def label_sums(src: Array, labels: Array, out: Array):
    for label in out:
        out[label] = 0
    for y, x in src:
        out[labels[y, x]] += src[y, x]

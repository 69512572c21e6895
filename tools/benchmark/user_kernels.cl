// The loops of user_kernels.py, as someone would write them in OpenCL C.

#define PARAMETERS(T, Extra) global const T *src, global const Extra *extra, global T *out, int height, int width
#define POSITION \
    const int x = get_global_id(0), y = get_global_id(1); \
    if (x >= width || y >= height) return;
#define CLAMPED(row, column) src[clamp(row, 0, height - 1) * width + clamp(column, 0, width - 1)]

kernel void bilateral(PARAMETERS(float, float))
{
    POSITION
    float total = 0, weights = 0;
    for (int dy = -2; dy < 3; dy++)
        for (int dx = -2; dx < 3; dx++) {
            const float value = CLAMPED(y + dy, x + dx), difference = value - src[y * width + x];
            const float weight = exp(difference * difference * extra[0] - (dy * dy + dx * dx) * 0.125f);
            total += weight * value;
            weights += weight;
        }
    out[y * width + x] = total / weights;
}

kernel void mandelbrot(PARAMETERS(float, float))
{
    POSITION
    const float real = x * extra[0] - 2.2f, imaginary = y * extra[1] - 1.2f;
    float a = 0, b = 0;
    int count = 0;
    for (; count < 100 && a * a + b * b < 4; count++) {
        const float next = a * a - b * b + real;
        b = 2 * a * b + imaginary;
        a = next;
    }
    out[y * width + x] = count;
}

kernel void srgb(PARAMETERS(float, float))
{
    POSITION
    const float value = src[y * width + x];
    out[y * width + x] = value <= 0.0031308f ? value * 12.92f : 1.055f * pow(value, 1 / 2.4f) - 0.055f;
}

kernel void stencil(PARAMETERS(float, float))
{
    POSITION
    float total = 0;
    for (int dy = 0; dy < 5; dy++)
        for (int dx = 0; dx < 5; dx++)
            total += extra[dy * 5 + dx] * CLAMPED(y + dy - 2, x + dx - 2);
    out[y * width + x] = total;
}

kernel void look_up(PARAMETERS(uchar, uchar))
{
    POSITION
    out[y * width + x] = extra[src[y * width + x]];
}

// OpenCL has no atomic addition of floats. The peer gets NVIDIA's instruction, as anylane does.
kernel void label_sums(PARAMETERS(float, int))
{
    POSITION
    global float *sum = out + extra[y * width + x];
#ifdef __NV_CL_C_VERSION
    asm volatile("red.global.add.f32 [%0], %1;" : : "l"(sum), "f"(src[y * width + x]) : "memory");
#else
    uint seen = as_uint(*sum), expected;
    do {
        expected = seen;
        seen = atomic_cmpxchg((global uint *)sum, expected, as_uint(as_float(expected) + src[y * width + x]));
    } while (seen != expected);
#endif
}

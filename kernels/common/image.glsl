// The helpers that resize and remap share, with the arithmetic of common/image.cl. Arrays are (N, H, W, C).
//
// Defines:
//   FLOATING     whether elements are floats
//   FIXED_POINT  whether sampling is 8-bit bilinear

// Reads one source element. A row or a column of -1 gives the constant.
RESULT tap(int image, int row, int column, int channel)
{
    if ((row | column) < 0)
        return border_value(channel);
    return src(sum_of(ivec4(image, row, column, channel) * src_strides));
}

// These round after every operation, as the CPU does.
float times(float a, float b) { return rounded(a * b); }
float plus(float a, float b) { return rounded(a + b); }

// Converts to the result's type. It rounds to nearest with ties to even, and saturates.
RESULT as_pixel(float value)
{
#if FLOATING
    return value;
#else
    const int HIGH = (1 << (8 * RESULT_BYTES - RESULT_SIGNED)) - 1;
    return clamp(int(roundEven(value)), -RESULT_SIGNED * (HIGH + 1), HIGH);
#endif
}

int fixed_bilinear(int a, int b, int c, int d, int fx, int fy)
{
    int top = (a * (32768 - fx) + b * fx + 256) >> 9, bottom = (c * (32768 - fx) + d * fx + 256) >> 9;
    return (top * (32768 - fy) + bottom * fy + (16384 + (32 << 15))) >> 21;
}

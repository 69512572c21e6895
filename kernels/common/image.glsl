// What resize and remap share: batches of (image, row, column, channel), and the arithmetic of common/image.cl.
//
// Defines: FLOATING, if elements are floats; FIXED_POINT, for 8-bit bilinear.

// A row or a column of -1 is the constant.
RESULT tap(int image, int row, int column, int channel)
{
    if ((row | column) < 0)
        return border_value(channel);
    return src(sum_of(ivec4(image, row, column, channel) * src_strides));
}

float times(float a, float b) { return rounded(a * b); }
float plus(float a, float b) { return rounded(a + b); }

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

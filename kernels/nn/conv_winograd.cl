// The input and output transforms of Winograd's convolution, at the points of cpu_variants/nn/conv_winograd.py.
// Between them comes a batch of matrix products, on arrays of [position][tile][channel].
// A work item transforms one channel of one tile. `width` and `height` count tiles.
// Defines: SIDE, the size of an output tile, which is 2 or 4; BACK, for the output transform.

#include "nn/epilogue.cl"

#define SPAN (SIDE + 2)
#define A M_SQRT1_2_F
#define B M_SQRT2_F

#define TAKE_TILES TAKE(tiles) TAKE_DIVISOR(channels) TAKE_DIVISOR(width) TAKE_DIVISOR(height)
#define LOCATE_TILE \
    const Offset item = get_global_id(0), tile = QUOTIENT(item, channels), c = item - tile * (Offset)channels; \
    const Offset position_stride = (Offset)tiles * (Offset)channels; \
    if (tile >= (Offset)tiles || get_global_id(1)) \
        return; \
    SPLIT_PIXEL(tile)

#if !BACK
static inline void input_transform(float *d, int s)
{
#if SIDE == 2
    const float first = d[0] - d[2 * s], sum = d[s] + d[2 * s], difference = d[2 * s] - d[s];
    d[3 * s] -= d[s];
    d[0] = first, d[s] = sum, d[2 * s] = difference;
#else
    const float even_a = d[4 * s] - 2.0f * d[2 * s], odd_a = d[3 * s] - 2.0f * d[s];
    const float even_b = d[4 * s] - 0.5f * d[2 * s], odd_b = d[3 * s] - 0.5f * d[s];
    d[0] += d[4 * s] - 2.5f * d[2 * s], d[5 * s] += d[s] - 2.5f * d[3 * s];
    d[s] = even_a + odd_a * A, d[2 * s] = even_a - odd_a * A;
    d[3 * s] = even_b + odd_b * B, d[4 * s] = even_b - odd_b * B;
#endif
}

kernel void winograd_forward(global const float *src, global float *restrict transformed, Packed packed)
{
    BEGIN_TAKING
    TAKE_MAP(src) TAKE(transformed_offset) TAKE(top) TAKE(left) TAKE_TILES
    LOCATE_TILE;
    float d[SPAN * SPAN];
    EACH(i, SPAN)
        EACH(j, SPAN) {
            const int row = SIDE * (int)y - (int)top + i, column = SIDE * (int)x - (int)left + j;
            const bool is_inside = ((uint)row < (uint)src_height) & ((uint)column < (uint)src_width);
            d[i * SPAN + j] = is_inside ? src[PIXEL_OFFSET(src, n, row, column) + c * (Offset)src_channel_stride] : 0.0f;
        }
    EACH(i, SPAN)
        input_transform(d + i, SPAN);
    EACH(i, SPAN)
        input_transform(d + i * SPAN, 1);
    EACH(i, SPAN * SPAN)
        transformed[(Offset)transformed_offset + i * position_stride + item] = d[i];
}
#else
static inline void output_transform(float *m, int s)
{
#if SIDE == 2
    m[0] += m[s] + m[2 * s], m[s] += m[3 * s] - m[2 * s];
#else
    const float sum_a = m[s] + m[2 * s], odd_a = (m[s] - m[2 * s]) * A;
    const float sum_b = m[3 * s] + m[4 * s], odd_b = (m[3 * s] - m[4 * s]) * B;
    m[0] += sum_a + sum_b, m[s] = odd_a + odd_b;
    m[2 * s] = 0.5f * sum_a + 2.0f * sum_b, m[3 * s] = 0.5f * odd_a + (2.0f * odd_b + m[5 * s]);
#endif
}

kernel void winograd_back(global const float *residual, global float *out, global const float *restrict products, EPILOGUE,
                          global const float *src, global const float *weights, Packed packed)
{
    BEGIN_TAKING
    TAKE_MAP(residual) TAKE_MAP(out) TAKE(products_offset) TAKE_TILES TAKE_EPILOGUE
    TAKE_MAP(src) TAKE_MAP(weights) TAKE(inputs) TAKE(top) TAKE(left)
    LOCATE_TILE;
    float m[SPAN * SPAN];
    EACH(i, SPAN * SPAN)
        m[i] = products[(Offset)products_offset + i * position_stride + item];
    EACH(i, SPAN)
        output_transform(m + i, SPAN);
    EACH(i, SIDE)
        output_transform(m + i * SPAN, 1);

    // The transforms spread a NaN or an infinity over the whole tile, so such a tile is computed again directly.
    float total = 0.0f;
    EACH(i, SIDE)
        EACH(j, SIDE)
            total += m[i * SPAN + j];
    if (!isfinite(total)) {
        EACH(i, SPAN * SPAN)
            m[i] = 0.0f;
        for (int step = 0; step < 9 * (int)inputs; step++) {
            const int input = step / 9, tap_y = step % 9 / 3, tap_x = step % 3;
            const float weight = weights[PIXEL_OFFSET(weights, c, tap_y, tap_x) + input * (Offset)weights_channel_stride];
            EACH(i, SIDE)
                EACH(j, SIDE) {
                    const int row = SIDE * (int)y - (int)top + i + tap_y, column = SIDE * (int)x - (int)left + j + tap_x;
                    const bool is_inside = ((uint)row < (uint)src_height) & ((uint)column < (uint)src_width);
                    m[i * SPAN + j] +=
                        weight * (is_inside ? src[PIXEL_OFFSET(src, n, row, column) + input * (Offset)src_channel_stride] : 0.0f);
                }
        }
    }

    EACH(i, SIDE)
        EACH(j, SIDE) {
            const Offset row = min(SIDE * y + i, (Offset)out_height - 1), column = min(SIDE * x + j, (Offset)out_width - 1);
            m[i * SPAN + j] = APPLY_AFFINE((float4)m[i * SPAN + j], n, c, row, column, 1).x;
        }
    EACH(i, SIDE)
        EACH(j, SIDE)
            if (SIDE * y + i < (Offset)out_height && SIDE * x + j < (Offset)out_width)
                ACTIVATE_AND_STORE((float4)m[i * SPAN + j], n, c, SIDE * y + i, SIDE * x + j, 1);
}
#endif

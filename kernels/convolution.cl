// Convolution as a matrix product whose left factor is never made. Follows layer.cl. Axis 2 is the group of channels.
//
// A work-group of GROUP_X by GROUP_Y makes a tile of 4 * GROUP_Y pixels by 4 * GROUP_X output channels. It walks along
// the taps and their channels, staging DEPTH steps of both factors in local memory. `taps` has each one's row and column
// in the source, and its offset in the weights.
//
// Defines: GROUP_X, GROUP_Y.

#define DEPTH 16
#define ROWS (4 * GROUP_Y)
#define COLUMNS (4 * GROUP_X)
#define ITEMS (GROUP_X * GROUP_Y)

kernel void convolution(MAPS(const, src), MAPS(const, residual), MAPS(, out), global const float *weights,
                        long weights_offset, long group_stride, long output_stride, long channel_stride,
                        global const long *taps, long taps_offset, long depth, long pixels, long channels, long outputs,
                        long down, long across, ENDING)
{
    local float staged_a[DEPTH * (ROWS + 1)], staged_b[DEPTH * (COLUMNS + 1)];
    local long images[ROWS];  // or -1, past the last pixel
    local int ys[ROWS], xs[ROWS];
    const int x = get_local_id(0), y = get_local_id(1), item = y * GROUP_X + x;
    const long first = 4 * (get_global_id(0) - x), top = 4 * (get_global_id(1) - y), group = get_global_id(2);
    weights += weights_offset + group * group_stride + first * output_stride;
    taps += taps_offset;
    for (int i = item; i < ROWS; i += ITEMS) {
        const long line = (top + i) / out_width;
        images[i] = top + i < pixels ? line / out_height : -1;
        ys[i] = line % out_height;
        xs[i] = top + i - line * out_width;
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    float sums[4][4] = {{0.0f}};
    for (long start = 0; start < depth; start += DEPTH) {
        for (uint k = item % DEPTH; k < DEPTH; k += ITEMS) {
            const bool is_step = start + k < depth;
            const uint step = is_step ? start + k : 0, tap = step / (uint)channels, c = step - tap * (uint)channels;
            for (uint i = item / DEPTH; i < ROWS; i += (ITEMS + DEPTH - 1) / DEPTH) {
                const long row = ys[i] * down + taps[3 * tap], column = xs[i] * across + taps[3 * tap + 1];
                const bool inside = is_step && images[i] >= 0 && (ulong)row < src_height && (ulong)column < src_width;
                staged_a[k * (ROWS + 1) + i] = inside ? AT(src, images[i], group * channels + c, row, column) : 0.0f;
            }
            for (uint j = item / DEPTH; j < COLUMNS; j += (ITEMS + DEPTH - 1) / DEPTH)
                staged_b[k * (COLUMNS + 1) + j] = is_step && first + j < outputs
                    ? weights[j * output_stride + c * channel_stride + taps[3 * tap + 2]] : 0.0f;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int k = 0; k < DEPTH; k++)
            for (int i = 0; i < 4; i++)
                for (int j = 0; j < 4; j++)
                    sums[i][j] = MULADD(staged_a[k * (ROWS + 1) + y + i * GROUP_Y],
                                        staged_b[k * (COLUMNS + 1) + x + j * GROUP_X], sums[i][j]);
        barrier(CLK_LOCAL_MEM_FENCE);
    }

    for (int i = 0; i < 4; i++)
        for (int j = 0; j < 4; j++) {
            const int p = y + i * GROUP_Y;
            const long own = first + x + j * GROUP_X, c = group * outputs + own;
            if (images[p] >= 0 && own < outputs)
                AT(out, images[p], c, ys[p], xs[p]) = FINISHED(sums[i][j], images[p], c, ys[p], xs[p]);
        }
}

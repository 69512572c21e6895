// Samples a tensor at the points of a grid, by the steps of cpu_variants/tensors/grid_sample.py.
// A work item computes all the channels of one point: axis 0 runs over the points, and axis 2 is the batch.

#pragma OPENCL FP_CONTRACT OFF

enum { ZEROS, BORDER, REFLECTION };

static inline float weight_at(float distance, int taps)
{
    if (taps == 1)
        return 1.0f;
    if (taps == 2)
        return 1.0f - distance;
    return distance <= 1.0f ? (distance * 1.25f - 2.25f) * distance * distance + 1.0f
                            : ((distance * -0.75f + 3.75f) * distance - 6.0f) * distance + 3.0f;
}

static inline int reflect_index(int index, int size, int align_corners)
{
    const int period = max(2 * (size - align_corners), 2), mirror = align_corners - 1;
    index = (index < 0 ? mirror - index : index) % period;
    return index < size ? index : period + mirror - index;
}

kernel void grid_sample(global const float *src, long src_offset, global const float *coordinates, long coordinates_offset,
                        global float *out, long out_offset, long points, long channels, long batch_stride,
                        long channel_stride, long axes, global const long *layout, long layout_offset, long taps,
                        long border, long align_corners)
{
    const long point = get_global_id(0), n = get_global_id(2);
    if (point >= points)
        return;
    long offsets[3][4] = {{0}};
    float weights[3][4] = {{1.0f}, {1.0f}, {1.0f}};
    for (int axis = 0; axis < axes; axis++) {
        const int size = layout[layout_offset + 2 * axis];
        float x = coordinates[coordinates_offset + (n * points + point) * axes + axis];
        x = ((x + 1.0f) * (float)(size - align_corners) + (float)(align_corners - 1)) * 0.5f;
        x = x > -0x1p23f ? fmin(x, 0x1p23f) : -0x1p23f;
        const int first_tap = taps == 1 ? (int)rint(x) : (int)floor(x) - (taps >> 2);
        for (int tap = 0, index = first_tap; tap < taps; tap++, index++) {
            weights[axis][tap] = border == ZEROS && (index < 0 || index >= size) ? 0.0f : weight_at(fabs(x - index), taps);
            offsets[axis][tap] = clamp(border == REFLECTION ? reflect_index(index, size, align_corners) : index, 0, size - 1)
                * layout[layout_offset + 2 * axis + 1];
        }
    }
    for (long c = 0; c < channels; c++) {
        global const float *plane = src + (src_offset + n * batch_stride + c * channel_stride);
        float total = 0.0f;
        for (int k = 0; k < (axes > 2 ? taps : 1); k++)
            for (int j = 0; j < (axes > 1 ? taps : 1); j++)
                for (int i = 0; i < taps; i++) {
                    const float weight = weights[0][i] * weights[1][j] * weights[2][k];
                    if (weight != 0.0f)
                        total += plane[offsets[0][i] + offsets[1][j] + offsets[2][k]] * weight;
                }
        out[out_offset + (n * channels + c) * points + point] = total;
    }
}

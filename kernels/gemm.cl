// gemm. A is indexed (row, k) and B (column, k), by any strides; axis 2 is the batch. Follows functions.cl.
//
// A work-group of GROUP_X by GROUP_Y makes a tile of 4 * GROUP_Y rows by 4 * GROUP_X columns. It walks along k, staging
// DEPTH steps of A and B in local memory. A work-item sums 4 by 4 elements, spaced a group's side apart so that
// neighbouring work-items touch neighbouring addresses. Each element is one chain of multiply-adds in the order of k.
//
// Defines: GROUP_X, GROUP_Y; A_ALONG_K and B_ALONG_K, if k is that operand's dense axis.

#pragma OPENCL FP_CONTRACT OFF

#define DEPTH 16
#define ROWS (4 * GROUP_Y)
#define COLUMNS (4 * GROUP_X)

#define MATRIX(qualifier, name) \
    global qualifier float *name, long name##_offset, global const long *name##_starts, long name##_starts_offset, \
    long name##_stride, long name##_step
#define START(name) (name##_offset + name##_starts[name##_starts_offset + get_global_id(2)])

// Fills staged[k][i], whose rows are side + 1 long to spread them over the memory banks. Beyond the edges are zeros.
static inline void stage(local float *staged, uint side, bool along_k, global const float *source, long stride, long step,
                  long count, long depth)
{
    for (uint e = get_local_id(1) * GROUP_X + get_local_id(0); e < side * DEPTH; e += GROUP_X * GROUP_Y) {
        const uint i = along_k ? e / DEPTH : e % side, k = along_k ? e % DEPTH : e / side;
        staged[k * (side + 1) + i] = i < count && k < depth ? source[i * stride + k * step] : 0.0f;
    }
}

kernel void gemm(MATRIX(const, a), MATRIX(const, b), MATRIX(const, c), MATRIX(, out), long m, long n, long depth,
                 float alpha, float beta)
{
    local float staged_a[DEPTH * (ROWS + 1)], staged_b[DEPTH * (COLUMNS + 1)];
    const int x = get_local_id(0), y = get_local_id(1);
    const long left = 4 * (get_global_id(0) - x), top = 4 * (get_global_id(1) - y);
    a += START(a) + top * a_stride;
    b += START(b) + left * b_stride;

    float sums[4][4] = {{0.0f}};
    for (long first = 0; first < depth; first += DEPTH) {
        stage(staged_a, ROWS, A_ALONG_K, a + first * a_step, a_stride, a_step, m - top, depth - first);
        stage(staged_b, COLUMNS, B_ALONG_K, b + first * b_step, b_stride, b_step, n - left, depth - first);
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
            const long row = top + y + i * GROUP_Y, column = left + x + j * GROUP_X;
            if (row < m && column < n) {
                float result = sums[i][j] * alpha;
                if (beta != 0.0f)
                    result += c[START(c) + row * c_stride + column * c_step] * beta;
                out[START(out) + row * out_stride + column] = result;
            }
        }
}

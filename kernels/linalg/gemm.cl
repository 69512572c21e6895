// gemm. A is indexed (row, k) and B (column, k), by any strides; axis 2 is the batch.
// Defines: A_WIDE, OUT_WIDE.

#include "linalg/microkernel.cl"

#define MATRIX(qualifier, name) \
    global qualifier float *name, long name##_offset, global const long *name##_starts, long name##_starts_offset, \
    long name##_stride, long name##_step
#define START(name) (name##_offset + name##_starts[name##_starts_offset + get_global_id(2)])

#define FETCH_A(p, k) \
    fetch(piece_at(p, ROWS, A_ALONG_K), A_ALONG_K, A_WIDE, a + (k) * (A_ALONG_K ? 1 : (Offset)a_step), a_stride, a_step, \
          rows, (int)depth - (k))

kernel TILED void gemm(MATRIX(const, a), MATRIX(const, b), MATRIX(const, c), MATRIX(, out), long m, long n, long depth,
                       float alpha, float beta)
{
    const Offset top = TILE_TOP, left = TILE_LEFT;
    const int rows = m - top, columns = n - left;
    a += START(a) + top * a_stride;
    b += START(b) + left * b_stride;
    MULTIPLY(FETCH_A, 0, (int)depth, b, b_stride, b_step, columns)

    c += START(c) + top * c_stride + left * c_step;
    out += START(out) + top * out_stride + left;
    EACH(i, ITEM_ROWS)
        EACH(j, ITEM_COLUMNS / 4) {
            const int row = SUM_ROW(i), column = SUM_COLUMN(j);
            if (row < rows && column < columns) {
                float4 result = sums[i][j] * alpha;
                if (beta != 0.0f)
                    result += load_four(c + (row * (Offset)c_stride + column * (Offset)c_step), c_step, columns - column, false) * beta;
                store_four(out + (row * (Offset)out_stride + column), result, columns - column, OUT_WIDE);
            }
        }
}

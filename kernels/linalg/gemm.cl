// The matrix product `alpha * A B + beta * C`. A is indexed (row, k) and B (column, k), by any strides.
// A work-group computes one tile of linalg/microkernel.cl, and axis 2 is the batch.
// Defines: those of the microkernel; A_WIDE and OUT_WIDE, if that matrix can move as aligned float4s.

#include "linalg/microkernel.cl"

#define MATRIX(qualifier, name) \
    global qualifier float *name, long name##_offset, global const long *name##_batch_offsets, \
    long name##_batch_offsets_offset, long name##_stride, long name##_column_stride
#define BATCH_OFFSET(name) (name##_offset + name##_batch_offsets[name##_batch_offsets_offset + get_global_id(2)])

#define FETCH_A(p, k) \
    fetch(piece_at(p, ROWS, A_ALONG_K), A_ALONG_K, A_WIDE, a + (k) * (A_ALONG_K ? 1 : (Offset)a_column_stride), a_stride, a_column_stride, \
          rows, (int)depth - (k))

kernel TILED void gemm(MATRIX(const, a), MATRIX(const, b), MATRIX(const, c), MATRIX(, out), long m, long n, long depth,
                       float alpha, float beta)
{
    const Offset top = TILE_TOP, left = TILE_LEFT;
    const int rows = m - top, columns = n - left;
    a += BATCH_OFFSET(a) + top * a_stride;
    b += BATCH_OFFSET(b) + left * b_stride;
    MULTIPLY(FETCH_A, 0, (int)depth, b, b_stride, b_column_stride, columns)

    c += BATCH_OFFSET(c) + top * c_stride + left * c_column_stride;
    out += BATCH_OFFSET(out) + top * out_stride + left;
    EACH(i, ITEM_ROWS)
        EACH(j, ITEM_COLUMNS / 4) {
            const int row = SUM_ROW(i), column = SUM_COLUMN(j);
            if (row < rows && column < columns) {
                float4 result = sums[i][j] * alpha;
                if (beta != 0.0f)
                    result += load_vec4(c + (row * (Offset)c_stride + column * (Offset)c_column_stride), c_column_stride, columns - column, false) * beta;
                store_vec4(out + (row * (Offset)out_stride + column), result, columns - column, OUT_WIDE);
            }
        }
}

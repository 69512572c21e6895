// The matrix product of integers and of float64. A work-item makes one element: axis 0 is its column, axis 1 its row, and
// axis 2 the batch. The rows of all three matrices are dense.
// Defines: T, the element type, which is unsigned for integers so that they wrap.

#pragma OPENCL FP_CONTRACT OFF

#define MATRIX(qualifier, name) \
    global qualifier T *name, long name##_offset, global const long *name##_starts, long name##_starts_offset, \
    long name##_stride, long name##_column_stride
#define START(name) (name##_offset + name##_starts[name##_starts_offset + get_global_id(2)])

kernel void matmul(MATRIX(const, a), MATRIX(const, b), MATRIX(, out), long m, long n, long k)
{
    const long j = get_global_id(0), i = get_global_id(1);
    if (j >= n || i >= m)
        return;
    a += START(a) + i * a_stride;
    b += START(b) + j;
    T sum = 0;
    for (long step = 0; step < k; step++)
        sum += a[step] * b[step * b_stride];
    out[START(out) + i * out_stride + j] = sum;
}

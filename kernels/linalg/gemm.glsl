// The matrix product `alpha * A B + beta * C`. A is indexed (row, k) and B (column, k).
// A work item computes 4 by 4 elements in registers alone, since on a tablet's GPU shared memory is no faster than the cache.
// Axis 2 is the batch, and `offsets` has the offsets of A, B, C and the output for each product.

void main()
{
    ivec2 first = 4 * ITEM.xy;
    if (first.x >= columns || first.y >= rows)
        return;
    ivec4 tile_rows = min(first.y + ivec4(0, 1, 2, 3), rows - 1), tile_columns = min(first.x + ivec4(0, 1, 2, 3), columns - 1);
    ivec4 a_index = offsets(4 * ITEM.z) + tile_rows * a_strides.z, b_index = offsets(4 * ITEM.z + 1) + tile_columns * b_strides.z;
    mat4 sums = mat4(0.0);
    for (int k = 0; k < k_size; k++, a_index += a_strides.w, b_index += b_strides.w)
        sums += outerProduct(vec4(b(b_index.x), b(b_index.y), b(b_index.z), b(b_index.w)), vec4(a(a_index.x), a(a_index.y), a(a_index.z), a(a_index.w)));

    for (int i = 0; i < 4; i++)
        for (int j = 0; j < 4; j++)
            if (first.y + i < rows && first.x + j < columns) {
                float result = rounded(sums[i][j] * alpha);
                if (beta != 0.0)
                    result += rounded(c(offsets(4 * ITEM.z + 2) + tile_rows[i] * c_strides.z + tile_columns[j] * c_strides.w) * beta);
                set_dst(offsets(4 * ITEM.z + 3) + tile_rows[i] * dst_strides.z + tile_columns[j] * dst_strides.w, result);
            }
}

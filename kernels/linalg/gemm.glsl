// gemm. A is indexed (row, k) and B (column, k). A work-item makes 4 by 4 elements, in registers alone: on a tablet's GPU
// shared memory is no quicker than the cache. Axis 2 is the batch, for which `starts` has where each of the four begins.

void main()
{
    ivec2 first = 4 * ITEM.xy;
    if (first.x >= columns || first.y >= rows)
        return;
    ivec4 is = min(first.y + ivec4(0, 1, 2, 3), rows - 1), js = min(first.x + ivec4(0, 1, 2, 3), columns - 1);
    ivec4 in_a = starts(4 * ITEM.z) + is * a_strides.z, in_b = starts(4 * ITEM.z + 1) + js * b_strides.z;
    mat4 sums = mat4(0.0);
    for (int k = 0; k < depth; k++, in_a += a_strides.w, in_b += b_strides.w)
        sums += outerProduct(vec4(b(in_b.x), b(in_b.y), b(in_b.z), b(in_b.w)), vec4(a(in_a.x), a(in_a.y), a(in_a.z), a(in_a.w)));

    for (int i = 0; i < 4; i++)
        for (int j = 0; j < 4; j++)
            if (first.y + i < rows && first.x + j < columns) {
                float result = rounded(sums[i][j] * alpha);
                if (beta != 0.0)
                    result += rounded(c(starts(4 * ITEM.z + 2) + is[i] * c_strides.z + js[j] * c_strides.w) * beta);
                set_dst(starts(4 * ITEM.z + 3) + is[i] * dst_strides.z + js[j] * dst_strides.w, result);
            }
}

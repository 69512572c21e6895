// A copy that swaps two axes, through a tile in local memory, so that both its loads and its stores coalesce.
// A unit of UNIT_SIZE elements moves as a whole. The result's units are dense along x, and the source's along y, in either direction.
// A work-group of 32 by 8 takes TILE by TILE units, and axis 2 is the batch.
// Defines: T, the element type; UNIT_SIZE; TILE.

#define PADDING (sizeof(T) < 4 ? 4 / sizeof(T) : 1)  // which spreads a column over the memory banks

kernel void transpose_tiles(global T *restrict out, long out_offset, long out_batch_stride, long out_y_stride,
                            global const T *restrict src, long src_offset, long src_batch_stride, long src_y_stride,
                            long src_x_stride, long height, long width)
{
    local T tile[TILE][TILE * UNIT_SIZE + PADDING];
    const long left = get_global_id(0) / 32 * TILE, top = get_global_id(1) / 8 * TILE, n = get_global_id(2);
    const int rows = min(height - top, (long)TILE), columns = min(width - left, (long)TILE);
    src += src_offset + n * src_batch_stride + top * src_y_stride + left * src_x_stride;
    out += out_offset + n * out_batch_stride + top * out_y_stride + left * UNIT_SIZE;
    EACH(a, TILE / 8)
        EACH(b, TILE * UNIT_SIZE / 32) {
            const int x = get_local_id(1) + 8 * a, i = get_local_id(0) + 32 * b, y = min(i / UNIT_SIZE, rows - 1);
            tile[x][i] = src[min(x, columns - 1) * (Offset)src_x_stride + (y * (int)src_y_stride + i % UNIT_SIZE)];
        }
    barrier(CLK_LOCAL_MEM_FENCE);
    EACH(a, TILE / 8)
        EACH(b, TILE * UNIT_SIZE / 32) {
            const int y = get_local_id(1) + 8 * a, i = get_local_id(0) + 32 * b, x = i / UNIT_SIZE;
            if (y < rows && x < columns)
                out[y * (Offset)out_y_stride + i] = tile[x][y * UNIT_SIZE + i % UNIT_SIZE];
        }
}

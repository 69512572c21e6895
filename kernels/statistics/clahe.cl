// Contrast-limited adaptive histogram equalisation, in the arithmetic of cpu_variants/statistics/clahe.py.
// `counts` and `tables` are [image, row of tiles, column of tiles, value], and axis 2 is the batch.

#include "common/image.cl"

#define TILING \
    long rows, long columns, long height, long width, float y_scale, float x_scale, long limit, float level_scale
#define TILE(n, row, column) ((((n) * rows + (row)) * columns + (column)) * 256)

static inline int reflect101(int i, int size)
{
    const int period = max(2 * size - 2, 1), phase = i < size ? i : i % period;
    return phase < size ? phase : period - phase;
}

// Adds to `counts`, which must start at 0. A work-item has one pixel of the tiles.
kernel void clahe_count(IMAGE(src), TILING, ARRAY(int, counts))
{
    const int x = get_global_id(0), y = get_global_id(1), n = get_global_id(2);
    if (x >= columns * width || y >= rows * height)
        return;
    const int value = ROW(src, n, reflect101(y, src_height))[reflect101(x, src_width)];
    atomic_inc(counts + counts_offset + TILE(n, y / (int)height, x / (int)width) + value);
}

// A work-item makes the table of one tile.
kernel void clahe_tables(TILING, ARRAY(const int, counts), ARRAY(uchar, tables))
{
    const int column = get_global_id(0), row = get_global_id(1), n = get_global_id(2);
    if (column >= columns || row >= rows)
        return;
    counts += counts_offset + TILE(n, row, column);
    tables += tables_offset + TILE(n, row, column);
    int excess = 0, total = 0;
    for (int value = 0; value < 256; value++)
        excess += max(counts[value] - (int)limit, 0);
    const int rest = excess & 255, spacing = 256 / max(rest, 1);
    for (int value = 0; value < 256; value++) {
        total += min(counts[value], (int)limit) + (excess >> 8) + (value % spacing == 0 && value / spacing < rest);
        tables[value] = convert_uchar_sat_rte(convert_float_rte(total) * level_scale);
    }
}

// Returns the cell of a position along an axis, and sets how far through it the position is.
static inline int locate_cell(int position, float scale, int tiles, float *fraction)
{
    const float in_tiles = convert_float_rte(position) * scale - 0.5f;
    const int cell = min((int)(in_tiles + 1.0f), tiles);
    *fraction = in_tiles - (float)(cell - 1);
    return cell;
}

kernel void clahe_blend(IMAGE(src), IMAGE_OF(PIXEL, dst), TILING, ARRAY(const uchar, tables))
{
    EACH_PIXEL(dst);
    float down, across;
    const int cell_y = locate_cell(y, y_scale, rows, &down), cell_x = locate_cell(x, x_scale, columns, &across);
    const int above = max(cell_y - 1, 0), below = min(cell_y, (int)rows - 1);
    const int left = max(cell_x - 1, 0), right = min(cell_x, (int)columns - 1);
    tables += tables_offset + ROW(src, n, y)[x];
    const float top = tables[TILE(n, above, left)] * (1.0f - across) + tables[TILE(n, above, right)] * across;
    const float bottom = tables[TILE(n, below, left)] * (1.0f - across) + tables[TILE(n, below, right)] * across;
    ROW(dst, n, y)[x] = ROUNDED(top * (1.0f - down) + bottom * down);
}

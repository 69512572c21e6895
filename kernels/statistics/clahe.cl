// Contrast-limited adaptive histogram equalisation, in the arithmetic of cpu_variants/statistics/clahe.py.
// `counts` and `tables` are [image, row of tiles, column of tiles, value], and axis 2 is the batch.

#include "common/group_reduce.cl"
#include "common/image.cl"
#include "statistics/local_counts.cl"

#define LOCAL_BINS 256
#define TILING \
    long rows, long columns, long height, long width, float y_scale, float x_scale, long limit, float level_scale
#define TILE(n, row, column) ((((n) * rows + (row)) * columns + (column)) * 256)

static inline int reflect101(int i, int size)
{
    const int period = max(2 * size - 2, 1), phase = i < size ? i : i % period;
    return phase < size ? phase : period - phase;
}

// A work-group counts every `bands`th row of one tile. Axis 1 is the tile, and within that the first row.
kernel void clahe_count(IMAGE(src), TILING, long bands, ARRAY(int, counts))
{
    const int tile = get_global_id(1) / bands, n = get_global_id(2);
    const int top = tile / (int)columns * height, left = tile % (int)columns * width;
    counts += counts_offset + TILE(n, 0, tile);
    BEGIN_COUNTING(256);
    for (int y = get_global_id(1) % bands; y < height; y += bands)
        EACH_IN_TURNS(x, width) {
            const int value = ROW(src, n, reflect101(top + y, src_height))[reflect101(left + x, src_width)];
            COUNT(value);
        }
    END_COUNTING;
}

// A work-group makes the table of one tile, along axis 1.
kernel void clahe_tables(TILING, ARRAY(const int, counts), ARRAY(uchar, tables))
{
    local int scratch[MAX_GROUP];
    counts += counts_offset + TILE(get_global_id(2), 0, get_global_id(1));
    tables += tables_offset + TILE(get_global_id(2), 0, get_global_id(1));
    int excess = 0, total = 0, pixels;
    EACH_IN_RUN(value, 256)
        excess += max(counts[value] - (int)limit, 0);
    excess = group_sum_int(scratch, excess);
    const int rest = excess & 255, spacing = 256 / max(rest, 1);
#define CLIPPED(value) (min(counts[value], (int)limit) + (excess >> 8) + (value % spacing == 0 && value / spacing < rest))
    EACH_IN_RUN(value, 256)
        total += CLIPPED(value);
    total = group_prefix_sum(scratch, total, &pixels);
    EACH_IN_RUN(value, 256) {
        total += CLIPPED(value);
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

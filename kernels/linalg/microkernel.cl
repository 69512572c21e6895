// The tile of a matrix product, which gemm and convolution share.
// A work-group makes ROWS by COLUMNS sums, of A(row, k) * B(column, k). It walks along k, DEPTH steps at a time:
//     global memory --fetch--> registers --stage--> local memory [k][row], [k][column] --accumulate--> registers
// Local memory has two halves, so one stage is fetched while the last is accumulated, with one barrier between them.
// Factors move in pieces of four, along k or across it. A work-item's sums are blocks of 4 by 4, a group's side apart.
// Each sum is one chain of multiply-adds in the order of k, so every tile gives the same bits.
// Defines: GROUP_X, GROUP_Y; ITEM_ROWS, ITEM_COLUMNS and DEPTH, all multiples of 4; A_ALONG_K, B_ALONG_K; B_WIDE.

#include "common/math.cl"
#include "common/vec4.cl"

#pragma OPENCL FP_CONTRACT OFF

#define ROWS (ITEM_ROWS * GROUP_Y)
#define COLUMNS (ITEM_COLUMNS * GROUP_X)
#define ITEMS (GROUP_X * GROUP_Y)
#define PIECES(side) (((side) * DEPTH / 4 + ITEMS - 1) / ITEMS)
#define PITCH(side) ((side) / 4 + 1)  // in fours. The spare one spreads a piece's steps over the memory banks
#define HALF (DEPTH * (PITCH(ROWS) + PITCH(COLUMNS)))

#define ITEM ((int)get_local_id(1) * GROUP_X + (int)get_local_id(0))
#define TILE_TOP ((Offset)(get_global_id(1) - get_local_id(1)) * ITEM_ROWS)
#define TILE_LEFT ((Offset)(get_global_id(0) - get_local_id(0)) * ITEM_COLUMNS)
#define TILED __attribute__((reqd_work_group_size(GROUP_X, GROUP_Y, 1)))

// Where a work-item's first block is, in fours. Each 32 items make 4 by 8 of them in Z order: NVIDIA's local memory then
// serves them in half the time, and no other minds.
#if GROUP_X % 8 == 0 && GROUP_Y % 4 == 0
#define BLOCK_X (ITEM / 32 % (GROUP_X / 8) * 8 + ITEM / 2 % 8)
#define BLOCK_Y (ITEM / 32 / (GROUP_X / 8) * 4 + ITEM / 16 % 2 * 2 + ITEM % 2)
#else
#define BLOCK_X (int)get_local_id(0)
#define BLOCK_Y (int)get_local_id(1)
#endif
#define SUM_ROW(i) (4 * (BLOCK_Y + (i) / 4 * GROUP_Y) + (i) % 4)
#define SUM_COLUMN(j) (4 * (BLOCK_X + (j) * GROUP_X))

typedef float4 Sums[ITEM_ROWS][ITEM_COLUMNS / 4];

typedef struct {
    int i, k;  // of its first element
    bool exists;
} Piece;

static inline Piece piece_at(int number, int side, bool along_k)
{
    const uint e = ITEM + number * ITEMS;
    Piece piece;
    piece.i = along_k ? e / (DEPTH / 4) : e % (side / 4) * 4;
    piece.k = along_k ? e % (DEPTH / 4) * 4 : e / (side / 4);
    piece.exists = side * DEPTH / 4 % ITEMS == 0 || e < side * DEPTH / 4;
    return piece;
}

// From a matrix that has `count` rows and `depth` steps left. Beyond those are zeros.
static inline float4 fetch(Piece piece, bool along_k, bool wide, global const float *first, Offset stride, Offset step,
                           int count, int depth)
{
    if (along_k)
        return load_four(first + (piece.i * stride + piece.k), 1, piece.exists && piece.i < count ? depth - piece.k : 0, wide);
    first += piece.k * step + piece.i * (wide ? 1 : stride);
    return load_four(first, stride, piece.exists && piece.k < depth ? count - piece.i : 0, wide);
}

static inline void stage_piece(local float4 *staged, int pitch, Piece piece, bool along_k, float4 values)
{
    local float *first = (local float *)(staged + piece.k * pitch) + piece.i;
    if (piece.exists && along_k)
        first[0] = values.x, first[4 * pitch] = values.y, first[8 * pitch] = values.z, first[12 * pitch] = values.w;
    else if (piece.exists)
        *(local float4 *)first = values;
}

static inline void stage(local float4 *staged, const float4 *a, const float4 *b)
{
    EACH(p, PIECES(ROWS))
        stage_piece(staged, PITCH(ROWS), piece_at(p, ROWS, A_ALONG_K), A_ALONG_K, a[p]);
    EACH(p, PIECES(COLUMNS))
        stage_piece(staged + DEPTH * PITCH(ROWS), PITCH(COLUMNS), piece_at(p, COLUMNS, B_ALONG_K), B_ALONG_K, b[p]);
}

static inline void accumulate(Sums sums, local const float4 *staged)
{
    local const float4 *a = staged + BLOCK_Y, *b = staged + DEPTH * PITCH(ROWS) + BLOCK_X;
    EACH(k, DEPTH) {
        float4 columns[ITEM_COLUMNS / 4];
        EACH(j, ITEM_COLUMNS / 4)
            columns[j] = b[k * PITCH(COLUMNS) + j * GROUP_X];
        EACH(block, ITEM_ROWS / 4) {
            const float4 four = a[k * PITCH(ROWS) + block * GROUP_Y];
            const float rows[4] = {four.x, four.y, four.z, four.w};
            EACH(i, 4)
                EACH(j, ITEM_COLUMNS / 4)
                    sums[4 * block + i][j] = MULADD((float4)rows[i], columns[j], sums[4 * block + i][j]);
        }
    }
}

// Declares and fills `sums`, for k from `first` up to `last`. FETCH_A(p, k) is piece p of the stage that starts at k. B's
// tile starts at `b`, and `columns` of it are there.
#define FETCH_BOTH(FETCH_A, k, last, b, b_stride, b_step, columns) \
    EACH(p, PIECES(ROWS)) \
        next_a[p] = FETCH_A(p, k); \
    EACH(p, PIECES(COLUMNS)) \
        next_b[p] = fetch(piece_at(p, COLUMNS, B_ALONG_K), B_ALONG_K, B_WIDE, b + (k) * (B_ALONG_K ? 1 : (Offset)b_step), \
                          b_stride, b_step, columns, last - (k))
#define MULTIPLY(FETCH_A, first, last, b, b_stride, b_step, columns) \
    local float4 staged[2 * HALF]; \
    float4 next_a[PIECES(ROWS)], next_b[PIECES(COLUMNS)]; \
    Sums sums; \
    EACH(i, ITEM_ROWS) \
        EACH(j, ITEM_COLUMNS / 4) \
            sums[i][j] = 0.0f; \
    FETCH_BOTH(FETCH_A, first, last, b, b_stride, b_step, columns); \
    for (int k = first, at = 0; k < last; k += DEPTH, at = HALF - at) { \
        stage(staged + at, next_a, next_b); \
        barrier(CLK_LOCAL_MEM_FENCE); \
        FETCH_BOTH(FETCH_A, k + DEPTH, last, b, b_stride, b_step, columns); \
        accumulate(sums, staged + at); \
    }

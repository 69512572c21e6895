// The microkernel that gemm and convolution share. A work-group computes a tile of ROWS by COLUMNS sums of
// A(row, k) * B(column, k). It walks along k in stages of DEPTH steps:
//
//     global memory --fetch--> registers --stage--> local memory [k][row], [k][column] --accumulate--> registers
//
// Local memory is double-buffered, so one stage is fetched while the last is accumulated, with one barrier between them.
// A and B move in pieces of four elements, along k or across it. A work item's sums are blocks of 4 by 4, which lie a
// work-group's size apart. Each sum is one chain of multiply-adds in the order of k, so every tile gives the same bits.
//
// Defines: GROUP_X, GROUP_Y; ITEM_ROWS, ITEM_COLUMNS and DEPTH, all multiples of 4; A_ALONG_K and B_ALONG_K, if k is that
// operand's dense axis; B_WIDE, if B's pieces are aligned float4s.

#include "common/math.cl"
#include "common/vec4.cl"

#pragma OPENCL FP_CONTRACT OFF

#define ROWS (ITEM_ROWS * GROUP_Y)
#define COLUMNS (ITEM_COLUMNS * GROUP_X)
#define ITEMS (GROUP_X * GROUP_Y)
#define PIECES(size) (((size) * DEPTH / 4 + ITEMS - 1) / ITEMS)
#define PITCH(size) ((size) / 4 + 1)  // in float4s. The spare one spreads a piece's steps over the memory banks
#define STAGE_SIZE (DEPTH * (PITCH(ROWS) + PITCH(COLUMNS)))

#define ITEM ((int)get_local_id(1) * GROUP_X + (int)get_local_id(0))
#define TILE_TOP ((Offset)(get_global_id(1) - get_local_id(1)) * ITEM_ROWS)
#define TILE_LEFT ((Offset)(get_global_id(0) - get_local_id(0)) * ITEM_COLUMNS)
#define TILED __attribute__((reqd_work_group_size(GROUP_X, GROUP_Y, 1)))

// The position of a work item's first block, in float4s. Each 32 work items cover 4 by 8 blocks in Z order: NVIDIA's local
// memory then serves them in half the time, and other devices are no slower.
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

static inline Piece piece_at(int number, int size, bool along_k)
{
    const uint e = ITEM + number * ITEMS;
    Piece piece;
    piece.i = along_k ? e / (DEPTH / 4) : e % (size / 4) * 4;
    piece.k = along_k ? e % (DEPTH / 4) * 4 : e / (size / 4);
    piece.exists = size * DEPTH / 4 % ITEMS == 0 || e < size * DEPTH / 4;
    return piece;
}

// Loads a piece of a matrix that has `count` rows and `depth` steps of k left. Elements beyond those are zeros.
static inline float4 fetch(Piece piece, bool along_k, bool aligned, global const float *first, Offset stride, Offset k_stride,
                           int count, int depth)
{
    if (along_k)
        return load_vec4(first + (piece.i * stride + piece.k), 1, piece.exists && piece.i < count ? depth - piece.k : 0, aligned);
    first += piece.k * k_stride + piece.i * (aligned ? 1 : stride);
    return load_vec4(first, stride, piece.exists && piece.k < depth ? count - piece.i : 0, aligned);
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
            const float4 v = a[k * PITCH(ROWS) + block * GROUP_Y];
            const float rows[4] = {v.x, v.y, v.z, v.w};
            EACH(i, 4)
                EACH(j, ITEM_COLUMNS / 4)
                    sums[4 * block + i][j] = MULADD((float4)rows[i], columns[j], sums[4 * block + i][j]);
        }
    }
}

#define FETCH_BOTH(FETCH_A, k, last, b, b_stride, b_k_stride, columns) \
    EACH(p, PIECES(ROWS)) \
        next_a[p] = FETCH_A(p, k); \
    EACH(p, PIECES(COLUMNS)) \
        next_b[p] = fetch(piece_at(p, COLUMNS, B_ALONG_K), B_ALONG_K, B_WIDE, b + (k) * (B_ALONG_K ? 1 : (Offset)b_k_stride), \
                          b_stride, b_k_stride, columns, last - (k))

// Declares and fills `sums`, for k from `first` up to `last`. FETCH_A(p, k) loads piece p of the stage that starts at k.
// B's tile starts at `b`, and only its first `columns` exist.
#define MULTIPLY(FETCH_A, first, last, b, b_stride, b_k_stride, columns) \
    local float4 staged[2 * STAGE_SIZE]; \
    float4 next_a[PIECES(ROWS)], next_b[PIECES(COLUMNS)]; \
    Sums sums; \
    EACH(i, ITEM_ROWS) \
        EACH(j, ITEM_COLUMNS / 4) \
            sums[i][j] = 0.0f; \
    FETCH_BOTH(FETCH_A, first, last, b, b_stride, b_k_stride, columns); \
    for (int k = first, buffer = 0; k < last; k += DEPTH, buffer = STAGE_SIZE - buffer) { \
        stage(staged + buffer, next_a, next_b); \
        barrier(CLK_LOCAL_MEM_FENCE); \
        FETCH_BOTH(FETCH_A, k + DEPTH, last, b, b_stride, b_k_stride, columns); \
        accumulate(sums, staged + buffer); \
    }

// Matrix products and convolutions on tensor cores, for float16, bfloat16 and 8-bit integers.
//
// A work-group makes ROWS pixels by COLUMNS outputs, and each of its warps an equal block of those. Axis 0 runs over the
// outputs, axis 1 over the pixels, and axis 2 over the groups. K is counted in chunks of 16 bytes: a tap's channels take
// a whole number of them, and zeros fill the last. STAGES - 1 stages of STAGE_BYTES are on their way to local memory
// while one is multiplied. In a small tile, WARPS_K warps share a block and take turns at the steps of K (split-K).
//
// Defines: ROWS, COLUMNS, WARPS_Y, WARPS_X, WARPS_K, STAGE_BYTES, STAGES; SUM, float or int; POINTWISE, if there is one tap
// and it is never outside the source; B_ALONG_K, unless the weights are 16-bit with their outputs dense.
//
// The file that includes this one defines the kernel's NAME, its EPILOGUE_PARAMETERS, the PADDING byte, and three steps
// on up to four outputs of a pixel: OPEN_COLUMNS(output, count), FETCH(i, pixel) and FINISH(i, pixel, sums).

#include "linalg/mma.cl"
#include "linalg/product.cl"
#include "linalg/swizzle.cl"

#define THREADS (32 * WARPS_Y * WARPS_X * WARPS_K)
#define WARP_ROWS (ROWS / WARPS_Y)
#define WARP_COLUMNS (COLUMNS / WARPS_X)
#define CHUNKS (STAGE_BYTES / 16)
#define STEPS (STAGE_BYTES / 32 / WARPS_K)
#define B_CHUNKS (B_ALONG_K ? CHUNKS : COLUMNS / 8)
#define A_COPIES (ROWS * CHUNKS / THREADS)
#define B_COPIES (COLUMNS * CHUNKS / THREADS)
#define A_SIZE (ROWS * STAGE_BYTES)
#define STAGE_SIZE ((ROWS + COLUMNS) * STAGE_BYTES)
#define SUMS_STRIDE (WARP_COLUMNS + 8)
#define SUM4 JOIN(SUM, 4, )

// Starts the copies of one stage of K into a buffer. A work-item copies the same chunk of several rows.
#define COPY_STAGE(stage, buffer) { \
    const int chunk = (stage) * CHUNKS + thread % CHUNKS, tap = POINTWISE ? 0 : QUOTIENT(chunk, tap_chunks); \
    const int channel = 16 * (chunk - tap * (int)tap_chunks); \
    const int size = chunk < (int)chunks ? min((int)channel_bytes - channel, 16) : 0; \
    const int dy = QUOTIENT(tap, taps_x) * (int)y_dilation, dx = (int)REMAINDER(tap, taps_x) * (int)x_dilation; \
    const Offset step = size ? (POINTWISE ? 0 : dy * (Offset)src_y_stride + dx * (Offset)src_x_stride) + channel : 0; \
    EACH(i, A_COPIES) { \
        const uint address = (buffer) * STAGE_SIZE + a_address + i * THREADS * 16; \
        const bool is_real = i * (THREADS / CHUNKS) < real_rows; \
        const bool is_inside = is_real && (POINTWISE || (((uint)(tops[i] + dy) < (uint)y_length) & ((uint)(lefts[i] + dx) < (uint)x_length))); \
        if (is_inside || !padding) \
            COPY_ASYNC(address, src + (POINTWISE || (is_inside && size) ? corners[i] + step : 0), is_inside ? size : 0); \
        else \
            tiles[address / 16] = (uint4)(padding * 0x01010101u); \
    } \
    EACH(i, B_COPIES) { \
        const int row = thread / B_CHUNKS + i * (THREADS / B_CHUNKS); \
        const uint address = (buffer) * STAGE_SIZE + A_SIZE + chunk_address(row, thread % B_CHUNKS, B_CHUNKS); \
        if (B_ALONG_K) { \
            const Offset column = min(left + row, (Offset)outputs - 1); \
            COPY_ASYNC(address, weights + (column * (Offset)weights_stride + (size ? 16 * chunk : 0)), column == left + row ? size : 0); \
        } else { \
            const int k = (stage) * (STAGE_BYTES / 2) + row, first = left + 8 * (thread % B_CHUNKS); \
            const int bytes = 2 * k < (int)channel_bytes ? clamp(2 * ((int)outputs - first), 0, 16) : 0; \
            COPY_ASYNC(address, weights + (bytes ? k * (Offset)weights_stride + 2 * first : 0), bytes); \
        } \
    } \
}

// Loads the warp's fragments for one step of K.
#define LOAD_FRAGMENTS(to, buffer, own_step) { \
    const int k_step = (own_step) * WARPS_K + warp_k; \
    EACH(i, WARP_ROWS / 16) \
        LOAD_MATRICES(a[to][i], (buffer) * STAGE_SIZE + i * 16 * STAGE_BYTES \
                                + chunk_address(warp_top + (lane & 15), 2 * k_step + (lane >> 4), CHUNKS)); \
    EACH(j, WARP_COLUMNS / 16) \
        if (B_ALONG_K) \
            LOAD_MATRICES(b[to][j], (buffer) * STAGE_SIZE + A_SIZE + j * 16 * STAGE_BYTES \
                                    + chunk_address(warp_left + (lane & 7) + (lane >> 4 << 3), 2 * k_step + (lane >> 3 & 1), CHUNKS)); \
        else \
            LOAD_TRANSPOSED(b[to][j], (buffer) * STAGE_SIZE + A_SIZE + k_step * 32 * COLUMNS \
                                      + chunk_address(lane & 15, warp_left / 8 + 2 * j + (lane >> 4), B_CHUNKS)); \
}

kernel __attribute__((reqd_work_group_size(THREADS, 1, 1)))
void NAME(global const uchar *src, long src_offset, long src_group_stride, long src_image_stride, long src_y_stride,
          long src_x_stride, PRODUCT_AXIS(y), PRODUCT_AXIS(x), global const uchar *weights, long weights_offset,
          long weights_group_stride, long weights_stride, long pixels, long outputs, long channel_bytes, long chunks,
          DIVISOR(tap_chunks), DIVISOR(taps_x), DIVISOR(width), DIVISOR(height), EPILOGUE_PARAMETERS)
{
    local uint4 tiles[STAGES * STAGE_SIZE / 16];
    OPEN_LOCAL_MEMORY(tiles)
    const int thread = get_local_id(0), lane = thread & 31, warp = (thread >> 5) / WARPS_K, warp_k = (thread >> 5) % WARPS_K;
    const int warp_top = warp / WARPS_X * WARP_ROWS, warp_left = warp % WARPS_X * WARP_COLUMNS;
    const Offset top = get_global_id(1) * ROWS, left = get_global_id(0) / THREADS * COLUMNS, group = get_global_id(2);
    const uint padding = POINTWISE ? 0 : PADDING, a_address = chunk_address(thread / CHUNKS, thread % CHUNKS, CHUNKS);
    src += src_offset + group * src_group_stride;
    weights += weights_offset + group * weights_group_stride;

    // Spare rows and columns are not fetched. Repeating the last would make its address a hot spot.
    const int real_rows = min((Offset)pixels - top, (Offset)ROWS) - thread / CHUNKS;
    Offset corners[A_COPIES];
    int tops[A_COPIES], lefts[A_COPIES];
    EACH(i, A_COPIES) {
        const Offset pixel = min(top + thread / CHUNKS + i * (THREADS / CHUNKS), (Offset)pixels - 1);
        const Offset line = QUOTIENT(pixel, width), image = QUOTIENT(line, height);
        tops[i] = FIRST_TAP(y, line - image * (Offset)height), lefts[i] = FIRST_TAP(x, pixel - line * (Offset)width);
        corners[i] = image * (Offset)src_image_stride + tops[i] * (Offset)src_y_stride + lefts[i] * (Offset)src_x_stride;
    }

    const int stages = ((int)chunks + CHUNKS - 1) / CHUNKS;
    EACH(stage, STAGES - 1) {
        if (stage < stages)
            COPY_STAGE(stage, stage)
        COMMIT_COPIES();
    }
    SUM sums[WARP_ROWS / 16][WARP_COLUMNS / 8][4];
    EACH(i, WARP_ROWS / 16)
        EACH(j, WARP_COLUMNS / 8)
            EACH(part, 4)
                sums[i][j][part] = 0;
    uint a[2][WARP_ROWS / 16][4], b[2][WARP_COLUMNS / 16][4];
    WAIT_FOR_COPIES(STAGES - 2);
    barrier(CLK_LOCAL_MEM_FENCE);
    LOAD_FRAGMENTS(0, 0, 0)

    int buffer = 0, emptied = STAGES - 1;
#pragma unroll 1
    for (int stage = 0; stage < stages; stage++) {
        EACH(step, STEPS) {
            if (step == STEPS - 1) {
                WAIT_FOR_COPIES(STAGES - 2);
                barrier(CLK_LOCAL_MEM_FENCE);
                emptied = buffer, buffer = buffer == STAGES - 1 ? 0 : buffer + 1;
            }
            LOAD_FRAGMENTS(~step & 1, buffer, (step + 1) % STEPS)
            if (step == 0) {
                if (stage + STAGES - 1 < stages)
                    COPY_STAGE(stage + STAGES - 1, emptied)
                COMMIT_COPIES();
            }
            EACH(i, WARP_ROWS / 16)
                EACH(j, WARP_COLUMNS / 8)
                    MULTIPLY(sums[i][j], a[step & 1][i], b[step & 1][j / 2] + j % 2 * 2);
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    // Sixteen rows at a time pass through local memory, after which neighbouring lanes have neighbouring outputs.
    // All of those rows' loads come before their first store, since the compiler cannot tell that they do not overlap.
#define ROWS_AT_ONCE (128 / WARP_COLUMNS)
#define TURN_ROWS (ROWS_AT_ONCE * WARPS_K)
#define TURNS (16 / TURN_ROWS)
#define SYNC_BLOCK() if (WARPS_K > 1) barrier(CLK_LOCAL_MEM_FENCE); else SYNC_WARP()
    local SUM *staged = (local SUM *)tiles + warp * WARPS_K * 16 * SUMS_STRIDE;
    const int own_row = warp_k * ROWS_AT_ONCE + lane / (WARP_COLUMNS / 4), own_column = lane % (WARP_COLUMNS / 4) * 4;
    const Offset output = left + warp_left + own_column;
    const int count = min((Offset)outputs - output, (Offset)4);
    OPEN_COLUMNS(output, count)
    EACH(i, WARP_ROWS / 16) {
        const Offset first = top + warp_top + 16 * i + own_row;
        EACH(turn, TURNS)
            FETCH(turn, min(first + turn * TURN_ROWS, (Offset)pixels - 1))
        EACH(j, WARP_COLUMNS / 8)
            EACH(part, 2)
                ((local JOIN(SUM, 2, ) *)staged)[(16 * warp_k + lane / 4 + 8 * part) * (SUMS_STRIDE / 2) + 4 * j + lane % 4] =
                    (JOIN(SUM, 2, ))(sums[i][j][2 * part], sums[i][j][2 * part + 1]);
        SYNC_BLOCK();
        EACH(turn, TURNS) {
            local const SUM4 *partial = (local SUM4 *)staged + (own_row + turn * TURN_ROWS) * (SUMS_STRIDE / 4) + own_column / 4;
            SUM4 four = *partial;
            EACH(k, WARPS_K - 1)
                four += partial[(k + 1) * 4 * SUMS_STRIDE];
            if (first + turn * TURN_ROWS < (Offset)pixels && count > 0)
                FINISH(turn, first + turn * TURN_ROWS, four)
        }
        SYNC_BLOCK();
    }
}

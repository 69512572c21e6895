// Attention on tensor cores, for float16 and bfloat16. Scores and weights never leave the registers.
//
// A work-group takes ROWS queries of one head, and each of its warps 16 of them. Axis 1 runs over the tiles of queries,
// and axis 2 over the heads of the whole batch. The keys come in blocks of ROWS. A block's values are copied to local
// memory while its keys are scored, and the next block's keys while its values are summed. A lane holds two neighbouring
// columns in every eight, of the rows `lane / 4` and `lane / 4 + 8`.
//
// Defines: ROWS; DEPTH, which is 64 or 128 and covers both the keys and the values; HAS_MASK; OUT_IS_HALF.

#include "linalg/half_matrices.cl"
#include "linalg/swizzle.cl"

#define THREADS (2 * ROWS)
#define CHUNKS (DEPTH / 8)
#define TILE_SIZE (ROWS * DEPTH * 2)
#define QUERY_TILE 0
#define KEY_TILE TILE_SIZE
#define VALUE_TILE (2 * TILE_SIZE)

// All strides but those of the mask and the ranges are in bytes.
#define HEADS(T, name) \
    global T *name, long name##_offset, long name##_batch, long name##_head, long name##_row, long name##_column
#define SEEK_HEAD(name, head) name += name##_offset + batch * name##_batch + (head) * name##_head

// Starts to copy rows from `first` on. Zeros stand for the rows from `stop` on, and for what follows a row's end.
#define COPY_TILE(tile, name, first, stop, columns) { \
    EACH(i, ROWS * CHUNKS / THREADS) { \
        const int row = thread / CHUNKS + i * (THREADS / CHUNKS), chunk = thread % CHUNKS; \
        const int size = (first) + row < (stop) ? clamp(2 * (int)(columns) - 16 * chunk, 0, 16) : 0; \
        COPY_ASYNC((tile) + chunk_address(row, chunk, CHUNKS), name + (size ? ((first) + row) * name##_row + 16 * chunk : 0), size); \
    } \
    COMMIT_COPIES(); \
}
#define AWAIT_TILES() { \
    WAIT_FOR_COPIES(0); \
    barrier(CLK_LOCAL_MEM_FENCE); \
}

kernel __attribute__((reqd_work_group_size(THREADS, 1, 1)))
void attention_tensor_cores(HEADS(const uchar, query), HEADS(const uchar, key), HEADS(const uchar, value),
                            HEADS(const float, mask), HEADS(const long, ranges), HEADS(uchar, out), long heads, long group,
                            long queries, long keys, long depth, long value_depth, long lookahead, long has_mask, float scale,
                            float empty_value)
{
    local uint4 tiles[3 * TILE_SIZE / 16];
    OPEN_LOCAL_MEMORY(tiles)
    const int thread = get_local_id(0), lane = thread & 31, warp_top = thread / 32 * 16, top = get_global_id(1) * ROWS;
    const long batch = get_global_id(2) / heads, head = get_global_id(2) % heads;
    SEEK_HEAD(query, head);
    SEEK_HEAD(key, head / group);
    SEEK_HEAD(value, head / group);
    SEEK_HEAD(mask, head);
    SEEK_HEAD(ranges, 0);
    SEEK_HEAD(out, head);
    COPY_TILE(QUERY_TILE, query, top, queries, depth)

    // The work-group takes the keys that any of its queries sees. Spare rows repeat the last query.
    long rows[2];
    int first[2], stop[2];
    local int2 *seen = (local int2 *)tiles + VALUE_TILE / 8;
    EACH(r, 2) {
        rows[r] = min((long)top + warp_top + lane / 4 + 8 * r, queries - 1);
        first[r] = clamp(ranges[rows[r] * ranges_row], 0L, keys);
        stop[r] = clamp(min(ranges[rows[r] * ranges_row + 1], rows[r] + lookahead + 1), 0L, keys);
    }
    if (lane % 4 == 0)
        seen[thread / 4] = (int2)(min(first[0], first[1]), max(stop[0], stop[1]));
    barrier(CLK_LOCAL_MEM_FENCE);
    int low = keys, high = 0;
    EACH(i, THREADS / 4)
        low = min(low, seen[i].x), high = max(high, seen[i].y);
    COPY_TILE(KEY_TILE, key, low, high, depth)

    float sums[DEPTH / 8][4], greatest[2] = {-INFINITY, -INFINITY}, total[2] = {0.0f, 0.0f};
    EACH(j, DEPTH / 8)
        EACH(part, 4)
            sums[j][part] = 0.0f;
#pragma unroll 1
    for (int start = low; start < high; start += ROWS) {
        AWAIT_TILES()
        COPY_TILE(VALUE_TILE, value, start, high, value_depth)
        float scores[ROWS / 8][4];
        uint a[4], b[4];
        EACH(j, ROWS / 8)
            EACH(part, 4)
                scores[j][part] = 0.0f;
        EACH(step, DEPTH / 16) {
            LOAD_MATRICES(a, QUERY_TILE + chunk_address(warp_top + (lane & 15), 2 * step + (lane >> 4), CHUNKS));
            EACH(j, ROWS / 16) {
                LOAD_MATRICES(b, KEY_TILE + chunk_address(16 * j + (lane & 7) + (lane >> 4 << 3), 2 * step + (lane >> 3 & 1), CHUNKS));
                MULTIPLY(scores[2 * j], a, b);
                MULTIPLY(scores[2 * j + 1], a, b + 2);
            }
        }

        EACH(r, 2) {
            float latest = greatest[r];
            EACH(j, ROWS / 8)
                EACH(k, 2) {
                    const int own_key = start + 8 * j + 2 * (lane % 4) + k;
                    float score = scores[j][2 * r + k] * scale;
                    if (HAS_MASK)
                        score += mask[rows[r] * mask_row + min(own_key, high - 1) * mask_column];
                    scores[j][2 * r + k] = score = first[r] <= own_key && own_key < stop[r] ? score : -INFINITY;
                    latest = fmax(latest, score);
                }
            latest = fmax(latest, EXCHANGE(latest, 1));
            latest = fmax(latest, EXCHANGE(latest, 2));
            // While a query has seen only -inf, subtracting that would give NaN.
            const float shift = latest == -INFINITY ? 0.0f : latest, decay = native_exp(greatest[r] - shift);
            greatest[r] = latest;
            total[r] *= decay;
            EACH(k, 2) {
                EACH(j, DEPTH / 8)
                    sums[j][2 * r + k] *= decay;
                EACH(j, ROWS / 8)
                    total[r] += scores[j][2 * r + k] = native_exp(scores[j][2 * r + k] - shift);
            }
        }

        AWAIT_TILES()
        COPY_TILE(KEY_TILE, key, start + ROWS, high, depth)
        EACH(step, ROWS / 16) {
            EACH(part, 4)
                a[part] = pack_halves(scores[2 * step + part / 2][part % 2 * 2], scores[2 * step + part / 2][part % 2 * 2 + 1], IS_BFLOAT);
            EACH(j, DEPTH / 16) {
                LOAD_TRANSPOSED(b, VALUE_TILE + chunk_address(16 * step + (lane & 15), 2 * j + (lane >> 4), CHUNKS));
                MULTIPLY(sums[2 * j], a, b);
                MULTIPLY(sums[2 * j + 1], a, b + 2);
            }
        }
    }
    WAIT_FOR_COPIES(0);

    EACH(r, 2) {
        total[r] += EXCHANGE(total[r], 1);
        total[r] += EXCHANGE(total[r], 2);
    }
    EACH(r, 2)
        EACH(j, DEPTH / 8) {
            const int column = 8 * j + 2 * (lane % 4);
            const int count = top + warp_top + lane / 4 + 8 * r < queries ? value_depth - column : 0;
            const float2 pair = total[r] == 0.0f ? empty_value : (float2)(sums[j][2 * r], sums[j][2 * r + 1]) * (1.0f / total[r]);
            store_pair(out + rows[r] * out_row + column * (OUT_IS_HALF ? 2 : 4), OUT_IS_HALF, pair, count);
        }
}

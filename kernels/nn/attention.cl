// Attention that takes the keys a block at a time, and keeps a running maximum and sum for each query's softmax.
//
// A work-group makes GROUP_X columns of the results of ROWS queries. Axis 0 runs over the columns, axis 1 over the tiles of
// queries, and axis 2 over the heads of the whole batch. A block has GROUP_X keys. Each work-item scores one of them against
// all the queries, and then adds the whole block's values to its own column.
// Defines: GROUP_X; ROWS.

#define DEPTH_STEP 64  // of the queries, that local memory holds at once
#define PITCH (ROWS > 1 ? ROWS + 4 : 1)  // The spare floats spread the rows over the memory banks.
#define ALIGNED __attribute__((aligned(16)))

#define HEADS(T, name) \
    global T *name, long name##_offset, long name##_batch, long name##_head, long name##_row, long name##_column
#define SEEK_HEAD(name, head) name += name##_offset + batch * name##_batch + (head) * name##_head

kernel void attention(HEADS(const float, query), HEADS(const float, key), HEADS(const float, value), HEADS(const float, mask),
                      HEADS(const long, ranges), HEADS(float, out), long heads, long group, long queries, long keys, long depth,
                      long value_depth, long lookahead, long has_mask, float scale, float empty_value)
{
    local float tile[DEPTH_STEP][PITCH] ALIGNED, weights[GROUP_X][PITCH] ALIGNED, block_maxima[ROWS];
    const int item = get_local_id(0);
    const long column = get_global_id(0), top = get_global_id(1) * ROWS;
    const long batch = get_global_id(2) / heads, head = get_global_id(2) % heads;
    SEEK_HEAD(query, head);
    SEEK_HEAD(key, head / group);
    SEEK_HEAD(value, head / group);
    SEEK_HEAD(mask, head);
    SEEK_HEAD(ranges, 0);
    SEEK_HEAD(out, head);

    int first[ROWS], stop[ROWS], low = keys, high = 0;
    float greatest[ROWS], total[ROWS], sums[ROWS];
    EACH(r, ROWS) {
        const long row = min(top + r, queries - 1);  // Spare rows repeat the last query.
        first[r] = clamp(ranges[row * ranges_row], 0L, keys);
        stop[r] = clamp(min(ranges[row * ranges_row + 1], row + lookahead + 1), 0L, keys);
        low = min(low, first[r]);
        high = max(high, stop[r]);
        greatest[r] = -INFINITY;
        total[r] = sums[r] = 0.0f;
    }

    for (int start = low; start < high; start += GROUP_X) {
        const int own_key = min(start + item, high - 1), count = min(high - start, GROUP_X);
        float scores[ROWS];
        EACH(r, ROWS)
            scores[r] = 0.0f;
        for (int done = 0; done < depth; done += DEPTH_STEP) {
            const int steps = min((int)depth - done, DEPTH_STEP);
            for (int x = item; x < steps; x += GROUP_X)
                EACH(r, ROWS)
                    tile[x][r] = query[min(top + r, queries - 1) * query_row + done + x] * scale;
            barrier(CLK_LOCAL_MEM_FENCE);
            global const float *elements = key + own_key * key_row + done * key_column;
#pragma unroll 8
            for (int x = 0; x < steps; x++) {
                const float element = elements[x * key_column];
                EACH(r, ROWS)
                    scores[r] += tile[x][r] * element;
            }
            barrier(CLK_LOCAL_MEM_FENCE);
        }
        EACH(r, ROWS) {
            if (has_mask)
                scores[r] += mask[min(top + r, queries - 1) * mask_row + own_key * mask_column];
            weights[item][r] = scores[r] = first[r] <= start + item && start + item < stop[r] ? scores[r] : -INFINITY;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int r = item; r < ROWS; r += GROUP_X) {
            float block_maximum = -INFINITY;
            for (int j = 0; j < count; j++)
                block_maximum = fmax(block_maximum, weights[j][r]);
            block_maxima[r] = block_maximum;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        EACH(r, ROWS) {
            // While a query has seen only -inf, subtracting that would give NaN.
            const float latest = fmax(greatest[r], block_maxima[r]), shift = latest == -INFINITY ? 0.0f : latest;
            const float decay = exp(greatest[r] - shift);
            greatest[r] = latest;
            sums[r] *= decay;
            total[r] = total[r] * decay + (weights[item][r] = exp(scores[r] - shift));
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        global const float *elements = value + start * value_row + min(column, value_depth - 1);
#pragma unroll 8
        for (int j = 0; j < count; j++) {
            const float element = elements[j * value_row];
            EACH(r, ROWS)
                sums[r] += weights[j][r] * element;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    // So far each work-item has totalled only its own keys.
    EACH(r, ROWS) {
        weights[item][r] = total[r];
        total[r] = 0.0f;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int j = 0; j < GROUP_X; j++)
        EACH(r, ROWS)
            total[r] += weights[j][r];
    EACH(r, ROWS)
        if (top + r < queries && column < value_depth)
            out[(top + r) * out_row + column] = total[r] == 0.0f ? empty_value : sums[r] / total[r];
}

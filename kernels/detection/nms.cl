// Greedy non-maximum suppression, with the state, batches and pools of cpu_variants/detection/nms.py.
// A work item takes one row, which is one class of one image.
// Defines: BLOCK, the boxes in a block of a pool; STATE_WORDS, FIRST_BATCH, SEGMENT and CANDIDATE_COST.

#include "common/exact_math.cl"
#include "tensors/top_k.cl"

enum { DONE, SEEN, LAST_KEY, LAST_INDEX, SCANNED, FOUND, TESTED, KEPT, NEWEST_BLOCK, OFFSET };

#define INPUTS                                                                                                         \
    global const float *scores, long scores_offset, long score_image_stride, long score_class_stride,                  \
        long score_stride, global const float *boxes, long boxes_offset, long box_image_stride, long box_class_stride, \
        long box_stride, long coordinate_stride, long classes, long length
#define POOLS                                                                                                          \
    global float *coordinates, long coordinates_offset, global long *kept_indices, long kept_indices_offset,           \
        global long *previous, long previous_offset, global long *used, long used_offset, long blocks, long pool_rows

static inline float4 load_box(global const float *box, long stride)
{
    return (float4)(box[0], box[stride], box[2 * stride], box[3 * stride]);
}

static inline float overlap_length(float low, float high, float other_low, float other_high, float extent)
{
    const float length = (high < other_high ? high : other_high) - (low > other_low ? low : other_low) + extent;
    return length > 0.0f ? length : 0.0f;
}

static inline float area(float4 box, float extent)
{
    return (box.z - box.x + extent) * (box.w - box.y + extent);
}

static inline bool overlaps_kept(float4 box, float threshold, float extent, global const float *coordinates,
                                 global const long *previous, long block, long count)
{
    for (long rank = count - 1; rank >= 0; rank--) {
        const float4 kept = load_box(coordinates + 4 * BLOCK * block + rank % BLOCK, BLOCK);
        const float intersection =
            overlap_length(kept.x, kept.z, box.x, box.z, extent) * overlap_length(kept.y, kept.w, box.y, box.w, extent);
        if (intersection > 0.0f && exact_divide(intersection, area(kept, extent) + area(box, extent) - intersection) > threshold)
            return true;
        if (rank % BLOCK == 0)
            block = previous[block];
    }
    return false;
}

kernel void suppress(INPUTS, long floor, long ceiling, long max_candidates, long max_kept, long background,
                     float iou_threshold, float extent, global long *heap, long heap_offset, global long *indices,
                     long indices_offset, long batch_capacity, long heap_cost, POOLS, global long *state,
                     long state_offset, long budget, long rows)
{
    const long row = get_global_id(0), pool = row / pool_rows;
    if (row >= rows || row % classes == background)
        return;
    scores += scores_offset + row / classes * score_image_stride + row % classes * score_class_stride;
    boxes += boxes_offset + row / classes * box_image_stride + row % classes * box_class_stride;
    heap += heap_offset + row * batch_capacity;
    indices += indices_offset + row * batch_capacity;
    coordinates += coordinates_offset;
    previous += previous_offset;
    state += state_offset + row * STATE_WORDS;
    for (long spent = 0; spent < budget && !state[DONE];) {
        const long seen = state[SEEN], start = state[SCANNED], found = state[FOUND];
        const long wanted = min(min(max(seen, (long)FIRST_BATCH), batch_capacity), max_candidates - seen);
        if (start < length) {
            const long stop = state[SCANNED] = min(start + SEGMENT, length);
            state[FOUND] = scan_segment(scores, score_stride, start, stop, wanted, 0, floor,
                                        seen ? state[LAST_KEY] : ceiling, seen ? state[LAST_INDEX] : -1, heap, indices,
                                        found);
            spent += (stop - start) * heap_cost;
            if (stop == length) {
                sort_heap(heap, indices, state[FOUND]);
                spent += state[FOUND] * heap_cost;
            }
        } else if (state[TESTED] < found) {
            const long index = indices[state[TESTED]++], lane = state[KEPT] % BLOCK;
            global const float *box = boxes + index * box_stride;
            spent += state[KEPT] + CANDIDATE_COST;
            if (overlaps_kept(load_box(box, coordinate_stride), iou_threshold, extent, coordinates, previous,
                              state[NEWEST_BLOCK], state[KEPT]))
                continue;
            if (lane == 0) {
                // OpenCL's core atomics have 32 bits, and nothing else reads this word.
                const long taken = atomic_inc((volatile global uint *)(used + used_offset + pool));
                if (taken >= blocks) {
                    state[DONE] = 1;
                    break;
                }
                previous[pool * blocks + taken] = state[NEWEST_BLOCK];
                state[NEWEST_BLOCK] = pool * blocks + taken;
            }
            for (int k = 0; k < 4; k++)
                coordinates[(4 * state[NEWEST_BLOCK] + k) * BLOCK + lane] = box[k * coordinate_stride];
            kept_indices[kept_indices_offset + state[NEWEST_BLOCK] * BLOCK + lane] = index;
            state[DONE] = ++state[KEPT] == max_kept;
        } else if (found < wanted || seen + found == max_candidates) {
            state[DONE] = 1;
        } else {
            state[SEEN] = seen + found;
            state[LAST_KEY] = heap[found - 1];
            state[LAST_INDEX] = indices[found - 1];
            state[SCANNED] = state[FOUND] = state[TESTED] = 0;
        }
    }
}

// A work item takes one result.
kernel void sum_kept(global long *state, long state_offset, long pool_rows, global long *totals, long totals_offset,
                     long pools)
{
    const long pool = get_global_id(0);
    if (pool >= pools)
        return;
    state += state_offset + pool * pool_rows * STATE_WORDS;
    long total = 0;
    for (long row = 0; row < pool_rows; row++, state += STATE_WORDS) {
        state[OFFSET] = total;
        total += state[KEPT];
    }
    totals[totals_offset + pool] = total;
}

kernel void collect(INPUTS, POOLS, global const long *state, long state_offset, global long *out_indices,
                    long out_indices_offset, global float *out_scores, long out_scores_offset, global float *out_boxes,
                    long out_boxes_offset, long capacity, long has_details, long rows)
{
    const long row = get_global_id(0);
    if (row >= rows)
        return;
    scores += scores_offset + row / classes * score_image_stride + row % classes * score_class_stride;
    state += state_offset + row * STATE_WORDS;
    for (long rank = state[KEPT] - 1, block = state[NEWEST_BLOCK]; rank >= 0; rank--) {
        const long lane = rank % BLOCK, position = state[OFFSET] + rank;
        if (position < capacity) {
            const long slot = row / pool_rows * capacity + position;
            const long index = kept_indices[kept_indices_offset + block * BLOCK + lane];
            out_indices[out_indices_offset + slot] = row % pool_rows * length + index;
            if (has_details) {
                out_scores[out_scores_offset + slot] = scores[index * score_stride];
                vstore4(load_box(coordinates + coordinates_offset + 4 * BLOCK * block + lane, BLOCK), slot,
                        out_boxes + out_boxes_offset);
            }
        }
        if (lane == 0)
            block = previous[previous_offset + block];
    }
}

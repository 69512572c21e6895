// Greedy non-maximum suppression. A work-group takes one row along axis 1, which is one class of one image.
// `order` lists each row's candidates from the best down. The kept ones are moved to its front.
// Defines: BATCH_COST, the comparisons that a batch is charged for each lane, beyond those with the kept boxes.

#include "common/exact_math.cl"
#include "common/greedy.cl"

enum { TESTED, KEPT, OFFSET, STATE_WORDS };

#define INPUTS \
    global const float *scores, long scores_offset, long score_image_stride, long score_class_stride, long score_stride, \
    global const float *boxes, long boxes_offset, long box_image_stride, long box_class_stride, long box_stride, \
    long coordinate_stride, long classes, long length
#define LISTS global long *order, long order_offset, long max_candidates, global long *state, long state_offset
#define OPEN_ROW \
    const long row = get_global_id(1); \
    boxes += boxes_offset + row / classes * box_image_stride + row % classes * box_class_stride; \
    order += order_offset + row * max_candidates; \
    state += state_offset + row * STATE_WORDS
#define BOX(index) load_box(boxes + (index) * box_stride, coordinate_stride)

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

static inline bool overlaps(float4 kept, float4 box, float threshold, float extent)
{
    const float intersection =
        overlap_length(kept.x, kept.z, box.x, box.z, extent) * overlap_length(kept.y, kept.w, box.y, box.w, extent);
    const float both = area(kept, extent) + area(box, extent) - intersection;
    // Most pairs are too far below the threshold to need the division.
    return (intersection > 0.0f) & !(2.0f * intersection < threshold * both) && exact_divide(intersection, both) > threshold;
}

// Takes a candidate for each lane at a time, until it has spent `budget` comparisons in each. A later launch goes on from
// `state`, which starts as zeros.
kernel void suppress(INPUTS, LISTS, global const long *counts, long counts_offset, long max_kept, long background,
                     float threshold, float extent, long budget)
{
    local float4 tile[MAX_GROUP];
    local Verdicts verdicts;
    OPEN_ROW;
    const long count = row % classes == background ? 0 : counts[counts_offset + row];
    long tested = state[TESTED], kept = state[KEPT], spent = 0;
#define IS_UNFINISHED ((tested < count) & (kept < max_kept))
    do {
        bool is_clear = IS_UNFINISHED & (tested + LANE < count);
        const long index = is_clear ? order[tested + LANE] : 0, rivals = IS_UNFINISHED ? kept : 0;
        const float4 box = BOX(index);
        long first = 0;
        do {
            const int others = min(rivals - first, (long)GROUP_X);
            tile[LANE] = BOX(LANE < others ? order[first + LANE] : 0);
            barrier(CLK_LOCAL_MEM_FENCE);
            for (int other = 0; other < others; other++)
                is_clear &= !overlaps(tile[other], box, threshold, extent);
            barrier(CLK_LOCAL_MEM_FENCE);
        } while ((first += GROUP_X) < rivals);
        tile[LANE] = box;
        barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
        FIND_CONFLICTS(is_clear, other, overlaps(tile[other], box, threshold, extent))
        int added;
        const int rank = keep_greedily(&verdicts, is_clear, conflicts, &added);
        if (rank >= 0)
            order[kept + rank] = index;
        barrier(CLK_GLOBAL_MEM_FENCE);
        spent += kept + BATCH_COST * GROUP_X;
        tested += GROUP_X;
        kept = min(kept + added, max_kept);
    } while (IS_UNFINISHED & (spent < budget));
    if (!LANE) {
        state[TESTED] = tested;
        state[KEPT] = kept;
    }
}

// A work-item takes one list, which joins `list_rows` rows.
kernel void sum_kept(global long *state, long state_offset, long list_rows, global long *totals, long totals_offset,
                     long lists)
{
    const long list = get_global_id(0);
    if (list >= lists || get_global_id(1))
        return;
    state += state_offset + list * list_rows * STATE_WORDS;
    long total = 0;
    for (long row = 0; row < list_rows; row++, state += STATE_WORDS) {
        state[OFFSET] = total;
        total += state[KEPT];
    }
    totals[totals_offset + list] = total;
}

kernel void collect(INPUTS, LISTS, long list_rows, global long *out_indices, long out_indices_offset,
                    global float *out_scores, long out_scores_offset, global float *out_boxes, long out_boxes_offset,
                    long capacity, long has_details)
{
    OPEN_ROW;
    scores += scores_offset + row / classes * score_image_stride + row % classes * score_class_stride;
    for (long rank = LANE; rank < min(state[KEPT], capacity - state[OFFSET]); rank += GROUP_X) {
        const long slot = row / list_rows * capacity + state[OFFSET] + rank, index = order[rank];
        out_indices[out_indices_offset + slot] = row % list_rows * length + index;
        if (has_details) {
            out_scores[out_scores_offset + slot] = scores[index * score_stride];
            vstore4(BOX(index), slot, out_boxes + out_boxes_offset);
        }
    }
}

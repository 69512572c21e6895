// What ORB does on each level of its pyramid, after FAST, as cpu_variants/features/orb.py describes.
// count_scores and score_corners take one of FAST's corners in each work-item, and describe_corners one sorted key in each
// work-group, along axis 1.

#include "common/exact_math.cl"
#include "common/group_reduce.cl"
#include "common/image.cl"

enum { RADIUS = 15, DISC_WIDTH = 32, TESTS = 256, FAST_SCORES = 256, HARRIS_RADIUS = 3, INVERSE_K = 25 };

#define CORNERS ARRAY(const float, corners), ARRAY(float, strengths), ARRAY(const int, corner_count), long max_corners
#define LEVEL \
    long level, long quota, long margin, float scale_x, float scale_y, ARRAY(long, keys), ARRAY(int, key_count), \
    ARRAY(int, totals)
#define EACH_CORNER \
    const int i = get_global_id(0); \
    if (get_global_id(1) || i >= corner_count[corner_count_offset]) \
        return; \
    OPEN(strengths); \
    const int x = corners[corners_offset + 2 * i], y = corners[corners_offset + 2 * i + 1]

// Counts the eligible corners by their score, and gives the others a score of -1.
kernel void count_scores(IMAGE(image), IMAGE(mask), CORNERS, LEVEL, ARRAY(int, histogram))
{
    EACH_CORNER;
    const long mask_x = (2 * x + 1) * mask_width / (2 * image_width);
    const long mask_y = (2 * y + 1) * mask_height / (2 * image_height);
    const bool is_inside = min(x, y) >= margin && x < image_width - margin && y < image_height - margin;
    if (is_inside && (!mask_width || ROW(mask, 0, mask_y)[mask_x]))
        atomic_inc(histogram + histogram_offset + (int)strengths[i]);
    else
        strengths[i] = -1.0f;
}

kernel void score_corners(IMAGE(image), CORNERS, LEVEL, ARRAY(const int, histogram))
{
    EACH_CORNER;
    int stronger = 0;
    for (int score = (int)strengths[i] + 1; score < FAST_SCORES; score++)
        stronger += histogram[histogram_offset + score];
    if (strengths[i] < 0.0f || stronger >= 2 * quota)
        return;
    long a = 0, b = 0, c = 0;
    for (int row = y - HARRIS_RADIUS; row <= y + HARRIS_RADIUS; row++) {
        global const uchar *above = ROW(image, 0, row - 1), *here = ROW(image, 0, row), *below = ROW(image, 0, row + 1);
        for (int k = x - HARRIS_RADIUS; k <= x + HARRIS_RADIUS; k++) {
            const int falling = below[k + 1] - above[k - 1], rising = above[k + 1] - below[k - 1];
            const int dx = 2 * (here[k + 1] - here[k - 1]) + falling + rising;
            const int dy = 2 * (below[k] - above[k]) + falling - rising;
            a += dx * dx;
            b += dx * dy;
            c += dy * dy;
        }
    }
    strengths[i] = INVERSE_K * (a * c - b * b) - (a + c) * (a + c);
    const int bits = as_int(strengths[i]);
    const long order = bits < 0 ? bits ^ INT_MAX : bits;
    keys[keys_offset + atomic_inc(key_count + key_count_offset)] = order * (1L << 32) + (INT_MAX - i);
}

static inline int sample_turned(global const uchar *center, long stride, global const float *pattern, float cosine,
                                float sine)
{
    const float x = pattern[0], y = pattern[TESTS];
    return center[convert_int_rte(x * sine + y * cosine) * stride + convert_int_rte(x * cosine - y * sine)];
}

kernel void describe_corners(IMAGE(image), IMAGE(blurred), CORNERS, LEVEL, ARRAY(const short, disc),
                             ARRAY(const float, pattern), float score_scale, ARRAY(float, points), ARRAY(float, scores),
                             ARRAY(float, moments_x), ARRAY(float, moments_y), ARRAY(int, levels),
                             ARRAY(uchar, descriptors), ARRAY(int, total), long capacity)
{
    local int scratch[MAX_GROUP];
    const long rank = get_global_id(1), first = level ? totals[totals_offset + level] : 0, slot = first + rank;
    const long kept = min((long)key_count[key_count_offset], quota);
    if (!rank && !LANE)
        totals[totals_offset + level + 1] = total[total_offset] = first + kept;
    const bool exists = rank < kept && slot < capacity;
    const int i = exists ? INT_MAX - (keys[keys_offset + rank] & INT_MAX) : 0;
    const int x = exists ? corners[corners_offset + 2 * i] : 0, y = exists ? corners[corners_offset + 2 * i + 1] : 0;

    int moment_x = 0, moment_y = 0;
    EACH_IN_TURNS(column, exists ? 2 * RADIUS + 1 : 0)
        EACH(row, 2 * RADIUS + 1) {
            const int pixel = ROW(image, 0, y + row - RADIUS)[x + column - RADIUS];
            moment_x += pixel * disc[disc_offset + 2 * row * DISC_WIDTH + column];
            moment_y += pixel * disc[disc_offset + (2 * row + 1) * DISC_WIDTH + column];
        }
    moment_x = group_sum_int(scratch, moment_x);
    moment_y = group_sum_int(scratch, moment_y);
    if (exists && !LANE) {
        points[points_offset + 2 * slot] = (x + 0.5f) * scale_x - 0.5f;
        points[points_offset + 2 * slot + 1] = (y + 0.5f) * scale_y - 0.5f;
        scores[scores_offset + slot] = strengths[strengths_offset + i] * score_scale;
        levels[levels_offset + slot] = level;
        moments_x[moments_x_offset + slot] = moment_x;
        moments_y[moments_y_offset + slot] = moment_y;
    }

    const float dx = moment_x || moment_y ? moment_x : 1, dy = moment_y, length = exact_sqrt(dx * dx + dy * dy);
    const float cosine = exact_divide(dx, length), sine = exact_divide(dy, length);
    global const uchar *center = ROW(blurred, 0, y) + x;
    EACH_IN_TURNS(byte, exists ? TESTS / 8 : 0) {
        int bits = 0;
        for (int bit = 0; bit < 8; bit++) {
            global const float *test = pattern + pattern_offset + 8 * byte + bit;
            const int darker = sample_turned(center, blurred_stride, test, cosine, sine);
            bits |= (darker < sample_turned(center, blurred_stride, test + 2 * TESTS, cosine, sine)) << bit;
        }
        descriptors[descriptors_offset + slot * (TESTS / 8) + byte] = bits;
    }
}

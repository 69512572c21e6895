// One pyramid level of Lucas-Kanade optical flow, with the arithmetic of cpu_variants/features/optical_flow.py.
// A work-group tracks one point, along axis 1, and its lanes share the window. Every sum is of integers, so all of them
// take the same steps. `patches` is [point, row, column], and holds each point's window with a margin of 1.

#include "common/exact_math.cl"
#include "common/group_reduce.cl"
#include "common/image.cl"

typedef struct {
    global const uchar *data;
    int height, width;
} Level;

static inline int reflect101(int i, int size)
{
    if (i >= 0 && i < size)
        return i;
    const int period = max(2 * size - 2, 1), phase = (i % period + period) % period;
    return min(phase, period - phase);
}

static inline int multiply_q15(int value, int weight)
{
    return (value * weight + 16384) >> 15;
}

// Interpolates at a position in 1/1024ths of a pixel. The result has 5 fraction bits.
static inline int sample(const Level *level, int x, int y)
{
    const int left = reflect101(x >> 10, level->width), right = reflect101((x >> 10) + 1, level->width);
    int rows[2];
    for (int r = 0; r < 2; r++) {
        global const uchar *row = level->data + reflect101((y >> 10) + r, level->height) * level->width;
        rows[r] = row[left] * 32 + multiply_q15((row[right] - row[left]) * 32, (x & 1023) * 32);
    }
    return rows[0] + multiply_q15(rows[1] - rows[0], (y & 1023) * 32);
}

static inline int gradient(global const short *center, int step, int cross_step)
{
    const int outer = center[step - cross_step] - center[-step - cross_step] +
                      center[step + cross_step] - center[-step + cross_step];
    return multiply_q15(outer, 3 << 10) + multiply_q15(center[step] - center[-step], 10 << 10);
}

#define IS_NEAR(x, y) (x >= -width && x < before_width && y >= -height && y < before_height)
#define IS_ON_IMAGE(x, y) (x >= -0.5f && x <= before_width - 0.5f && y >= -0.5f && y <= before_height - 0.5f)
#define FIXED(x) convert_int_rte((x) * 1024.0f)
// Runs over the lane's pixels (r, c) of the window and a margin around it.
#define EACH_WINDOW_PIXEL(margin) \
    for (int p = LANE, r, c; r = p / ((int)width + 2 * margin) - margin, c = p % ((int)width + 2 * margin) - margin, \
         r < height + margin; p += GROUP_X)
// IS_INSIDE says whether pixel (r, c) of a window with this corner lies in the image's interior.
#define IS_INTERIOR(index, size) ((index) > 0 && (index) < (size) - 1)
#define IS_INSIDE(x, y) \
    (IS_INTERIOR((FIXED(x) >> 10) + c, before_width) && IS_INTERIOR((FIXED(y) >> 10) + r, before_height))
#define CENTER (patch + (r + 1) * pitch + (c + 1))
#define SCALED(sum) (convert_float_rte(group_sum_long(scratch, sum)) * 0x1p-20f)

kernel void flow(IMAGE(before), IMAGE(after), long height, long width, long iterations, float epsilon_squared,
                 float min_eigenvalue, float scale, float guess_scale, long is_finest, ARRAY(const float, points),
                 global const float *guesses, long guesses_offset, global float *moved, long moved_offset,
                 ARRAY(uchar, found), ARRAY(float, errors), ARRAY(short, patches))
{
    local long scratch[MAX_GROUP];
    const long i = get_global_id(1);
    const int pitch = width + 2;
    const Level old = {before + before_offset, before_height, before_width};
    const Level now = {after + after_offset, after_height, after_width};
    global short *patch = patches + patches_offset + i * (height + 2) * pitch;
    const float half_x = 0.5f * (width - 1), half_y = 0.5f * (height - 1);
    points += points_offset + 2 * i;
    guesses += guesses_offset + 2 * i;
    moved += moved_offset + 2 * i;
    const float from_x = points[0] * scale - half_x, from_y = points[1] * scale - half_y;
    float x = guesses[0] * guess_scale - half_x, y = guesses[1] * guess_scale - half_y;

    // PoCL's compiler cannot cope with barriers under conditions, so a point that is lost still takes part in the sums.
    bool tracked = IS_NEAR(from_x, from_y);
    if (tracked)
        EACH_WINDOW_PIXEL(1)
            *CENTER = sample(&old, FIXED(from_x) + c * 1024, FIXED(from_y) + r * 1024);
    barrier(CLK_GLOBAL_MEM_FENCE);
    long xx = 0, xy = 0, yy = 0;
    EACH_WINDOW_PIXEL(0)
        if (tracked && IS_INSIDE(from_x, from_y)) {
            const int dx = gradient(CENTER, 1, pitch), dy = gradient(CENTER, pitch, 1);
            xx += dx * dx;
            xy += dx * dy;
            yy += dy * dy;
        }
    const float a = SCALED(xx), b = SCALED(xy), d = SCALED(yy), determinant = a * d - b * b;
    const float eigenvalue = exact_divide(a + d - exact_sqrt((a - d) * (a - d) + 4.0f * b * b), 2 * height * width);
    tracked = tracked && !(eigenvalue < min_eigenvalue || determinant < 0x1p-23f);

    float last_x = 1.0f, last_y = 1.0f;
    int iteration = 0;
    bool is_moving = tracked && iterations && IS_NEAR(x, y);
    do {
        long sum_x = 0, sum_y = 0;
        EACH_WINDOW_PIXEL(0)
            if (is_moving && IS_INSIDE(from_x, from_y) && IS_INSIDE(x, y)) {
                const int difference = sample(&now, FIXED(x) + c * 1024, FIXED(y) + r * 1024) - *CENTER;
                sum_x += difference * gradient(CENTER, 1, pitch);
                sum_y += difference * gradient(CENTER, pitch, 1);
            }
        const float p = SCALED(sum_x), q = SCALED(sum_y);
        if (is_moving) {
            const float step_x = exact_divide(b * q - d * p, determinant), step_y = exact_divide(b * p - a * q, determinant);
            const bool has_settled = step_x * step_x + step_y * step_y <= epsilon_squared;
            const bool swings = !has_settled && iteration && fabs(step_x + last_x) < 0.01f && fabs(step_y + last_y) < 0.01f;
            x = swings ? x + step_x - step_x * 0.5f : x + step_x;
            y = swings ? y + step_y - step_y * 0.5f : y + step_y;
            last_x = step_x;
            last_y = step_y;
            is_moving = !has_settled && !swings && ++iteration < iterations && IS_NEAR(x, y);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    } while (is_moving);
    tracked = tracked && IS_ON_IMAGE(x + half_x, y + half_y);

    long total = 0;
    if (tracked && is_finest)
        EACH_WINDOW_PIXEL(0)
            total += abs(sample(&now, FIXED(x) + c * 1024, FIXED(y) + r * 1024) - *CENTER);
    total = group_sum_long(scratch, total);
    barrier(CLK_GLOBAL_MEM_FENCE);  // The guess may be where the result goes.
    if (LANE)
        return;
    moved[0] = x + half_x;
    moved[1] = y + half_y;
    found[found_offset + i] = tracked;
    errors[errors_offset + i] = exact_divide(convert_float_rte(total), height * width * 32);
}

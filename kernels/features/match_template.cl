// match_template, summed directly. A work-item makes one score.
// The sums are exact, and are finished by the steps of cpu_variants/features/match_template.py.

#include "common/exact_math.cl"
#include "common/image.cl"

enum { SQDIFF, CCORR, CCOEFF, ABSDIFF };

kernel void match(IMAGE(src), IMAGE(patch), IMAGE_OF(float, dst), long method, long normed)
{
    EACH_PIXEL(dst);
    const int channels = src_channels, length = patch_width * channels;
    const long area = patch_height * patch_width;
    long correlation = 0, own = 0, energy = 0, crossed = 0, own_level = 0, level = 0, apart = 0;
    for (int c = 0; c < channels; c++) {
        int total = 0, weight = 0;
        for (int r = 0; r < patch_height; r++) {
            global const uchar *row = ROW(src, n, y + r) + x * channels, *wanted = ROW(patch, 0, r);
            int products = 0, squares = 0, wanted_squares = 0, distances = 0;
            for (int i = c; i < length; i += channels) {
                const int a = row[i], b = wanted[i];
                products += a * b, squares += a * a, wanted_squares += b * b, distances += abs(a - b);
                total += a, weight += b;
            }
            correlation += products, own += squares, energy += wanted_squares, apart += distances;
        }
        crossed += (long)total * weight, own_level += (long)total * total, level += (long)weight * weight;
    }
    if (method == SQDIFF)
        correlation = own - 2 * correlation + energy;
    if (method == CCOEFF)
        correlation = correlation * area - crossed, own = own * area - own_level, energy = energy * area - level;
    float score = convert_float_rte(method == ABSDIFF ? apart : correlation);
    if (normed) {
        const float norm = exact_sqrt(convert_float_rte(own) * convert_float_rte(energy));
        score = norm > 0.0f ? clamp(exact_divide(score, norm), -1.0f, 1.0f) : score > 0.0f;
    } else if (method == CCOEFF) {
        score = exact_divide(score, area);
    }
    ROW(dst, n, y)[x] = score;
}

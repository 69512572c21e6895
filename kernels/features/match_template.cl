// Template matching by direct summation. A work-item computes one score.
// The sums are exact integers, and become scores by the same steps as in cpu_variants/features/match_template.py.

#include "common/exact_math.cl"
#include "common/image.cl"

enum { SQDIFF, CCORR, CCOEFF, ABSDIFF };

kernel void match(IMAGE(src), IMAGE(patch), IMAGE_OF(float, dst), long method, long normed)
{
    EACH_PIXEL(dst);
    const int channels = src_channels, length = patch_width * channels;
    const long area = patch_height * patch_width;
    long correlation = 0;
    long window_energy = 0;
    long energy = 0;
    long sum_products = 0;
    long window_sums_squared = 0;
    long template_sums_squared = 0;
    long distance = 0;
    for (int c = 0; c < channels; c++) {
        int total = 0, weight = 0;
        for (int r = 0; r < patch_height; r++) {
            global const uchar *row = ROW(src, n, y + r) + x * channels, *template_row = ROW(patch, 0, r);
            int products = 0, squares = 0, template_squares = 0, distances = 0;
            for (int i = c; i < length; i += channels) {
                const int a = row[i], b = template_row[i];
                products += a * b;
                squares += a * a;
                template_squares += b * b;
                distances += abs(a - b);
                total += a;
                weight += b;
            }
            correlation += products;
            window_energy += squares;
            energy += template_squares;
            distance += distances;
        }
        sum_products += (long)total * weight;
        window_sums_squared += (long)total * total;
        template_sums_squared += (long)weight * weight;
    }
    if (method == SQDIFF)
        correlation = window_energy - 2 * correlation + energy;
    if (method == CCOEFF) {
        correlation = correlation * area - sum_products;
        window_energy = window_energy * area - window_sums_squared;
        energy = energy * area - template_sums_squared;
    }
    float score = convert_float_rte(method == ABSDIFF ? distance : correlation);
    if (normed) {
        const float norm = exact_sqrt(convert_float_rte(window_energy) * convert_float_rte(energy));
        score = norm > 0.0f ? clamp(exact_divide(score, norm), -1.0f, 1.0f) : score > 0.0f;
    } else if (method == CCOEFF) {
        score = exact_divide(score, area);
    }
    ROW(dst, n, y)[x] = score;
}

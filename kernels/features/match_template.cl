// Template matching by direct summation, four bytes at a time. A work-item computes 4 by 4 scores.
// The sums are exact integers, and become scores by the same steps as in cpu_variants/features/match_template.py.
//
// The image and the template are planar, as [image][channel][row][word], and their rows are padded with zeros.
// Defines: METHOD, one of those below; NORMED; IS_HUGE, if a sum of products may not fit 32 bits.

#include "common/exact_math.cl"
#include "common/image.cl"

enum { SQDIFF, CCORR, CCOEFF, ABSDIFF };

#define NEEDS_ENERGY (NORMED || METHOD == SQDIFF)
#define ONES 0x01010101u
#define PLANES(name) ARRAY(const uint, name), long name##_height, long name##_words
#define EACH_SCORE(y, x) EACH(y, 4) EACH(x, 4)

#if IS_HUGE
typedef ulong Total;
#else
typedef uint Total;
#endif

// Returns `total` plus the products of the bytes of a and b.
static inline Total add_products(Total total, uint a, uint b)
{
    uint sum = IS_HUGE ? 0 : total;
#if NVIDIA >= 61
    asm("dp4a.u32.u32 %0, %1, %2, %0;" : "+r"(sum) : "r"(a), "r"(b));
#else
    EACH(byte, 4)
        sum += (a >> 8 * byte & 255) * (b >> 8 * byte & 255);
#endif
    return IS_HUGE ? total + sum : sum;
}

static inline uint byte_distances(uint a, uint b)
{
    return as_uint(abs_diff(as_uchar4(a), as_uchar4(b)));
}

// The energies are sums of squares. The other three are what removing each channel's mean takes from the first three.
static inline float score_of(long correlation, long window_energy, long energy, long sum_products, long window_sums_squared,
                             long template_sums_squared, long area)
{
    if (METHOD == SQDIFF)
        correlation = window_energy - 2 * correlation + energy;
    if (METHOD == CCOEFF) {
        correlation = correlation * area - sum_products;
        window_energy = window_energy * area - window_sums_squared;
        energy = energy * area - template_sums_squared;
    }
    const float score = convert_float_rte(correlation);
    if (!NORMED)
        return METHOD == CCOEFF ? exact_divide(score, area) : score;
    const float norm = exact_sqrt(convert_float_rte(window_energy) * convert_float_rte(energy));
    return norm > 0.0f ? clamp(exact_divide(score, norm), -1.0f, 1.0f) : score > 0.0f;
}

kernel void match(PLANES(src), PLANES(patch), long patch_width, long channels, IMAGE_OF(float, dst))
{
    const int left = 4 * get_global_id(0), top = 4 * get_global_id(1), n = get_global_id(2);
    const int height = patch_height, words = patch_words;
    if (left >= dst_width || top >= dst_height)
        return;
    const uint last_mask = ~0u >> 8 * (4 * words - patch_width);
    Total correlations[4][4], window_energies[4][4], energy = 0;
    long sum_products[4][4], window_sums_squared[4][4], template_sums_squared = 0;
    EACH_SCORE(y, x)
        correlations[y][x] = window_energies[y][x] = sum_products[y][x] = window_sums_squared[y][x] = 0;

    for (int c = 0; c < channels; c++) {
        global const uint *weights = patch + patch_offset + c * height * words;
        uint window_sums[4][4], template_sum = 0;
        EACH_SCORE(y, x)
            window_sums[y][x] = 0;
        // Source row r meets row r - y of the template, for the scores of row y.
#define MEETS(y) ((uint)(r - (y)) < (uint)height)
        for (int r = 0; r < height + 3; r++) {
            const long source_row = (n * channels + c) * src_height + min(top + r, (int)src_height - 1);
            global const uint *line = src + src_offset + source_row * src_words + left / 4;
            uint squares[4] = {0, 0, 0, 0}, sums[4] = {0, 0, 0, 0}, word = line[0];
#pragma unroll 4
            for (int w = 0; w < words; w++) {
                const uint next = line[w + 1], mask = w + 1 < words || (METHOD == CCORR && !NORMED) ? ~0u : last_mask;
                uint pixels[4];
                EACH(x, 4) {
                    pixels[x] = (uint)(upsample(next, word) >> 8 * x) & mask;
                    squares[x] = NEEDS_ENERGY ? add_products(squares[x], pixels[x], pixels[x]) : 0;
                    sums[x] = METHOD == CCOEFF ? add_products(sums[x], pixels[x], ONES) : 0;
                }
                word = next;
                EACH(y, 4) {
                    const uint weight = MEETS(y) ? weights[(r - y) * words + w] : 0;
                    EACH(x, 4)
                        correlations[y][x] = METHOD == ABSDIFF
                            ? add_products(correlations[y][x], byte_distances(pixels[x], weight), MEETS(y) ? ONES : 0)
                            : add_products(correlations[y][x], pixels[x], weight);
                    energy = NEEDS_ENERGY && !y ? add_products(energy, weight, weight) : energy;
                    template_sum = METHOD == CCOEFF && !y ? add_products(template_sum, weight, ONES) : template_sum;
                }
            }
            EACH_SCORE(y, x) {
                window_energies[y][x] += MEETS(y) ? squares[x] : 0;
                window_sums[y][x] += MEETS(y) ? sums[x] : 0;
            }
        }
        EACH_SCORE(y, x) {
            sum_products[y][x] += (long)window_sums[y][x] * template_sum;
            window_sums_squared[y][x] += (long)window_sums[y][x] * window_sums[y][x];
        }
        template_sums_squared += (long)template_sum * template_sum;
    }
    EACH_SCORE(y, x)
        if (top + y < dst_height && left + x < dst_width)
            ROW(dst, n, top + y)[left + x] = score_of(correlations[y][x], window_energies[y][x], energy, sum_products[y][x],
                                                      window_sums_squared[y][x], template_sums_squared, height * patch_width);
}

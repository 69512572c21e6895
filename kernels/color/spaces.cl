// Converts between RGB and HSV, HLS, CIE Lab and CIE Luv, step by step as cpu_variants/color/spaces.py does.
//
// Defines:
//   CONVERT       one of the functions below, from a float3 to a float3
//   TO_RGB        whether it leads to RGB
//   BYTES         whether it instead takes the 8-bit levels as they are, and `Units`
//   and the matrices, the polynomials and the white point, by the names that they have in that file

#include "color/per_pixel.cl"
#include "common/exact_math.cl"

#define TINY 0x1p-60f
#define ROUNDING_BIAS 0x1.8p23f
#define TIE 0x1p-13f
#define ROOT_OF_0 0.13793103448275862f  // 4 / 29

typedef struct {
    bool blue_first;
    float rgb_gain, turn;
    float3 gain, bias;
    global const float *table;
} Units;

// Like the CPU's, these give `b` if either is NaN.
static inline float smaller(float a, float b) { return a < b ? a : b; }
static inline float larger(float a, float b) { return a > b ? a : b; }

static inline float clip(float x) { return smaller(larger(x, 0.0f), 1.0f); }
static inline float lowest(float3 c) { return smaller(smaller(c.x, c.y), c.z); }
static inline float highest(float3 c) { return larger(larger(c.x, c.y), c.z); }

static inline float polynomial(float x, float c6, float c5, float c4, float c3, float c2, float c1, float c0)
{
    return (((((x * c6 + c5) * x + c4) * x + c3) * x + c2) * x + c1) * x + c0;
}

static inline float3 product(float3 v, float a0, float a1, float a2, float b0, float b1, float b2, float c0, float c1,
                             float c2)
{
    return (float3)(v.x * a0 + v.y * a1 + v.z * a2, v.x * b0 + v.y * b1 + v.z * b2, v.x * c0 + v.y * c1 + v.z * c2);
}

#define EACH_CHANNEL(function, c) (float3)(function((c).x), function((c).y), function((c).z))

static inline float hue_times_chroma(float3 c, float high, float chroma)
{
    return high == c.x ? c.y - c.z : high == c.y ? c.z - c.x + chroma * 2.0f : c.x - c.y + chroma * 4.0f;
}

static inline float hue_of(float3 c, float high, float chroma)
{
    const float hue = exact_divide(hue_times_chroma(c, high, chroma), larger(chroma, TINY));
    return hue < 0.0f ? hue + 6.0f : hue;
}

static inline float3 rgb_to_hsv(float3 c)
{
    const float high = highest(c), chroma = high - lowest(c);
    return (float3)(hue_of(c, high, chroma), exact_divide(chroma, larger(fabs(high), TINY)), high);
}

static inline float3 rgb_to_hls(float3 c)
{
    const float low = lowest(c), high = highest(c), total = high + low;
    const float saturation = exact_divide(high - low, larger(smaller(total, 2.0f - total), TINY));
    return (float3)(hue_of(c, high, high - low), total * 0.5f, saturation);
}

static inline float3 hue_to_rgb(float hue, float chroma, float low)
{
    float from_cyan = hue - 3.0f;
    from_cyan = from_cyan - (from_cyan * 0.16666666666666666f + ROUNDING_BIAS - ROUNDING_BIAS) * 6.0f;
    const float3 ramps = (float3)(fabs(from_cyan) - 1.0f, 2.0f - fabs(from_cyan + 1.0f), 2.0f - fabs(from_cyan - 1.0f));
    return EACH_CHANNEL(clip, ramps) * chroma + low;
}

static inline float3 hsv_to_rgb(float3 c)
{
    const float chroma = c.z * c.y;
    return hue_to_rgb(c.x, chroma, c.z - chroma);
}

static inline float3 hls_to_rgb(float3 c)
{
    const float half_chroma = smaller(c.y, 1.0f - c.y) * c.z;
    return hue_to_rgb(c.x, half_chroma * 2.0f, c.y - half_chroma);
}

static inline float to_light(float level)
{
    const float x = clip(level);
    return x <= 0.04045f ? x * 0.07739938080495357f : polynomial(exact_sqrt(x + 0.055f), DECODING);
}

static inline float to_level(float light)
{
    const float x = clip(light);
    return x <= 0.0031308f ? x * 12.92f : smaller(polynomial(exact_sqrt(exact_sqrt(x)), ENCODING), 1.0f);
}

static inline float to_root(float share)
{
    return share <= 0.008856451679035631f ? share * 7.787037037037037f + ROOT_OF_0
                                          : polynomial(exact_sqrt(exact_sqrt(share)), CUBE_ROOT);
}

static inline float from_root(float root)
{
    return root <= 0.20689655172413793f ? (root - ROOT_OF_0) * 0.12841854934601665f : root * root * root;
}

static inline float root_of_lightness(float lightness)
{
    return lightness * 0.008620689655172414f + ROOT_OF_0;
}

static inline float3 rgb_to_lab(float3 c)
{
    const float3 shares = product(EACH_CHANNEL(to_light, c), RGB_TO_SHARES), roots = EACH_CHANNEL(to_root, shares);
    return (float3)((roots.y - ROOT_OF_0) * 116.0f, (roots.x - roots.y) * 500.0f, (roots.y - roots.z) * 200.0f);
}

static inline float3 lab_to_rgb(float3 c)
{
    const float y = root_of_lightness(c.x);
    const float3 roots = (float3)(y + c.y * 0.002f, y, y - c.z * 0.005f);
    const float3 light = product(EACH_CHANNEL(from_root, roots), SHARES_TO_RGB);
    return EACH_CHANNEL(to_level, light);
}

static inline float3 rgb_to_luv(float3 c)
{
    const float3 xyz = product(EACH_CHANNEL(to_light, c), RGB_TO_XYZ);
    const float lightness = (to_root(xyz.y) - ROOT_OF_0) * 116.0f;
    const float scale = exact_divide(1.0f, larger(xyz.x + xyz.y * 15.0f + xyz.z * 3.0f, TINY));
    return (float3)(lightness, (xyz.x * scale * 4.0f - WHITE_U) * (lightness * 13.0f),
                    (xyz.y * scale * 9.0f - WHITE_V) * (lightness * 13.0f));
}

static inline float3 luv_to_rgb(float3 c)
{
    const float y = from_root(root_of_lightness(c.x));
    const float u = c.x * 13.0f * WHITE_U + c.y, v = c.x * 13.0f * WHITE_V + c.z;
    const float least_v = FLOATING ? TINY : 1.0f;
    const float scale = exact_divide(y * 0.25f, v < 0.0f ? smaller(v, -least_v) : larger(v, least_v));
    const float3 xyz = (float3)(u * 9.0f * scale, y, (c.x * 156.0f - u * 3.0f - v * 20.0f) * scale);
    const float3 light = product(xyz, XYZ_TO_RGB);
    return EACH_CHANNEL(to_level, light);
}

static inline float round_to_q12(float x)
{
    return x + 2048.0f - 2048.0f;
}

static inline float3 bytes_to_hsv(float3 c, const Units *units)
{
    const float high = highest(c), chroma = high - lowest(c);
    const float hue_step = round_to_q12(exact_divide(units->gain.x, larger(chroma, 1.0f)));
    const float hue = hue_times_chroma(c, high, chroma) * hue_step + TIE;
    const float saturation = chroma * round_to_q12(exact_divide(255.0f, larger(high, 1.0f))) + TIE;
    return (float3)(hue < -0.5f ? hue + units->turn : hue, saturation, high);
}

static inline float3 bytes_to_lab(float3 c, const Units *units)
{
    global const float *lights = units->table, *roots = units->table + 256;
    const float3 light = (float3)(lights[(int)c.x], lights[(int)c.y], lights[(int)c.z]);
    const int3 shares = convert_int3(product(light, RGB_TO_SHARES_Q12) + 0.5f);
    const float x = roots[shares.x], y = roots[shares.y], z = roots[shares.z];
    return (float3)(y * 296.0f - 40.8f, (x - y) * 500.0f + 128.0f, (y - z) * 200.0f + 128.0f);
}

static inline float3 in_order(float3 c, const Units *units)
{
    return units->blue_first ? (float3)(c.z, c.y, c.x) : c;
}

static inline float4 convert_pixel(float4 pixel, const Units *units)
{
    const float3 c = (float3)(pixel.x, pixel.y, pixel.z);
#if BYTES
    const float3 made = CONVERT(in_order(c, units), units);
#elif TO_RGB
    const float3 made = in_order(CONVERT(c * units->gain + units->bias), units) * units->rgb_gain;
#else
    const float3 made = CONVERT(in_order(c, units) * units->rgb_gain) * units->gain + units->bias;
#endif
    return (float4)(made.x, made.y, made.z, units->rgb_gain);
}

kernel void convert_space(PER_PIXEL, long blue_first, float rgb_gain, float gain0, float gain1, float gain2,
                          float bias1, float bias2, float turn, ARRAY(const float, table))
{
    // Adding -0 leaves the first channel as it is, even a zero's sign.
    const Units units = {
        blue_first, rgb_gain, turn, (float3)(gain0, gain1, gain2), (float3)(-0.0f, bias1, bias2), table + table_offset,
    };
    MAP_PIXELS(convert_pixel(pixel, &units))
}

// Loads and stores up to four floats as a float4.
// `aligned` promises that the four are contiguous and aligned, and that either all of them exist or none does.

// Returns zeros in the lanes from `count` onwards.
static inline float4 load_vec4(global const float *src, Offset stride, Offset count, bool aligned)
{
    if (aligned)
        return count > 0 ? *(global const float4 *)src : (float4)0.0f;
    return (float4)(count > 0 ? src[0] : 0.0f, count > 1 ? src[stride] : 0.0f, count > 2 ? src[2 * stride] : 0.0f,
                    count > 3 ? src[3 * stride] : 0.0f);
}

// Stores the first `count` lanes, which is at least 1.
static inline void store_vec4(global float *dst, float4 values, Offset count, bool aligned)
{
    if (aligned) {
        *(global float4 *)dst = values;
        return;
    }
    dst[0] = values.x;
    if (count > 1)
        dst[1] = values.y;
    if (count > 2)
        dst[2] = values.z;
    if (count > 3)
        dst[3] = values.w;
}

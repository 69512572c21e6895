// Floats, four at a time. If `wide`, the four are side by side and aligned, and are all there or all missing.

// Those past `count` are 0.
static inline float4 load_four(global const float *from, Offset step, Offset count, bool wide)
{
    if (wide)
        return count > 0 ? *(global const float4 *)from : (float4)0.0f;
    return (float4)(count > 0 ? from[0] : 0.0f, count > 1 ? from[step] : 0.0f, count > 2 ? from[2 * step] : 0.0f,
                    count > 3 ? from[3 * step] : 0.0f);
}

// `count` is at least 1.
static inline void store_four(global float *to, float4 values, Offset count, bool wide)
{
    if (wide) {
        *(global float4 *)to = values;
        return;
    }
    to[0] = values.x;
    if (count > 1)
        to[1] = values.y;
    if (count > 2)
        to[2] = values.z;
    if (count > 3)
        to[3] = values.w;
}

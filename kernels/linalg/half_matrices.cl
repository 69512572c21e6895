// Loads and stores up to four elements of a batch of matrices, which are float32 or the product's kind of half.
//
// Defines: IS_BFLOAT; OUT_WIDE, if every such run of the result and of its addend is whole and aligned.

#include "common/vec4.cl"
#include "linalg/mma.cl"

// The data is in bytes, and the strides count elements.
#define MATRICES(qualifier, name) global qualifier uchar *name, long name##_offset, long name##_group_stride, long name##_stride
#define ELEMENT(name, is_half, row, column) \
    (name + name##_offset + ((is_half) ? 2 : 4) * (long)(group * (Offset)name##_group_stride + (row) * (Offset)name##_stride + (column)))

static inline float4 load_elements(global const uchar *p, bool is_half, int count)
{
    if (!is_half)
        return load_vec4((global const float *)p, 1, count, OUT_WIDE);
    global const ushort *halves = (global const ushort *)p;
    uint2 pairs = 0;
    if (OUT_WIDE && count > 0)
        pairs = *(global const uint2 *)p;
    else if (count > 0)
        pairs = as_uint2((ushort4)(halves[0], count > 1 ? halves[1] : 0, count > 2 ? halves[2] : 0, count > 3 ? halves[3] : 0));
    return (float4)(unpack_halves(pairs.x, IS_BFLOAT), unpack_halves(pairs.y, IS_BFLOAT));
}

static inline void store_elements(global uchar *p, bool is_half, float4 v, int count)
{
    const uint2 pairs = (uint2)(pack_halves(v.x, v.y, IS_BFLOAT), pack_halves(v.z, v.w, IS_BFLOAT));
    if (!is_half) {
        store_vec4((global float *)p, v, count, OUT_WIDE);
    } else if (OUT_WIDE) {
        *(global uint2 *)p = pairs;
    } else {
        EACH(i, 4)
            if (i < count)
                ((global ushort *)p)[i] = (i < 2 ? pairs.x : pairs.y) >> i % 2 * 16;
    }
}

static inline void store_pair(global uchar *p, bool is_half, float2 v, int count)
{
    if (count <= 0)
        return;
    if (!OUT_WIDE)
        store_elements(p, is_half, (float4)(v, v), min(count, 2));
    else if (is_half)
        *(global uint *)p = pack_halves(v.x, v.y, IS_BFLOAT);
    else
        *(global float2 *)p = v;
}

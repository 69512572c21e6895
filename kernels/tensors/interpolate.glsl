// Weighted sums along the middle axis of a dense (outer, size, inner) array. `indices` and `weights` are (taps, index_count).

float result_at(int element, out int offset)
{
    ivec4 p = position_of(element, ivec4(1, 0x7FFFFFFF, index_count, inner));
    float total = 0.0;
    for (int tap = p.z; tap < taps * index_count; tap += index_count)
        if (weights(tap) != 0.0)
            total += src((p.y * size + indices(tap)) * inner + p.w) * weights(tap);
    offset = element;
    return total;
}

#include "common/per_element.glsl"

// Weighted sums along the middle axis of a dense (outer, size, inner) array. `indices` and `weights` are (taps, picks).

float result_at(int element, out int place)
{
    ivec4 p = position_of(element, ivec4(1, 0x7FFFFFFF, picks, inner));
    float total = 0.0;
    for (int tap = p.z; tap < taps * picks; tap += picks)
        if (weights(tap) != 0.0)
            total += src((p.y * size + indices(tap)) * inner + p.w) * weights(tap);
    place = element;
    return total;
}

#include "common/per_element.glsl"

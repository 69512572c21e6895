// Reduces each chunk of the middle axis of a dense (outer, size, inner) array.
// Defines: COMBINE, a primitive.

#include "common/primitives.glsl"

RESULT result_at(int element, out int place)
{
    int chunks = (size + chunk - 1) / chunk;
    ivec4 p = position_of(element, ivec4(1, 0x7FFFFFFF, chunks, inner));
    int at = (p.y * size + p.z * chunk) * inner + p.w;
    RESULT total = src(at);
    for (int i = 1; i < min(chunk, size - p.z * chunk); i++)
        total = COMBINE(total, src(at + i * inner));
    place = element;
    return total;
}

#include "common/per_element.glsl"

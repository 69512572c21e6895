// Reduces each chunk of the middle axis of a dense (outer, size, inner) array.
// Defines: COMBINE, a primitive.

#include "common/primitives.glsl"

RESULT result_at(int element, out int offset)
{
    int chunks = (size + chunk - 1) / chunk;
    ivec4 p = position_of(element, ivec4(1, 0x7FFFFFFF, chunks, inner));
    int first = (p.y * size + p.z * chunk) * inner + p.w;
    RESULT total = src(first);
    for (int i = 1; i < min(chunk, size - p.z * chunk); i++)
        total = COMBINE(total, src(first + i * inner));
    offset = element;
    return total;
}

#include "common/per_element.glsl"

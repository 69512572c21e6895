// Finds each query's nearest descriptors by brute force. A work-item takes one query.
// Floats are compared by their Euclidean distance, and bytes by their Hamming distance.

#include "common/exact_math.cl"
#include "common/image.cl"

static inline float measure(global const PIXEL *a, global const PIXEL *b, int length)
{
#if FLOATING
    float total = 0.0f;
    for (int i = 0; i < length; i++)
        total += (b[i] - a[i]) * (b[i] - a[i]);
#else
    int total = 0;
    for (int i = 0; i < length; i++)
        total += popcount(a[i] ^ b[i]);
#endif
    return total;
}

kernel void match_descriptors(ARRAY(const PIXEL, queries), ARRAY(const PIXEL, candidates), long count, long length,
                              ARRAY(int, indices), ARRAY(float, distances), long k, long query_count)
{
    const long query = get_global_id(0);
    if (query >= query_count || get_global_id(1))
        return;
    queries += queries_offset + query * length;
    OPEN(candidates);
    indices += indices_offset + query * k;
    distances += distances_offset + query * k;
    for (int place = 0; place < k; place++) {
        indices[place] = -1;
        distances[place] = INFINITY;
    }
    for (int index = 0; index < count; index++) {
        const float distance = measure(queries, candidates + index * length, length);
        int place = k - 1;
        if (!(distance < distances[place]))
            continue;
        for (; place && distance < distances[place - 1]; place--) {
            indices[place] = indices[place - 1];
            distances[place] = distances[place - 1];
        }
        indices[place] = index;
        distances[place] = distance;
    }
    for (int place = 0; FLOATING && place < k; place++)
        distances[place] = exact_sqrt(distances[place]);
}

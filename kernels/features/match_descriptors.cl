// Finds each query's nearest descriptors by brute force. Floats are compared by their Euclidean distance, and bytes by their
// Hamming distance. `candidates` is transposed, as [element][candidate].
//
// A work-group takes QUERIES queries, along axis 1. Each lane measures one candidate against all of them, and then one lane
// for each query enters those distances in its list.

#include "common/exact_math.cl"
#include "common/group_reduce.cl"
#include "common/image.cl"

#if FLOATING
typedef float Total;
#define MEASURE(a, b) ((b) - (a)) * ((b) - (a))
#else
typedef int Total;
#define MEASURE(a, b) popcount((uint)((a) ^ (b)))
#endif

// Inserts a candidate that is nearer than the last of the k, and returns the new last distance.
static inline float insert(global int *indices, global float *distances, int k, int index, float distance)
{
    int place = k - 1;
    for (; place && distance < distances[place - 1]; place--) {
        indices[place] = indices[place - 1];
        distances[place] = distances[place - 1];
    }
    indices[place] = index;
    distances[place] = distance;
    return distances[k - 1];
}

kernel void match_descriptors(ARRAY(const PIXEL, queries), ARRAY(const PIXEL, candidates), long count, long length,
                              ARRAY(int, indices), ARRAY(float, distances), long k, long query_count)
{
    local float measured[QUERIES][MAX_GROUP + 1];
    const long first_query = QUERIES * get_global_id(1);
    const int own_queries = min(query_count - first_query, (long)QUERIES);
    queries += queries_offset + first_query * length;
    indices += indices_offset + first_query * k;
    distances += distances_offset + first_query * k;
    EACH_IN_TURNS(q, own_queries)
        for (int place = 0; place < k; place++) {
            indices[q * k + place] = -1;
            distances[q * k + place] = INFINITY;
        }
    for (int first = 0; first < count; first += GROUP_X) {
        global const PIXEL *candidate = candidates + candidates_offset + min(first + LANE, (int)count - 1);
        Total totals[QUERIES];
        EACH(q, QUERIES)
            totals[q] = 0;
#pragma unroll 8
        for (int i = 0; i < length; i++)
            EACH(q, QUERIES)
                totals[q] += MEASURE(queries[min(q, own_queries - 1) * (int)length + i], candidate[i * count]);
        EACH(q, QUERIES)
            measured[q][LANE] = totals[q];
        barrier(CLK_LOCAL_MEM_FENCE);
        EACH_IN_TURNS(q, own_queries) {
            float furthest = distances[q * k + k - 1];
            for (int lane = 0; lane < min((int)count - first, GROUP_X); lane++)
                if (measured[q][lane] < furthest)
                    furthest = insert(indices + q * k, distances + q * k, k, first + lane, measured[q][lane]);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    EACH_IN_TURNS(q, FLOATING ? own_queries : 0)
        for (int place = 0; place < k; place++)
            distances[q * k + place] = exact_sqrt(distances[q * k + place]);
}

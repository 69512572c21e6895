// Greedy selection by a work-group. Each lane has one candidate, and the earlier lanes have the better ones. A candidate is
// kept unless it conflicts with a better one that is kept.

#include "common/group_reduce.cl"

#define LANE_WORDS (MAX_GROUP / 32)  // in a set that has a bit for each lane

typedef struct {
    uint undecided[LANE_WORDS], kept[LANE_WORDS];
} Verdicts;

// Declares the set `conflicts`, of the earlier lanes `other` for which `condition` holds.
#define FIND_CONFLICTS(is_candidate, other, condition) \
    uint conflicts[LANE_WORDS]; \
    EACH(word, LANE_WORDS) { \
        uint bits = 0; \
        for (int other = 32 * word; is_candidate && other < min(32 * word + 32, LANE); other++) \
            bits |= (uint)(condition) << other % 32; \
        conflicts[word] = bits; \
    }

// Returns the lane's rank among the kept candidates, or -1, and sets their `count`. Each round decides the candidates
// whose conflicts are all decided, or include one that is kept.
GROUP_FUNCTION int keep_greedily(local Verdicts *verdicts, bool is_undecided, const uint *conflicts, int *count)
{
    const int own_word = LANE / 32;
    const uint own_bit = 1u << LANE % 32;
    EACH_IN_TURNS(word, LANE_WORDS)
        verdicts->undecided[word] = verdicts->kept[word] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (is_undecided)
        atomic_or(verdicts->undecided + own_word, own_bit);
    bool is_kept = false;
    uint remaining;
    do {
        barrier(CLK_LOCAL_MEM_FENCE);
        uint awaited = 0, winners = 0;
        remaining = 0;
        EACH(word, LANE_WORDS) {
            remaining |= verdicts->undecided[word];
            awaited |= verdicts->undecided[word] & conflicts[word];
            winners |= verdicts->kept[word] & conflicts[word];
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        if (is_undecided && (winners || !awaited)) {
            is_undecided = false;
            is_kept = !winners;
            atomic_and(verdicts->undecided + own_word, ~own_bit);
            atomic_or(verdicts->kept + own_word, is_kept ? own_bit : 0);
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    } while (remaining);
    int rank = 0;
    *count = 0;
    EACH(word, LANE_WORDS) {
        rank += popcount(verdicts->kept[word] & (word < own_word ? ~0u : word == own_word ? own_bit - 1 : 0));
        *count += popcount(verdicts->kept[word]);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    return is_kept ? rank : -1;
}

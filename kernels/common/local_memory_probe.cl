// Uses WORDS words of local memory, and writes their number if both ends kept what was stored there.

kernel void probe_local_memory(global uint *result)
{
    local volatile uint words[WORDS];
    const int last = WORDS - get_global_size(0);
    words[get_global_id(0)] = 1, words[last] = WORDS - 1;
    *result = words[get_global_id(0)] + words[last];
}

// Makes each element of `dst`, in order. Include it after defining `RESULT result_at(int element, out int offset)`, where
// `offset` is for `set_dst`. Elements smaller than a word are made a word at a time, which needs no atomics if `is_dense`.

void main()
{
    int offset;
#if RESULT_BYTES >= 4
    if (ITEM.x < count) {
        RESULT value = result_at(ITEM.x, offset);
        set_dst(offset, value);
    }
#else
    const int EACH = 4 / RESULT_BYTES;
    int first = ITEM.x * EACH, remaining = min(EACH, count - first);
    bool is_whole = is_dense != 0 && remaining == EACH;
    uint word = 0u;
    for (int i = 0; i < remaining; i++) {
        int value = result_at(first + i, offset);
        word = bitfieldInsert(word, uint(value), i * 8 * RESULT_BYTES, 8 * RESULT_BYTES);
        if (!is_whole)
            set_dst(offset, value);
    }
    if (is_whole)
        dst_words[dst_offset / EACH + ITEM.x] = word;
#endif
}

// Rounded-down square roots of numbers of up to 128 bits, one for each work item.
//
// `digits` is (rows, size): each number is the sum of its rows' values times 65536^row, with carries still to be made.
// A root is found bit by bit, by comparing its square with the number in two 64-bit words.

kernel void integer_root(global const long *restrict digits, long digits_offset, global long *restrict out,
                         long out_offset, long rows, long size, long bits)
{
    const long x = get_global_id(0);
    if (x >= size || get_global_id(1))
        return;
    ulong low = 0, high = 0, carry = 0, root = 0;
    for (int row = 0; row < 7; row++) {
        if (row < rows)
            carry += digits[digits_offset + row * size + x];
        if (row < 4)
            low |= (carry & 0xFFFF) << (16 * row);
        else if (row < 6)
            high |= (carry & 0xFFFF) << (16 * (row - 4));
        else  // From 2^126 on, the root saturates.
            high |= min(carry, 1UL << 30) << 32;
        carry >>= 16;
    }
    for (int bit = bits - 1; bit >= 0; bit--) {
        const ulong trial = root | 1UL << bit, square_high = mul_hi(trial, trial);
        if (square_high < high || (square_high == high && trial * trial <= low))
            root = trial;
    }
    out[out_offset + x] = root;
}

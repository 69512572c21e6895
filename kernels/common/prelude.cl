// What every program starts with: offsets, quick division, and spans that move in wide words.
//
// Defines: SMALL, if every offset and count fits an int; NVIDIA, the compute capability, which allows PTX, or 0.
// _runtimes/opencl/addressing.py is the host's side of this file.

#define JOIN_(a, b, c) a##b##c
#define JOIN(a, b, c) JOIN_(a, b, c)

// Loops over private arrays must be unrolled for those to stay in registers.
#define EACH(i, count) _Pragma("unroll") for (int i = 0; i < (count); i++)

// What a kernel's `DIVISOR` parameter divides is never negative.
#define DIVISOR(name) long name, long name##_magic, long name##_shift
#if SMALL
typedef int Offset;
#define QUOTIENT(a, name) ((int)((ulong)(uint)(a) * (uint)name##_magic >> (uint)name##_shift))
#else
typedef long Offset;
#define QUOTIENT(a, name) ((long)(a) / name)
#endif
#define REMAINDER(a, name) ((a) - QUOTIENT(a, name) * (Offset)name)

#define from_bits_uchar(bits) (uchar)(bits)
#define from_bits_char(bits) (char)(bits)
#define from_bits_ushort(bits) (ushort)(bits)
#define from_bits_short(bits) (short)(bits)
#define from_bits_uint(bits) (bits)
#define from_bits_int as_int
#define from_bits_long(bits) (long)(bits)
#define from_bits_ulong(bits) (ulong)(bits)
#define from_bits_double(bits) (double)(bits)
#define from_bits_float as_float
#define bits_of_uchar(value) (uint)(value)
#define bits_of_char(value) (uint)(uchar)(value)
#define bits_of_ushort(value) (uint)(value)
#define bits_of_short(value) (uint)(ushort)(value)
#define bits_of_uint(value) (value)
#define bits_of_int as_uint
#define bits_of_long(value) (uint)(value)
#define bits_of_ulong(value) (uint)(value)
#define bits_of_double(value) (uint)(value)
#define bits_of_float as_uint

// Element i of those that lie in a private array of words, and its bits in their place.
#define PER_WORD(T) (sizeof(T) < 4 ? 4 / (int)sizeof(T) : 1)
#define UNPACKED(T, words, i) JOIN(from_bits_, T, )((words)[(i) / PER_WORD(T)] >> (i) % PER_WORD(T) * 8 * (int)sizeof(T))
#define PACKED(T, value, i) (JOIN(bits_of_, T, )(value) << (i) % PER_WORD(T) * 8 * (int)sizeof(T))

// These move `count` elements between a private array and global memory. If `wide`, the address is a multiple of the
// widest of 16, 8 and 4 bytes that divides their size, and they move in such units.
#define UNIT(T, count) ((count) * sizeof(T) % 16 == 0 ? 4 : (count) * sizeof(T) % 8 == 0 ? 2 : 1)
#define IN_WORDS(T, count, wide) ((wide) && (count) > 1 && sizeof(T) < 8 && (count) * sizeof(T) % 4 == 0)

#define LOAD(T, values, from, count, wide) \
    if (IN_WORDS(T, count, wide)) { \
        EACH(unit_, (count) / PER_WORD(T) / UNIT(T, count)) { \
            const uint4 got_ = UNIT(T, count) == 4 ? ((global const uint4 *)(from))[unit_] \
                             : UNIT(T, count) == 2 ? ((global const uint2 *)(from))[unit_].xyxy \
                                                   : (uint4)(((global const uint *)(from))[unit_]); \
            const uint words_[4] = {got_.x, got_.y, got_.z, got_.w}; \
            EACH(i_, UNIT(T, count) * PER_WORD(T)) \
                (values)[unit_ * UNIT(T, count) * PER_WORD(T) + i_] = UNPACKED(T, words_, i_); \
        } \
    } else { \
        EACH(i_, count) \
            (values)[i_] = (from)[i_]; \
    }

#define STORE(T, to, values, count, wide) \
    if (IN_WORDS(T, count, wide)) { \
        EACH(unit_, (count) / PER_WORD(T) / UNIT(T, count)) { \
            uint words_[4] = {0, 0, 0, 0}; \
            EACH(i_, UNIT(T, count) * PER_WORD(T)) \
                words_[i_ / PER_WORD(T)] |= PACKED(T, (values)[unit_ * UNIT(T, count) * PER_WORD(T) + i_], i_); \
            if (UNIT(T, count) == 4) \
                ((global uint4 *)(to))[unit_] = (uint4)(words_[0], words_[1], words_[2], words_[3]); \
            else if (UNIT(T, count) == 2) \
                ((global uint2 *)(to))[unit_] = (uint2)(words_[0], words_[1]); \
            else \
                ((global uint *)(to))[unit_] = words_[0]; \
        } \
    } else { \
        EACH(i_, count) \
            (to)[i_] = (values)[i_]; \
    }

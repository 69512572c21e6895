// Stands in for kernels/linalg/mma.cl on a device without tensor cores, by PTX's definitions of those instructions.
// Lanes pass their registers to one another through local memory.

#include "common/half.cl"

#define OPEN_LOCAL_MEMORY(tiles) local uint passed[THREADS * 6];
#define SYNC_WARP() barrier(CLK_LOCAL_MEM_FENCE)

#define COPY_ASYNC(address, from, size) copy_chunk((local uchar *)tiles + (address), from, size)
#define COMMIT_COPIES()
#define WAIT_FOR_COPIES(pending)
#define LOAD_MATRICES(words, address) load_matrices(words, address, (local uchar *)tiles, passed, false)
#define LOAD_TRANSPOSED(words, address) load_matrices(words, address, (local uchar *)tiles, passed, true)
#define MULTIPLY(sums, a, b) multiply(sums, a, b, passed)

// A misaligned copy would fault.
static void copy_chunk(local uchar *to, global const uchar *from, int size)
{
    for (int i = 0; i < 16; i++)
        to[i] = (ulong)from % 16 ? 0x77 : i < size ? from[i] : 0;
}

static void load_matrices(uint *words, uint address, local uchar *tiles, local uint *passed, bool transposes)
{
    const int lane = get_local_id(0) % 32;
    local const uint *rows = passed + get_local_id(0) - lane;
    passed[get_local_id(0)] = address;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int matrix = 0; matrix < 4; matrix++) {
        words[matrix] = 0;
        for (int part = 0; part < 2; part++) {
            const int row = transposes ? lane % 4 * 2 + part : lane / 4, column = transposes ? lane / 4 : lane % 4 * 2 + part;
            words[matrix] |= (uint)((local const ushort *)(tiles + rows[8 * matrix + row]))[column] << 16 * part;
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
}

// The shape ends in the factors' types and the sum's, as in "bf16.f32" and "u8.s8.s32".
static SUM dot_words(uint a, uint b)
{
    const int end = sizeof(MMA_SHAPE) - 1;
    SUM total = 0;
    if (MMA_SHAPE[end - 3] == 's')
        for (int shift = 0; shift < 32; shift += 8)
            total += (MMA_SHAPE[end - 9] == 'u' ? (int)(uchar)(a >> shift) : (int)(char)(a >> shift)) * (char)(b >> shift);
    else
        for (int shift = 0; shift < 32; shift += 16)
            total += MMA_SHAPE[end - 8] == 'b' ? widen_bfloat(a >> shift) * widen_bfloat(b >> shift)
                                               : widen_half(a >> shift) * widen_half(b >> shift);
    return total;
}

static void multiply(SUM *sums, const uint *a, const uint *b, local uint *passed)
{
    const int lane = get_local_id(0) % 32;
    local uint *warp = passed + 6 * (get_local_id(0) - lane);
    for (int i = 0; i < 6; i++)
        warp[6 * lane + i] = i < 4 ? a[i] : b[i - 4];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int part = 0; part < 4; part++)
        for (int word = 0; word < 8; word++) {
            const int column = lane % 4 * 2 + part % 2;
            sums[part] += dot_words(warp[6 * (lane / 4 * 4 + word % 4) + part / 2 + word / 4 * 2],
                                    warp[6 * (4 * column + word % 4) + 4 + word / 4]);
        }
    barrier(CLK_LOCAL_MEM_FENCE);
}

#define EXCHANGE(x, bits) exchange(x, bits, passed)
static float exchange(float x, int bits, local uint *passed)
{
    passed[get_local_id(0)] = as_uint(x);
    barrier(CLK_LOCAL_MEM_FENCE);
    x = as_float(passed[get_local_id(0) ^ bits]);
    barrier(CLK_LOCAL_MEM_FENCE);
    return x;
}

static inline float2 unpack_halves(uint pair, bool is_bfloat)
{
    return is_bfloat ? (float2)(widen_bfloat(pair), widen_bfloat(pair >> 16)) : (float2)(widen_half(pair), widen_half(pair >> 16));
}

static inline uint pack_halves(float low, float high, bool is_bfloat)
{
    return is_bfloat ? narrow_bfloat(low) | (uint)narrow_bfloat(high) << 16 : narrow_half(low) | (uint)narrow_half(high) << 16;
}

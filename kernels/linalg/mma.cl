// NVIDIA's instructions for tensor cores, from compute capability 8.0 on. Addresses are bytes into local memory.
//
// Defines: MMA_SHAPE, the instruction's shape and types; MMA_SUM, the constraint of a sum's register.

#define OPEN_LOCAL_MEMORY(tiles) \
    uint local_base; \
    asm("cvt.u32.u64 %0, %1;" : "=r"(local_base) : "l"(tiles));

// Starts to copy the first `size` of 16 bytes, and sets the rest to zero. The second-level cache's bandwidth is the limit,
// so the copy goes through the first level, where neighbouring taps and work-groups find it again.
#define COPY_ASYNC(address, from, size) \
    asm volatile("cp.async.ca.shared.global [%0], [%1], 16, %2;" : : "r"(local_base + (address)), "l"(from), "r"(size) : "memory")
#define COMMIT_COPIES() asm volatile("cp.async.commit_group;" : : : "memory")
#define WAIT_FOR_COPIES(pending) asm volatile("cp.async.wait_group %0;" : : "n"(pending) : "memory")

// Loads four matrices of 8 rows of 16 bytes. Each lane gives a row's address, and gets one word of each matrix.
#define LOAD_MATRICES_AS(form, words, address) \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" form ".shared.b16 {%0, %1, %2, %3}, [%4];" \
                 : "=r"((words)[0]), "=r"((words)[1]), "=r"((words)[2]), "=r"((words)[3]) \
                 : "r"(local_base + (address)) : "memory")
#define LOAD_MATRICES(words, address) LOAD_MATRICES_AS("", words, address)
#define LOAD_TRANSPOSED(words, address) LOAD_MATRICES_AS(".trans", words, address)

// Adds the product of 16 rows and 8 columns, over 32 bytes of K.
#define MULTIPLY(sums, a, b) \
    asm("mma.sync.aligned." MMA_SHAPE " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
        : MMA_SUM((sums)[0]), MMA_SUM((sums)[1]), MMA_SUM((sums)[2]), MMA_SUM((sums)[3]) \
        : "r"((a)[0]), "r"((a)[1]), "r"((a)[2]), "r"((a)[3]), "r"((b)[0]), "r"((b)[1]))

#define SYNC_WARP() asm volatile("bar.warp.sync 0xffffffff;" : : : "memory")

// Returns the float of the lane whose number differs from this one's in these bits.
#define EXCHANGE(x, bits) exchange(x, bits)
static inline float exchange(float x, int bits)
{
    asm volatile("shfl.sync.bfly.b32 %0, %0, %1, 31, 0xffffffff;" : "+f"(x) : "r"(bits));
    return x;
}

static inline float2 unpack_halves(uint pair, bool is_bfloat)
{
    float low = as_float(pair << 16), high = as_float(pair & 0xffff0000u);
    if (!is_bfloat)
        asm("{ .reg .b16 l, h; mov.b32 {l, h}, %2; cvt.f32.f16 %0, l; cvt.f32.f16 %1, h; }" : "=f"(low), "=f"(high) : "r"(pair));
    return (float2)(low, high);
}

// Rounds two floats to float16 or bfloat16, with the first in the low half.
static inline uint pack_halves(float low, float high, bool is_bfloat)
{
    uint pair;
    if (is_bfloat)
        asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    else
        asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}

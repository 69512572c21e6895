// Where a chunk of 16 bytes lies in a tile in local memory. A row's chunks are permuted, so that eight rows never share a bank.

static inline uint chunk_address(int row, int chunk, int chunks)
{
    return 16 * (row * chunks + (chunk ^ (chunks == 4 ? row >> 1 & 3 : row & 7)));
}

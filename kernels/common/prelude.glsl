// What every shader starts with, after the arguments that _runtimes/gles/preamble.py declares.

layout(location = 0) uniform ivec3 first_item;  // a long dispatch comes in pieces
#define ITEM (first_item + ivec3(gl_GlobalInvocationID))

#define INFINITY intBitsToFloat(0x7F800000 | zero)

// A compiler may fuse and reorder float arithmetic, and ES 3.1 has no `precise`. It cannot see through this.
float rounded(float x) { return intBitsToFloat(floatBitsToInt(x) ^ zero); }

// It may also assume that there is no NaN.
bool is_nan(float x) { return (floatBitsToInt(x) & 0x7FFFFFFF) > 0x7F800000; }
bool is_finite(float x) { return (floatBitsToInt(x) & 0x7FFFFFFF) < 0x7F800000; }

int sum_of(ivec4 v) { return v.x + v.y + v.z + v.w; }

// The position of an element of a dense array.
ivec4 position_of(int element, ivec4 shape)
{
    int third = element / shape.w, second = third / shape.z, first = second / shape.y;
    return ivec4(first, second - first * shape.y, third - second * shape.z, element - third * shape.w);
}

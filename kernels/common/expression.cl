// Element-wise formulas, and copies by strides.
// A work-item makes SPAN elements of a row. Axis 1 runs over the rows, or if it has size 1 they follow one another along
// axis 0. `layout` has the sizes of the other axes, and then each array's strides, the output's first.
// A short last axis is folded into the one before it. Arrays that are not dense over both then unfold it by `period`.
// Defines: RESULT, the output's type; SPAN; AXES; PARAMETERS, the leaves; LOADS; FORMULA, in the primitives below;
// HAS_DOUBLE, if it uses that type.

#include "common/exact_math.cl"
#include "common/half.cl"
#include "common/math.cl"

// Signed overflow is undefined, so integers wrap as unsigned ones.
#define WRAPPING(T, a, op, b) ((T)((ulong)(a) op (ulong)(b)))

#define ARRAY(T, name) , global const T *restrict name, long name##_offset, long name##_stride, long name##_step
#define TABLE(T, name) , global const T *restrict name, long name##_offset

// The ways to load a leaf.
#define OPEN_LEAF(T, name, number) \
    T name##_values[SPAN]; \
    name += (Offset)name##_offset + find_row(layout, row, number);
#define DENSE(T, name, number) OPEN_LEAF(T, name, number) LOAD(T, name##_values, name + x, SPAN, true)
#define REPEATED(T, name, number) OPEN_LEAF(T, name, number) EACH(i, SPAN) name##_values[i] = *name;
#define STEPPED(T, name, number) OPEN_LEAF(T, name, number) EACH(i, SPAN) name##_values[i] = name[(x + i) * (Offset)name##_step];
#define FOLDED(T, name, number) \
    OPEN_LEAF(T, name, number) \
    EACH(i, SPAN) \
        name##_values[i] = name[QUOTIENT(x + i, period) * (Offset)name##_stride + REMAINDER(x + i, period) * (Offset)name##_step];

// Primitives that use an operand twice are functions, so that a chain of them does not double in length at each step.
#define EXTREMES(T) \
    static inline T minimum_##T(T a, T b) { return a < b || a != a ? a : b; } \
    static inline T maximum_##T(T a, T b) { return a > b || a != a ? a : b; }
EXTREMES(uchar) EXTREMES(char) EXTREMES(ushort) EXTREMES(short) EXTREMES(int) EXTREMES(long) EXTREMES(float)
EXTREMES(uint) EXTREMES(ulong)

#define ABS(T) static inline T abs_##T(T a) { return abs(a); }
ABS(uchar) ABS(char) ABS(ushort) ABS(short) ABS(uint) ABS(int) ABS(ulong) ABS(long)
#define abs_float fabs

#define SQUARE(T) static inline T square_##T(T a) { return a * a; }
SQUARE(int) SQUARE(long) SQUARE(float)

#ifdef HAS_DOUBLE
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
EXTREMES(double) SQUARE(double)
#define abs_double fabs

static inline double sigmoid_double(double x)
{
    const double e = exp(-fabs(x));
    return (x < 0.0 ? e : 1.0) / (1.0 + e);
}

static inline long cut_double_to_long(double x)
{
    return x != x ? 0 : x >= 0x1p63 ? LONG_MAX : x <= -0x1p63 ? LONG_MIN : (long)x;
}
#endif

static inline ulong unsigned_quotient(ulong a, ulong b)
{
    return b ? a / b : 0;
}

static inline int round_to_int(float x)
{
    return x == x ? convert_int_sat_rte(x) : 0;
}

// a / b to nearest, ties to even, and 0 if b is 0. A GPU's float division is not exact enough to decide the ties.
static inline int quotient(int a, int b)
{
    if (b == 0)
        return 0;
    const uint top = abs(a), bottom = abs(b), whole = top / bottom, twice_rest = 2 * (top - whole * bottom);
    const int size = whole + (twice_rest > bottom || (twice_rest == bottom && (whole & 1)));
    return (a < 0) != (b < 0) ? -size : size;
}

// The direction of (x, y), from 0 to 1, by the steps of cpu_variants/common/expression.py.
static inline float turns(float x, float y)
{
    const bool steep = fabs(y) > fabs(x);
    const float larger = steep ? fabs(y) : fabs(x);
    const float t = exact_divide(steep ? fabs(x) : fabs(y), larger < FLT_MIN ? FLT_MIN : larger), s = t * t;
    float angle = (((s * -0.0018651554f + 0.0083790785f) * (s * s) + (s * -0.018529844f + 0.030802906f)) * (s * s)
                   + (s * -0.052938566f + 0.15915132f)) * t;
    angle = steep ? 0.25f - angle : angle;
    angle = x < 0.0f ? 0.5f - angle : angle;
    return y < 0.0f ? 1.0f - angle : angle;
}

static inline Offset find_row(global const long *restrict layout, Offset row, int number)
{
    Offset offset = 0;
    EACH(i, AXES - 1) {
        const int axis = AXES - 1 - i;
        offset += row % (Offset)layout[axis] * (Offset)layout[(number + 1) * AXES + axis];
        row /= (Offset)layout[axis];
    }
    return AXES ? offset + row * (Offset)layout[(number + 1) * AXES] : 0;
}

// Makes `spans` vectors of SPAN elements in each row, from element `first`.
kernel void elementwise(global RESULT *restrict out, long out_offset, long first, DIVISOR(spans), long items, long rows,
                        DIVISOR(period), global const long *restrict layout, long layout_offset PARAMETERS)
{
    const Offset item = get_global_id(0), passed = AXES ? QUOTIENT(item, spans) : 0, row = get_global_id(1) + passed;
    if (item >= (Offset)items || get_global_id(1) >= rows)
        return;
    const Offset x = (Offset)first + (item - passed * (Offset)spans) * SPAN;
    layout += layout_offset;
    LOADS
    RESULT results[SPAN];
    EACH(i, SPAN)
        results[i] = FORMULA;
    out += (Offset)out_offset + find_row(layout, row, 0) + x;
    STORE(RESULT, out, results, SPAN, true)
}

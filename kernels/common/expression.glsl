// Element-wise formulas, and copies by strides.
// `sizes` has the size of each axis, and then each array's strides, the result's first.
// Defines: ARRAYS, with the result; FORMULA, which finds array n's element at `at[n]`.

#include "common/primitives.glsl"

RESULT result_at(int element, out int offset)
{
    int at[ARRAYS];
    for (int n = 0; n < ARRAYS; n++)
        at[n] = 0;
    for (int axis = axes - 1; axis >= 0; axis--) {
        int size = sizes(axis), rest = element / size;
        for (int n = 0; n < ARRAYS; n++)
            at[n] += (element - rest * size) * sizes((n + 1) * axes + axis);
        element = rest;
    }
    offset = at[0];
    return FORMULA;
}

#include "common/per_element.glsl"

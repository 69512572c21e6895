// Element-wise formulas, and copies by strides.
// `sides` has the length of each axis, and then each array's strides, the result's first.
// Defines: ARRAYS, with the result; FORMULA, which finds array n's element at `at[n]`.

#include "common/primitives.glsl"

RESULT result_at(int element, out int place)
{
    int at[ARRAYS];
    for (int n = 0; n < ARRAYS; n++)
        at[n] = 0;
    for (int axis = axes - 1; axis >= 0; axis--) {
        int side = sides(axis), rest = element / side;
        for (int n = 0; n < ARRAYS; n++)
            at[n] += (element - rest * side) * sides((n + 1) * axes + axis);
        element = rest;
    }
    place = at[0];
    return FORMULA;
}

#include "common/per_element.glsl"

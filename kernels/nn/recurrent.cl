// The steps of a recurrent layer, whose operands cpu_variants/nn/recurrent.py describes. Here nothing is padded, and the
// weights are (directions, hidden, gates * hidden), so that neighbouring work-items read neighbouring columns.
//
// A work-group takes one sequence of one direction: axis 1 runs over the batch, and axis 2 over the directions. Its items
// share the columns of each step's products, and then the hidden units. `products` has `gates + 1` rows for each group.
// Defines: GROUP_X.

#include "common/math.cl"

enum { SIGMOID, TANH, RELU, HARD_SIGMOID };
enum { RNN = 1, GRU = 3, LSTM = 4 };  // by their gates

#define BUFFER(T, name) global T *name, long name##_offset
#define EACH_SHARE(i, first, stop) for (int i = (first) + get_local_id(0); i < (stop); i += GROUP_X)

static inline float activate(float x, int kind, float clip)
{
    x = bounded(x, -clip, clip);
    if (kind == SIGMOID)
        return sigmoid(x);
    if (kind == TANH)
        return tanh(x);
    return kind == RELU ? bounded(x, 0.0f, INFINITY) : bounded(x * 0.2f + 0.5f, 0.0f, 1.0f);
}

static inline float column_product(global const float *row, global const float *column, int length, long stride)
{
    float sum = 0.0f;
    for (int k = 0; k < length; k++)
        sum = MULADD(row[k], column[k * stride], sum);
    return sum;
}

#define TOTAL(gate) (x[(gate) * units + u] + products[(gate) * units + u])
#define GATE(gate) activate(TOTAL(gate), gate_activation, clip)
#define LSTM_GATE(gate, cell) \
    activate(has_peepholes ? TOTAL(gate) + peepholes[(gate) * units + u] * (cell) : TOTAL(gate), gate_activation, clip)

kernel void recurrent(BUFFER(const float, inputs), BUFFER(const float, weights), BUFFER(const float, bias),
                      BUFFER(const float, peepholes), BUFFER(const long, lengths), BUFFER(float, state), BUFFER(float, out),
                      long steps, long batch, long directions, long hidden, long padded, long first_reversed,
                      long gate_activation, long candidate_activation, long output_activation, float clip, long has_peepholes,
                      long resets_first, long first_step, long stop, long gates, BUFFER(float, products))
{
    const long row = get_global_id(1), direction = get_global_id(2), length = min(lengths[lengths_offset + row], steps);
    const int units = hidden, columns = gates * hidden, first_columns = columns - resets_first * hidden;
    weights += weights_offset + direction * hidden * columns;
    bias += bias_offset + direction * columns;
    peepholes += peepholes_offset + direction * 3 * hidden;
    state += state_offset + (direction * batch + row) * hidden;
    products += products_offset + (direction * batch + row) * (columns + hidden);

    for (long step = first_step; step < stop; step++) {
        const long time = direction >= first_reversed && step < length ? length - 1 - step : step;
        global const float *x = inputs + inputs_offset + ((time * batch + row) * directions + direction) * columns;
        EACH_SHARE(j, 0, first_columns)
            products[j] = column_product(state, weights + j, units, columns) + bias[j];
        barrier(CLK_GLOBAL_MEM_FENCE);
        EACH_SHARE(u, 0, resets_first ? units : 0)
            products[columns + u] = GATE(1) * state[u];
        barrier(CLK_GLOBAL_MEM_FENCE);
        EACH_SHARE(j, first_columns, columns)
            products[j] = column_product(products + columns, weights + j, units, columns) + bias[j];
        barrier(CLK_GLOBAL_MEM_FENCE);
        EACH_SHARE(u, 0, units) {
            float result = 0.0f;
            if (step < length) {
                if (gates == LSTM) {
                    global float *cell = state + directions * batch * hidden + u;
                    const float candidate = activate(TOTAL(3), candidate_activation, clip);
                    *cell = LSTM_GATE(2, *cell) * *cell + LSTM_GATE(0, *cell) * candidate;
                    result = LSTM_GATE(1, *cell) * activate(*cell, output_activation, INFINITY);
                } else if (gates == GRU) {
                    const float remembered = products[2 * units + u] * (resets_first ? 1.0f : GATE(1)), update = GATE(0);
                    const float candidate = activate(x[2 * units + u] + remembered, candidate_activation, clip);
                    result = update * state[u] + (1.0f - update) * candidate;
                } else {
                    result = activate(TOTAL(0), candidate_activation, clip);
                }
                state[u] = result;
            }
            out[out_offset + ((time * directions + direction) * batch + row) * hidden + u] = result;
        }
        barrier(CLK_GLOBAL_MEM_FENCE);
    }
}

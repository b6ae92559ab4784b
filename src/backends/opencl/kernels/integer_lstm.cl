/* The fixed-point LSTM of ops/integer_lstm.c, without layer normalisation. MULTIPLIERS has the
 * input's, the hidden state's and the peephole's for each gate, and then the two of the output.
 * TABLES has the gates' sigmoid and tanh, and the cell's tanh, of every int16. */

#define SIGMOID 0
#define TANH 1
#define CELL_TANH 2
#define TO_INNER 12
#define TO_HIDDEN 13

INLINE long rounding_shift(long x, int shift) {
    return shift == 0 ? x : (x + (1L << (shift - 1)) - (x < 0)) >> shift;
}

INLINE int accumulate(PARAMETERS, int total, int x, int multiplier) {
    const int2 by = GET(MULTIPLIERS, 2, 2 * multiplier);
    const long raised = convert_int_sat(x * (1L << max(by.y, 0)));
    return convert_short_sat(total +
                             rounding_shift((raised * by.x + (1L << 30)) >> 31, max(-by.y, 0)));
}

INLINE int activate(PARAMETERS, int function, int x) {
    return GET(TABLES, 1, (function << 16) + (ushort)x);
}

INLINE int weigh(__global const short *weights, int rows, __global const int *x, int depth) {
    int total = 0;
    _Pragma("unroll 8") for (int place = 0; place < depth; place++) {
        total += weights[place * rows] * x[place];
    }
    return total;
}

INLINE int gate_of(PARAMETERS, __global const int *products, int row, int gate, int unit,
                   int cell) {
    const int index = FIRST_OF(gate) + unit;
    int x = accumulate(ARGUMENTS, 0, GET(GATES, 1, row * GATE_COUNT * UNITS + index), 3 * gate);
    x = accumulate(ARGUMENTS, x, products[index], 3 * gate + 1);
#if HAS_PEEPHOLES
    x = gate == CELL_GATE ? x
                          : accumulate(ARGUMENTS, x, GET(PEEPHOLES, 1, index) * cell, 3 * gate + 2);
#endif
    return activate(ARGUMENTS, gate == CELL_GATE ? TANH : SIGMOID, x);
}

/* Updates a unit's cell, and gives its output less the zero point. */
INLINE int step_unit(PARAMETERS, __global const int *products, int row, int unit,
                     __global int *cell) {
    const int forget = gate_of(ARGUMENTS, products, row, FORGET_GATE, unit, *cell);
    const int candidate = gate_of(ARGUMENTS, products, row, CELL_GATE, unit, *cell);
    const int input = GATE_COUNT < 4 ? SHRT_MAX - forget
                                     : gate_of(ARGUMENTS, products, row, INPUT_GATE, unit, *cell);
    const int next = rounding_shift(forget * *cell, 15) +
                     rounding_shift(input * candidate, 15 + CELL_INTEGER_BITS);
    *cell = clamp(next, -CELL_LIMIT, min(CELL_LIMIT, SHRT_MAX));
    const int output = gate_of(ARGUMENTS, products, row, OUTPUT_GATE, unit, *cell);
    const int x =
        accumulate(ARGUMENTS, 0, output * activate(ARGUMENTS, CELL_TANH, *cell), TO_INNER);
    return clamp(x, SEQUENCE_LOWEST - INNER_ZERO, SEQUENCE_HIGHEST - INNER_ZERO);
}

INLINE int hidden_of(PARAMETERS, __global const int *inner, int index) {
#if HAS_PROJECTION
    uint total = weigh(PROJECTION_DATA + index, OUTPUTS, inner, UNITS);
#if HAS_PROJECTION_BIAS
    total += GET(PROJECTION_BIAS, 1, index);
#endif
    return clamp(accumulate(ARGUMENTS, 0, total, TO_HIDDEN),
                 max(SEQUENCE_LOWEST, -HIDDEN_LIMIT) - SEQUENCE_ZERO,
                 min(SEQUENCE_HIGHEST, HIDDEN_LIMIT) - SEQUENCE_ZERO);
#else
    return inner[index] + INNER_ZERO - SEQUENCE_ZERO;
#endif
}

__kernel void run(KERNEL_PARAMETERS) {
    const int item = get_group_id(0);
    const int length = length_of(ARGUMENTS, item);
    __global int *hidden = WORK_DATA + item * WORK_STEP;
    __global int *cell = hidden + OUTPUTS;
    __global int *inner = cell + UNITS;
    __global int *products = inner + UNITS;
    EACH (index, OUTPUTS) {
        hidden[index] = GET(HIDDEN, 1, item * OUTPUTS + index) - HIDDEN_ZERO;
    }
    EACH (unit, UNITS) {
        cell[unit] = GET(FIRST_CELL, 1, item * UNITS + unit);
    }
    for (int step = 0; step < length; step++) {
        const int row = row_of(ARGUMENTS, item, step, length);
        SYNCHRONIZE();
        EACH (index, GATE_COUNT * UNITS) {
            products[index] = weigh(WEIGHTS_DATA + index, GATE_COUNT * UNITS, hidden, OUTPUTS);
        }
        SYNCHRONIZE();
        EACH (unit, UNITS) {
            inner[unit] = step_unit(ARGUMENTS, products, row, unit, cell + unit);
        }
        SYNCHRONIZE();
        EACH (index, OUTPUTS) {
            hidden[index] = hidden_of(ARGUMENTS, inner, index);
            PUT(SEQUENCE, 1, row * OUTPUTS + index, hidden[index] + SEQUENCE_ZERO);
        }
    }
    clear_past(ARGUMENTS, item, length);
    EACH (index, OUTPUTS) {
        PUT(LAST_HIDDEN, 1, item * OUTPUTS + index, hidden[index] + SEQUENCE_ZERO);
    }
    EACH (unit, UNITS) {
        PUT(LAST_CELL, 1, item * UNITS + unit, cell[unit]);
    }
}

/* Simple, GRU and LSTM cells in float32, as ops/recurrence.c defines them. Weights lie transposed,
 * so that neighbouring work-items read neighbours. */

#define SIMPLE 0
#define GRU 1
#define GRU_RESET_AFTER 2

typedef struct state {
    __global float *hidden;
    __global float *cell;
    __global float *inner;
    __global float *gates;
} state;

INLINE float weigh(__global const float *weights, int rows, __global const float *x, int depth) {
    float total = 0;
    _Pragma("unroll 8") for (int place = 0; place < depth; place++) {
        total = mad(weights[place * rows], x[place], total);
    }
    return total;
}

INLINE float clip(float x, float limit) {
    return limit > 0 ? bounded(x, -limit, limit) : x;
}

#define OF_GATES(x) activation_0(ARGUMENTS, clip(x, GATE_CLIP), 0)
#define OF_CANDIDATE(x) activation_1(ARGUMENTS, clip(x, GATE_CLIP), 0)

#if CELL == SIMPLE
INLINE void step_cell(PARAMETERS, state at, int row) {
    EACH (unit, UNITS) {
        at.hidden[unit] = OF_GATES(at.gates[unit] + LOAD(GATES, 1, row + unit));
    }
}
#elif CELL == GRU || CELL == GRU_RESET_AFTER
INLINE void step_cell(PARAMETERS, state at, int row) {
    EACH (unit, UNITS) {
        const float reset = OF_GATES(at.gates[UNITS + unit] + LOAD(GATES, 1, row + UNITS + unit));
        at.inner[unit] = CELL == GRU ? reset * at.hidden[unit] : reset;
    }
    SYNCHRONIZE();
    EACH (unit, UNITS) {
        float candidate = CELL == GRU
                              ? weigh(WEIGHTS_DATA + 2 * UNITS + unit, 3 * UNITS, at.inner, UNITS)
                              : at.gates[2 * UNITS + unit];
#if HAS_CANDIDATE_BIAS
        candidate += LOAD(CANDIDATE_BIAS, 1, unit);
#endif
        candidate *= CELL == GRU ? 1 : at.inner[unit];
        candidate = OF_CANDIDATE(candidate + LOAD(GATES, 1, row + 2 * UNITS + unit));
        const float update = OF_GATES(at.gates[unit] + LOAD(GATES, 1, row + unit));
        at.hidden[unit] = (1 - update) * candidate + update * at.hidden[unit];
    }
}
#else
/* Adds the input and any peephole to the gates from `first` up to `end`. */
INLINE void add_inputs(PARAMETERS, state at, int row, int first, int end) {
    for (int gate = first; gate < end; gate++) {
        EACH (unit, UNITS) {
            const int index = FIRST_OF(gate) + unit;
            at.gates[index] += LOAD(GATES, 1, row + index);
#if HAS_PEEPHOLES
            at.gates[index] += gate == CELL_GATE ? 0 : LOAD(PEEPHOLES, 1, index) * at.cell[unit];
#endif
        }
    }
    SYNCHRONIZE();
}

/* A gate before its activation. */
INLINE float gate_of(PARAMETERS, state at, int gate, int unit) {
    __global const float *values = at.gates + FIRST_OF(gate);
#if HAS_NORM_SCALE
    float mean = 0;
    float squares = 0;
    for (int index = 0; index < UNITS; index++) {
        mean += values[index];
    }
    mean /= UNITS;
    for (int index = 0; index < UNITS; index++) {
        squares += (values[index] - mean) * (values[index] - mean);
    }
    float x = (values[unit] - mean) * rsqrt(squares / UNITS + 1e-8f) *
              LOAD(NORM_SCALE, 1, FIRST_OF(gate) + unit);
#if HAS_NORM_BIAS
    x += LOAD(NORM_BIAS, 1, FIRST_OF(gate) + unit);
#endif
    return x;
#else
    return values[unit];
#endif
}

INLINE void step_cell(PARAMETERS, state at, int row) {
    add_inputs(ARGUMENTS, at, row, 4 - GATE_COUNT, OUTPUT_GATE);
    EACH (unit, UNITS) {
        const float forget = OF_GATES(gate_of(ARGUMENTS, at, FORGET_GATE, unit));
        const float input =
            GATE_COUNT < 4 ? 1 - forget : OF_GATES(gate_of(ARGUMENTS, at, INPUT_GATE, unit));
        const float candidate = OF_CANDIDATE(gate_of(ARGUMENTS, at, CELL_GATE, unit));
        at.cell[unit] = clip(forget * at.cell[unit] + input * candidate, CELL_CLIP);
    }
    add_inputs(ARGUMENTS, at, row, OUTPUT_GATE, 4);
    EACH (unit, UNITS) {
        at.inner[unit] = activation_2(ARGUMENTS, at.cell[unit], 0) *
                         OF_GATES(gate_of(ARGUMENTS, at, OUTPUT_GATE, unit));
    }
    SYNCHRONIZE();
    EACH (index, OUTPUTS) {
#if HAS_PROJECTION
        float x = weigh(PROJECTION_DATA + index, OUTPUTS, at.inner, UNITS);
#else
        float x = at.inner[index];
#endif
#if HAS_PROJECTION_BIAS
        x += LOAD(PROJECTION_BIAS, 1, index);
#endif
        at.hidden[index] = HAS_PROJECTION ? clip(x, PROJECTION_CLIP) : x;
    }
}
#endif

__kernel void run(KERNEL_PARAMETERS) {
    const int item = get_group_id(0);
    const int length = length_of(ARGUMENTS, item);
    __global float *work = WORK_DATA + item * WORK_STEP;
    const state at = {work, work + OUTPUTS, work + OUTPUTS + UNITS, work + OUTPUTS + 2 * UNITS};
    EACH (index, OUTPUTS) {
        at.hidden[index] = LOAD(HIDDEN, 1, item * OUTPUTS + index);
    }
#if HAS_FIRST_CELL
    EACH (unit, UNITS) {
        at.cell[unit] = LOAD(FIRST_CELL, 1, item * UNITS + unit);
    }
#endif
    for (int step = 0; step < length; step++) {
        const int row = row_of(ARGUMENTS, item, step, length);
        SYNCHRONIZE();
        EACH (index, (GATE_COUNT - (CELL == GRU)) * UNITS) {
            at.gates[index] = weigh(WEIGHTS_DATA + index, GATE_COUNT * UNITS, at.hidden, OUTPUTS);
        }
        SYNCHRONIZE();
        step_cell(ARGUMENTS, at, row * GATE_COUNT * UNITS);
        EACH (index, OUTPUTS) {
            STORE(SEQUENCE, 1, row * OUTPUTS + index, at.hidden[index]);
        }
    }
    clear_past(ARGUMENTS, item, length);
    EACH (index, OUTPUTS) {
        STORE(LAST_HIDDEN, 1, item * OUTPUTS + index, at.hidden[index]);
    }
#if HAS_FIRST_CELL
    EACH (unit, UNITS) {
        STORE(LAST_CELL, 1, item * UNITS + unit, at.cell[unit]);
    }
#endif
}

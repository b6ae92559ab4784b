/* The time steps of RECURRENCE and INTEGER_LSTM, written once.
 *
 * A back end calls ulna_run_recurrence or ulna_run_integer_lstm with its own kernels for the few
 * loops that take the time. Everything else about a cell stays here.
 */
#ifndef ULNA_OPS_RECURRENCE_H
#define ULNA_OPS_RECURRENCE_H

#include "ops/fixed_point.h"
#include "ops/primitive.h"

enum { ULNA_SEQUENCE, ULNA_LAST_HIDDEN, ULNA_LAST_CELL };

/* y[batch, rows] = x[batch, depth] times the transpose of some rows of a weight matrix. The rows
 * are all that it has, except that ULNA_CELL_GRU takes its first two gates and its third in turn.
 */
typedef struct ulna_recurrent_product {
    ulna_recurrence_input weights; /* ULNA_RECURRENCE_WEIGHTS or ULNA_RECURRENCE_PROJECTION */
    size_t first_row;
    size_t rows;
    size_t depth;
    size_t batch;
} ulna_recurrent_product;

typedef struct ulna_recurrence_kernels {
    void (*multiply)(const void *user, const ulna_recurrent_product *product, const float *x,
                     float *y);
    void (*activate)(const void *user, const ulna_unary_attributes *function, float *values,
                     size_t count);
    const void *user;
} ulna_recurrence_kernels;

/* The evaluation's scratch must have this size. The weights' data is left to the kernels. */
size_t ulna_recurrence_scratch_size(const ulna_node *node);
ulna_status ulna_run_recurrence(const ulna_evaluation *evaluation,
                                const ulna_recurrence_kernels *kernels);

/* Each must give exactly what fixed_point.h defines. */
typedef struct ulna_integer_lstm_kernels {
    /* x comes less its zero point, and the weights count less theirs. */
    void (*multiply)(const void *user, const ulna_recurrent_product *product, const int16_t *x,
                     int32_t *y);
    void (*activate)(const void *user, ulna_fixed_function function, int16_t *values, size_t count);
    void (*accumulate)(ulna_multiplier multiplier, const int32_t *sums, int16_t *totals,
                       size_t count); /* may be ulna_accumulate_rescaled */
    const void *user;
} ulna_integer_lstm_kernels;

/* The three functions that a node asks of `activate`, which a table of each can serve. */
enum { ULNA_GATE_INTEGER_BITS = 3 };
#define ULNA_GATE_SIGMOID ((ulna_fixed_function){false, ULNA_GATE_INTEGER_BITS})
#define ULNA_GATE_TANH ((ulna_fixed_function){true, ULNA_GATE_INTEGER_BITS})
ulna_fixed_function ulna_cell_tanh(const ulna_node *node);

typedef struct ulna_gate_multipliers {
    ulna_multiplier input;
    ulna_multiplier recurrent;
    ulna_multiplier peephole;
    ulna_multiplier norm;
    int64_t flat_variance; /* stands in for one that rounds to 0 */
} ulna_gate_multipliers;

/* The numbers that an INTEGER_LSTM's scales and clips come to. */
typedef struct ulna_lstm_constants {
    ulna_gate_multipliers gates[ULNA_GATE_COUNT];
    ulna_multiplier to_inner;
    ulna_multiplier to_hidden;
    int32_t inner_zero_point;
    int32_t cell_limit;
    int32_t projection_limit;
} ulna_lstm_constants;

ulna_lstm_constants ulna_lstm_constants_of(const ulna_node *node);

size_t ulna_integer_lstm_scratch_size(const ulna_node *node);
ulna_status ulna_run_integer_lstm(const ulna_evaluation *evaluation,
                                  const ulna_integer_lstm_kernels *kernels);

/* ---- What the two primitives share ---- */

typedef struct ulna_recurrence_sizes {
    size_t steps;
    size_t batch;
    size_t gates;
    size_t units;
    size_t outputs;
} ulna_recurrence_sizes;

ulna_recurrence_sizes ulna_recurrence_sizes_of(const ulna_node *node);

/* Which of a node's gates an LSTM's gate is. */
static inline size_t ulna_gate_place(const ulna_recurrence_sizes *sizes, ulna_gate gate) {
    return gate + sizes->gates - ULNA_GATE_COUNT;
}

/* An input's data, or null if it is absent. */
const void *ulna_recurrence_data(const ulna_evaluation *evaluation, ulna_recurrence_input input);

/* Checks the lengths, starts the last states as the first, and fills with zeros a sequence that the
 * steps may not cover. */
ulna_status ulna_start_recurrence(const ulna_evaluation *evaluation);

/* The row of the sequences that one item of the batch reads and writes at a step. False if the item
 * has ended. */
bool ulna_recurrence_row(const ulna_evaluation *evaluation, const ulna_recurrence_sizes *sizes,
                         size_t step, size_t item, size_t *row);

size_t ulna_count_recurrence_outputs(const ulna_node *node);
void ulna_default_recurrence_encodings(const ulna_node *node);
ulna_status ulna_infer_recurrence(const ulna_node *node, ulna_error *error);
uint64_t ulna_recurrence_multiply_adds(const ulna_node *node);

#endif

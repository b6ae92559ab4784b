/* Running a chain of element-wise steps. */
#include "backends/cpu/chain.h"

#include <math.h>

#include "ops/elementwise.h"

typedef struct chain_state {
    ulna_reader readers[ULNA_MOST_OPERANDS];
    alignas(ULNA_ALIGNMENT) float results[ULNA_BLOCK];
    uint16_t encoded[ULNA_BLOCK];
    const ulna_chain *chain;
    ulna_tensor target;
    bool combines_bytes;
    bool needs_no_room;
    size_t origin;
    size_t first; /* of the block */
    size_t count;
    const float *last_result;
} chain_state;

static const float *argument(chain_state *state, const ulna_step *step, size_t index) {
    const size_t source = step->arguments[index];
    return source == ULNA_LAST_RESULT
               ? state->last_result
               : ulna_reader_get(&state->readers[source], state->first, state->count);
}

void ulna_apply_unary(const ulna_kernels *kernels, const ulna_unary_attributes *unary,
                      const float *x, size_t count, float *results) {
    const ulna_unary_kernel kernel = kernels->elementwise->unary[unary->function];
    if (kernel != nullptr) {
        kernel(unary, x, count, results);
        return;
    }
    for (size_t index = 0; index < count; index++) {
        results[index] = (float)ulna_unary_real(unary, x[index]);
    }
}

static void apply_binary(chain_state *state, const ulna_step *step, float *results) {
    const ulna_binary_kernel kernel = state->chain->kernels->elementwise->binary[step->binary];
    const float *a = argument(state, step, 0);
    const float *b = argument(state, step, 1);
    if (kernel != nullptr) {
        kernel(a, b, state->count, results);
        return;
    }
    for (size_t index = 0; index < state->count; index++) {
        results[index] = (float)ulna_binary_real(step->binary, a[index], b[index]);
    }
}

static void round_to(chain_state *state, const ulna_tensor *encoding, float *results) {
    ulna_tensor encoded = *encoding;
    encoded.data = state->encoded;
    state->chain->kernels->coding->encode(&encoded, 0, state->count, state->last_result);
    state->chain->kernels->coding->decode(&encoded, 0, state->count, results);
}

static void apply_step(chain_state *state, const ulna_step *step, float *results) {
    switch (step->kind) {
    case ULNA_STEP_UNARY:
        ulna_apply_unary(state->chain->kernels, &step->unary, state->last_result, state->count,
                         results);
        break;
    case ULNA_STEP_BINARY:
        apply_binary(state, step, results);
        break;
    case ULNA_STEP_SELECT:
        state->chain->kernels->elementwise->select(argument(state, step, 0),
                                                   argument(state, step, 1),
                                                   argument(state, step, 2), state->count, results);
        break;
    default:
        round_to(state, step->encoding, results);
    }
    state->last_result = results;
}

/* Only the last step writes the target, which may therefore be any dense operand's memory. */
static void run_block(chain_state *state) {
    const ulna_chain *chain = state->chain;
    const size_t first = state->first - state->origin;
    float *direct =
        state->target.type == ULNA_FLOAT32 ? (float *)state->target.data + first : nullptr;
    state->last_result = ulna_reader_get(&state->readers[0], first, state->count);
    for (size_t index = 0; index < chain->step_count; index++) {
        const bool is_last = index + 1 == chain->step_count;
        apply_step(state, &chain->steps[index],
                   is_last && direct != nullptr ? direct : state->results);
    }
    if (state->last_result != direct) {
        chain->kernels->coding->encode(&state->target, first, state->count, state->last_result);
    }
}

static bool is_quantized_bytes(const ulna_tensor *tensor) {
    return (tensor->type == ULNA_INT8 || tensor->type == ULNA_UINT8) &&
           tensor->quantization.count == 1;
}

static bool is_dense_bytes(const ulna_broadcast *operand) {
    return is_quantized_bytes(&operand->slot.tensor) && ulna_broadcast_is_dense(operand);
}

/* Residual adds and gates, which are most of what 8-bit networks do element by element. */
static bool combines_bytes(const ulna_chain *chain) {
    const ulna_step *steps = chain->steps;
    const bool only_clamps = chain->step_count == 2 && steps[1].kind == ULNA_STEP_UNARY &&
                             steps[1].unary.function == ULNA_CLAMP &&
                             steps[1].unary.alpha <= steps[1].unary.beta;
    return is_quantized_bytes(&chain->target.tensor) && chain->operand_count == 2 &&
           (chain->step_count == 1 || only_clamps) && steps[0].kind == ULNA_STEP_BINARY &&
           (steps[0].binary == ULNA_ADD || steps[0].binary == ULNA_MULTIPLY) &&
           (is_dense_bytes(&chain->operands[0]) || is_dense_bytes(&chain->operands[1]));
}

static void combine_bytes(chain_state *state, size_t first, size_t length) {
    const ulna_chain *chain = state->chain;
    const size_t dense = is_dense_bytes(&chain->operands[0]) ? 0 : 1;
    ulna_reader *reader = &state->readers[1 - dense];
    ulna_tensor bytes = state->readers[dense].tensor;
    ulna_tensor target = state->target;
    const bool is_direct = is_dense_bytes(reader->broadcast) && reader->tensor.type == bytes.type;
    ulna_tensor other = is_direct ? reader->tensor : (ulna_tensor){.type = ULNA_FLOAT32};
    const ulna_unary_attributes clamp =
        chain->step_count == 2 ? chain->steps[1].unary
                               : (ulna_unary_attributes){ULNA_CLAMP, -INFINITY, INFINITY};
    const ulna_byte_arithmetic arithmetic = {
        chain->steps[0].binary == ULNA_MULTIPLY, &bytes, &other, &target, clamp.alpha, clamp.beta};
    for (size_t done = first, count = 0; done < first + length; done += count) {
        count = is_direct ? length : ulna_min_size(ULNA_BLOCK, first + length - done);
        bytes.data = (uint8_t *)state->readers[dense].tensor.data + done;
        other.data = is_direct ? (uint8_t *)reader->tensor.data + done
                               : (void *)ulna_reader_get(reader, done, count);
        target.data = (uint8_t *)state->target.data + done;
        chain->kernels->coding->combine(&arithmetic, count);
    }
}

/* One step between dense floats holds nothing back, so it takes any number of them at once. */
static bool needs_no_room(const ulna_chain *chain) {
    bool is_direct = chain->step_count == 1 && chain->steps[0].kind != ULNA_STEP_ROUND &&
                     chain->target.tensor.type == ULNA_FLOAT32;
    for (size_t index = 0; is_direct && index < chain->operand_count; index++) {
        is_direct = chain->operands[index].slot.tensor.type == ULNA_FLOAT32 &&
                    ulna_broadcast_is_dense(&chain->operands[index]);
    }
    return is_direct;
}

static void run_elements(chain_state *state, size_t first, size_t length) {
    const ulna_chain *chain = state->chain;
    if (chain->table != nullptr) {
        chain->kernels->coding->look_up(chain->table,
                                        (const uint8_t *)state->readers[0].tensor.data + first,
                                        length, (uint8_t *)state->target.data + first);
        return;
    }
    if (state->combines_bytes) {
        combine_bytes(state, first, length);
        return;
    }
    const size_t block = state->needs_no_room ? length : ULNA_BLOCK;
    for (size_t done = 0; done < length; done += block) {
        state->first = first + done;
        state->count = ulna_min_size(block, length - done);
        run_block(state);
    }
}

static void merge_if_adjacent(size_t *length, ulna_span *span) {
    if (span->stride == *length) {
        *length *= span->count;
        span->count = 1;
    }
}

void ulna_chain_run(const ulna_chain *chain, const ulna_frame *frame, ulna_chain_range range) {
    chain_state state;
    state.chain = chain;
    state.combines_bytes = combines_bytes(chain);
    state.needs_no_room = needs_no_room(chain);
    state.origin = range.origin;
    state.target = ulna_slot_tensor(&chain->target, frame);
    ulna_reader_start(&state.readers[0], chain->kernels, &chain->operands[0], frame, ULNA_FLOAT32);
    for (size_t index = 1; index < chain->operand_count; index++) {
        ulna_reader_start(&state.readers[index], chain->kernels, &chain->operands[index], frame,
                          ULNA_FLOAT32);
    }
    merge_if_adjacent(&range.length, &range.inner);
    if (range.inner.count == 1) {
        merge_if_adjacent(&range.length, &range.outer);
    }
    for (size_t outer = 0; outer < range.outer.count; outer++) {
        for (size_t inner = 0; inner < range.inner.count; inner++) {
            run_elements(&state,
                         range.first + outer * range.outer.stride + inner * range.inner.stride,
                         range.length);
        }
    }
}

void ulna_chain_run_on(const ulna_chain *chain, const ulna_frame *frame, void *elements,
                       size_t first, size_t count) {
    if (chain != nullptr) {
        ulna_frame own = *frame;
        own.outputs = &(ulna_tensor){.data = elements};
        ulna_chain_run(chain, &own, (ulna_chain_range){first, count, {1}, {1}, first});
    }
}

/* Attention and its kin, spelled as exporters spell them, so that one fusion serves both. */
#include <math.h>

#include "formats/onnx/lowering.h"

enum { QUERY, KEY, VALUE, MASK, PAST_KEY, PAST_VALUE, KEY_LENGTHS };

/* From [batch, time, heads * size] to [batch, time, heads, size]. */
static ulna_value *split_heads(ulna_onnx_call *call, ulna_value *x, int32_t heads) {
    ulna_value *size = divide(call, dimension(call, x, 2), list(call, heads));
    return regroup(call, x, join(call, 0, list(call, 0, 0, heads), size));
}

static ulna_value *merge_heads(ulna_onnx_call *call, ulna_value *x) {
    return regroup(call, x,
                   join(call, 0, list(call, 0, 0), product_of(call, dimensions(call, x, 2, 4))));
}

static ulna_value *swap_time_and_heads(ulna_onnx_call *call, ulna_value *x) {
    return transpose(call, x, list(call, 0, 2, 1, 3));
}

/* Repeats each of x's heads, which are its axis 1, to make as many as `like` has. */
static ulna_value *share_heads(ulna_onnx_call *call, ulna_value *x, ulna_value *like) {
    const int64_t heads = ulna_onnx_known_size(x, 1);
    if (heads != ULNA_UNKNOWN && heads == ulna_onnx_known_size(like, 1)) {
        return x;
    }
    ulna_value *scaled_places = multiply(call, places(call, like, 1), dimension(call, x, 1));
    return gather(call, x, 1, divide(call, scaled_places, dimension(call, like, 1)));
}

static ulna_value *scale_scores(ulna_onnx_call *call, ulna_value *scores, ulna_value *query,
                                bool has_scale) {
    if (has_scale) {
        return scaled(call, scores, ulna_onnx_real(call, "scale", 1));
    }
    ulna_value *size = cast(call, as_scalar(call, dimension(call, query, -1)), type_of(scores));
    return multiply(call, scores, unary(call, ULNA_RSQRT, size));
}

static ulna_value *score(ulna_onnx_call *call, ulna_value *query, ulna_value *key) {
    ulna_value *products = matmul_transposed(call, query, key);
    return scale_scores(call, products, query, ulna_onnx_find(call, "scale") != nullptr);
}

static ulna_value *weigh(ulna_onnx_call *call, ulna_value *weights, ulna_value *value) {
    return matmul(call, weights, share_heads(call, cast(call, value, type_of(weights)), weights));
}

/* ---- Attention ---- */

enum { SCORES_OUTPUT = 3, BLOCK_ROWS = 256, MOST_ROWS_AT_ONCE = 1024 };

/* A null bias stands for zeros. */
static ulna_value *restrict_bias(ulna_onnx_call *call, ulna_value *bias, ulna_value *is_allowed) {
    ulna_value *like = input(call, QUERY);
    return where(call, is_allowed, bias == nullptr ? number(call, 0, like) : bias,
                 number(call, -INFINITY, like));
}

static ulna_value *given_bias(ulna_onnx_call *call, ulna_value *key, ulna_value *rows) {
    ulna_value *mask = input(call, MASK);
    if (mask == nullptr) {
        return nullptr;
    }
    if (rows != nullptr && rank_of(mask) >= 2) {
        ulna_value *last = with_number(call, ULNA_SUBTRACT, dimension(call, mask, -2), 1);
        mask = gather(call, mask, -2, binary(call, ULNA_MINIMUM, rows, last));
    }
    mask = type_of(mask) == ULNA_BOOL ? restrict_bias(call, nullptr, mask)
                                      : cast(call, mask, type_of(input(call, QUERY)));
    if (call->scope->opset < 24) {
        return mask;
    }
    /* A mask that is too short hides the remaining keys. */
    const ulna_onnx_padding padding = {
        .before = list(call, 0),
        .after = subtract(call, dimension(call, key, 2), dimension(call, mask, -1)),
        .axes = list(call, -1),
        .value = number(call, -INFINITY, mask)};
    return ulna_onnx_pad(call, mask, padding);
}

/* How far back or ahead a query sees; negative for no limit. */
static int32_t left_reach(ulna_onnx_call *call) {
    return ulna_onnx_integer(call, "left_window_size", -1);
}

static int32_t right_reach(ulna_onnx_call *call) {
    return ulna_onnx_flag(call, "is_causal", false)
               ? 0
               : ulna_onnx_integer(call, "right_window_size", -1);
}

/* What is added to those rows of the scores, or with null rows to all. null stands for zeros. */
static ulna_value *attention_bias(ulna_onnx_call *call, ulna_value *rows) {
    ulna_value *query = input(call, QUERY);
    ulna_value *key = input(call, KEY);
    ulna_value *bias = given_bias(call, key, rows);
    ulna_value *keys = places(call, key, 2);
    ulna_value *queries = unsqueeze(call, rows != nullptr ? rows : places(call, query, 2), 1);
    if (input(call, PAST_KEY) != nullptr) {
        queries = add(call, queries, dimension(call, input(call, PAST_KEY), 2));
    } else if (input(call, KEY_LENGTHS) != nullptr) {
        ulna_value *lengths = reshape(call, input(call, KEY_LENGTHS), list(call, -1, 1, 1, 1));
        queries = add(call, queries, subtract(call, lengths, dimension(call, query, 2)));
        bias = restrict_bias(call, bias, binary(call, ULNA_LESS, keys, lengths));
    }
    const int32_t left = left_reach(call);
    const int32_t right = right_reach(call);
    if (left >= 0) {
        ulna_value *first = with_number(call, ULNA_SUBTRACT, queries, left);
        bias = restrict_bias(call, bias, binary(call, ULNA_GREATER_EQUAL, keys, first));
    }
    if (right >= 0) {
        ulna_value *last = with_number(call, ULNA_ADD, queries, right);
        bias = restrict_bias(call, bias, binary(call, ULNA_LESS_EQUAL, keys, last));
    }
    return bias;
}

/* A query that may see no key gives zeros, where softmax gave NaN. */
static ulna_value *silence_blind_queries(ulna_onnx_call *call, ulna_value *x, ulna_value *bias) {
    if (input(call, MASK) == nullptr && input(call, KEY_LENGTHS) == nullptr &&
        left_reach(call) < 0) {
        return x;
    }
    ulna_value *largest = reduce(call, ULNA_REDUCE_MAXIMUM, bias, list(call, -1), true);
    return where(call, with_number(call, ULNA_EQUAL, largest, -INFINITY), number(call, 0, x), x);
}

/* As [batch, heads, time, size], after any past. */
static ulna_value *attention_operand(ulna_onnx_call *call, size_t index, bool is_packed,
                                     ulna_value *past) {
    ulna_value *x = input(call, index);
    if (is_packed) {
        const int32_t heads =
            ulna_onnx_positive(call, index == QUERY ? "q_num_heads" : "kv_num_heads");
        x = swap_time_and_heads(call, split_heads(call, x, heads));
    }
    return past == nullptr ? x : join(call, 2, past, x);
}

static bool has_packed_heads(ulna_onnx_call *call, const char *count_name) {
    const int32_t rank = rank_of(input(call, 0));
    return rank == ULNA_UNKNOWN ? ulna_onnx_flag(call, count_name, false) : rank == 3;
}

/* For those queries, or with null rows for all. */
static ulna_value *attend(ulna_onnx_call *call, ulna_value *rows) {
    enum { SCORED, CAPPED, BIASED, NORMALIZED, STAGE_COUNT };
    ulna_value *query = input(call, QUERY);
    query = rows == nullptr ? query : gather(call, query, 2, rows);
    ulna_value *bias = attention_bias(call, rows);
    const float cap = ulna_onnx_real(call, "softcap", 0);
    ulna_value *stages[STAGE_COUNT] = {score(call, query, input(call, KEY))};
    stages[CAPPED] = cap > 0 ? shaped_unary(call, ULNA_SCALED_TANH, stages[SCORED], cap, 1 / cap)
                             : stages[SCORED];
    stages[BIASED] = bias == nullptr ? stages[CAPPED] : add(call, stages[CAPPED], bias);
    stages[NORMALIZED] = softmax(call, stages[BIASED], -1, false);
    ulna_value *result = matmul(call, stages[NORMALIZED], input(call, VALUE));
    if (wants_output(call, SCORES_OUTPUT)) {
        const int32_t stage = ulna_onnx_integer(call, "qk_matmul_output_mode", SCORED);
        stages[NORMALIZED] = silence_blind_queries(call, stages[NORMALIZED], bias);
        set_output(call, SCORES_OUTPUT,
                   stage >= 0 && stage < STAGE_COUNT
                       ? stages[stage]
                       : invalid(call, "qk_matmul_output_mode must be from 0 to 3"));
    }
    return silence_blind_queries(call, result, bias);
}

/* The same call, as a body sees it. */
static ulna_onnx_call call_within(const ulna_onnx_call *call, ulna_onnx_scope *scope) {
    ulna_onnx_call inner = *call;
    inner.scope = scope;
    inner.builder = scope->builder;
    inner.inputs = ulna_onnx_array(scope, call->input_count, sizeof *inner.inputs);
    inner.input_count = inner.inputs == nullptr ? 0 : call->input_count;
    for (size_t index = 0; index < inner.input_count; index++) {
        inner.inputs[index].value = ulna_onnx_capture(scope, input(call, index));
    }
    return inner;
}

/* The blocks are of one size, so the last may end with repeats of the last query. */
static ulna_value *attend_in_blocks(ulna_onnx_call *call) {
    ulna_value *length = dimension(call, input(call, QUERY), 2);
    ulna_value *turns = with_number(
        call, ULNA_DIVIDE, with_number(call, ULNA_ADD, length, BLOCK_ROWS - 1), BLOCK_ROWS);
    ulna_onnx_loop loop;
    ulna_onnx_loop_open(&loop, call);
    ulna_onnx_call inner = call_within(call, &loop.scope);
    if (failed(call)) {
        return nullptr;
    }
    ulna_value *rows = add(&inner, count_to(&inner, list(&inner, BLOCK_ROWS)),
                           scaled(&inner, loop.turn, BLOCK_ROWS));
    ulna_value *last =
        with_number(&inner, ULNA_SUBTRACT, dimension(&inner, input(&inner, QUERY), 2), 1);
    ulna_onnx_loop_proceed(&loop, nullptr);
    ulna_onnx_loop_yield(&loop, attend(&inner, binary(&inner, ULNA_MINIMUM, rows, last)));
    ulna_value *blocks =
        transpose(call, ulna_onnx_loop_close(&loop, turns, nullptr), list(call, 1, 2, 0, 3, 4));
    ulna_value *whole =
        reshape(call, blocks,
                join(call, 0, dimensions(call, input(call, QUERY), 0, 2),
                     scaled(call, turns, BLOCK_ROWS), dimension(call, input(call, VALUE), 3)));
    return emit(call, ULNA_OP_SLICE, nullptr, whole, list(call, 0), length, list(call, 2));
}

/* A causal or sliding mask grows with the square of the length, so a long sequence has it made for
 * a block of queries at a time. The choice folds away once the length is known. */
static ulna_value *attend_by_length(ulna_onnx_call *call) {
    ulna_onnx_bodies bodies = {{ulna_add_body(call->builder), ulna_add_body(call->builder)}};
    for (size_t branch = 0; branch < ULNA_MAX_BODIES; branch++) {
        ulna_onnx_scope scope = ulna_onnx_inner_scope(call->scope, &bodies, branch);
        ulna_onnx_call inner = call_within(call, &scope);
        if (failed(call)) {
            return nullptr;
        }
        ulna_add_output(inner.builder,
                        branch == 0 ? attend_in_blocks(&inner) : attend(&inner, nullptr), nullptr);
    }
    ulna_value *length = as_scalar(call, dimension(call, input(call, QUERY), 2));
    ulna_value *is_long = with_number(call, ULNA_GREATER, length, MOST_ROWS_AT_ONCE);
    const ulna_node_description node = {.op = ULNA_OP_IF, .inputs = &is_long, .input_count = 1};
    return ulna_onnx_add_control(call->scope, &bodies, node);
}

static ulna_value *lower_attention(ulna_onnx_call *call) {
    const bool is_packed = has_packed_heads(call, "q_num_heads");
    ulna_value *query = attention_operand(call, QUERY, is_packed, nullptr);
    ulna_value *key = attention_operand(call, KEY, is_packed, input(call, PAST_KEY));
    ulna_value *value = attention_operand(call, VALUE, is_packed, input(call, PAST_VALUE));
    set_output(call, 1, key);
    set_output(call, 2, value);
    call->inputs[QUERY].value = query;
    call->inputs[KEY].value = share_heads(call, key, query);
    call->inputs[VALUE].value = share_heads(call, cast(call, value, type_of(query)), query);
    const bool can_split =
        !wants_output(call, SCORES_OUTPUT) &&
        (input(call, MASK) == nullptr || rank_of(input(call, MASK)) != ULNA_UNKNOWN);
    ulna_value *result = can_split && (left_reach(call) >= 0 || right_reach(call) >= 0)
                             ? attend_by_length(call)
                             : attend(call, nullptr);
    return is_packed ? merge_heads(call, swap_time_and_heads(call, result)) : result;
}

static ulna_value *modified(ulna_onnx_call *call, const char *name, ulna_value *x) {
    if (ulna_onnx_find(call, name) == nullptr) {
        return x;
    }
    const ulna_onnx_graph *graph = ulna_onnx_subgraph(call, name);
    ulna_onnx_scope scope = ulna_onnx_inner_scope(call->scope, nullptr, 0);
    const ulna_onnx_item *results = ulna_onnx_apply(&scope, graph, &(ulna_onnx_item){x}, 1);
    return results != nullptr && graph->outputs.count == 1 && results->value != nullptr
               ? results->value
               : invalid(call, "%s must give one tensor", name);
}

static ulna_value *lower_flex_attention(ulna_onnx_call *call) {
    const ulna_type type = type_of(input(call, QUERY));
    ulna_value *key = share_heads(call, input(call, KEY), input(call, QUERY));
    ulna_value *scores = cast(call, score(call, input(call, QUERY), key),
                              ulna_onnx_named_type(call, "softmax_precision", type));
    ulna_value *weights = softmax(call, modified(call, "score_mod", scores), -1, false);
    return weigh(call, cast(call, modified(call, "prob_mod", weights), type), input(call, VALUE));
}

/* ---- LinearAttention: a recurrence on a state shaped [batch, heads, key size, value size] ---- */

enum { PAST_STATE = 3, DECAY, RATE };

static ulna_value *scan_floats(ulna_onnx_loop *loop, ulna_value *x) {
    return ulna_onnx_loop_scan(loop, cast(loop->outer, x, ULNA_FLOAT32), 1);
}

/* This turn's rows of an input, as [batch, heads, 1, size]. */
static ulna_value *scan_heads(ulna_onnx_loop *loop, size_t index, int32_t heads) {
    return unsqueeze(&loop->inner,
                     scan_floats(loop, split_heads(loop->outer, input(loop->outer, index), heads)),
                     2);
}

static ulna_value *as_columns(ulna_onnx_call *call, ulna_value *rows) {
    return transpose(call, rows, list(call, 0, 1, 3, 2));
}

/* The update rule is told by which of the decay and the rate it is given. */
static ulna_value *update_state(ulna_onnx_loop *loop, ulna_value *state, int32_t key_heads,
                                int32_t heads) {
    ulna_onnx_call *call = &loop->inner;
    ulna_value *value = scan_heads(loop, VALUE, heads);
    ulna_value *key = share_heads(call, scan_heads(loop, KEY, key_heads), value);
    if (input(call, DECAY) != nullptr) {
        ulna_value *decay = as_columns(call, scan_heads(loop, DECAY, heads));
        state = multiply(call, state, unary(call, ULNA_EXP, decay));
    }
    if (input(call, RATE) != nullptr) {
        ulna_value *rate =
            regroup(call, scan_floats(loop, input(call, RATE)), list(call, 0, 0, 1, 1));
        value = multiply(call, rate, subtract(call, value, matmul(call, key, state)));
    }
    return add(call, state, multiply(call, as_columns(call, key), value));
}

static ulna_value *first_state(ulna_onnx_call *call, int32_t key_heads, int32_t heads) {
    ulna_value *query = input(call, QUERY);
    if (input(call, PAST_STATE) != nullptr) {
        return input(call, PAST_STATE);
    }
    ulna_value *widths =
        join(call, 0, dimension(call, input(call, KEY), 2), dimension(call, input(call, VALUE), 2));
    return broadcast(call, number(call, 0, query),
                     join(call, 0, dimension(call, query, 0), list(call, heads),
                          divide(call, widths, list(call, key_heads, heads))));
}

/* Stacked turns as [batch, time, sizes...]. A loop of no turns cannot tell the sizes itself. */
static ulna_value *by_batch(ulna_onnx_call *call, ulna_value *turns, ulna_value *sizes) {
    return reshape(call, ulna_onnx_move_first_axis(call, turns, 1),
                   join(call, 0, dimensions(call, input(call, QUERY), 0, 2), sizes));
}

static ulna_value *lower_linear_attention(ulna_onnx_call *call) {
    const int32_t key_heads = ulna_onnx_positive(call, "kv_num_heads");
    const int32_t query_heads = ulna_onnx_positive(call, "q_num_heads");
    const bool widens_heads = ulna_onnx_flag(call, "v_num_heads", false);
    const int32_t heads = widens_heads ? ulna_onnx_positive(call, "v_num_heads") : key_heads;
    ulna_onnx_loop loop;
    ulna_onnx_loop_open(&loop, call);
    ulna_onnx_call *inner = &loop.inner;
    ulna_value *first = first_state(call, key_heads, heads);
    ulna_value *state = ulna_onnx_loop_carry(&loop, cast(call, first, ULNA_FLOAT32));
    state = update_state(&loop, state, key_heads, heads);
    ulna_value *query = scan_heads(&loop, QUERY, query_heads);
    query = widens_heads ? share_heads(inner, query, state) : query;
    ulna_value *read = scale_scores(inner, weigh(inner, query, state), query,
                                    ulna_onnx_real(call, "scale", 0) != 0);
    ulna_onnx_loop_proceed(&loop, nullptr);
    ulna_onnx_loop_yield(&loop, state);
    ulna_onnx_loop_yield(&loop, cast(inner, squeeze(inner, read, 2), type_of(input(call, QUERY))));
    if (wants_output(call, 2)) {
        ulna_onnx_loop_yield(&loop, cast(inner, state, type_of(first)));
    }
    ulna_value *last = ulna_onnx_loop_close(&loop, dimension(call, input(call, QUERY), 1), nullptr);
    set_output(call, 1, cast(call, last, type_of(first)));
    if (wants_output(call, 2)) {
        set_output(call, 2, by_batch(call, sibling(call, last, 2), dimensions(call, last, 1, 4)));
    }
    return by_batch(call, sibling(call, last, 1),
                    scaled(call, dimension(call, last, 3), widens_heads ? heads : query_heads));
}

/* ---- RotaryEmbedding ---- */

/* Turns each pair of x's last axis. A pair lies side by side, or half the axis apart. */
static ulna_value *rotate(ulna_onnx_call *call, ulna_value *x, ulna_value *cosines,
                          ulna_value *sines) {
    const bool is_interleaved = ulna_onnx_flag(call, "interleaved", false);
    const int32_t axis = is_interleaved ? 4 : 3;
    ulna_value *pairs =
        regroup(call, x, is_interleaved ? list(call, 0, 0, 0, -1, 2) : list(call, 0, 0, 0, 2, -1));
    ulna_value *first = slice(call, pairs, axis, 0, 1);
    ulna_value *second = slice(call, pairs, axis, 1, 2);
    cosines = unsqueeze(call, cosines, axis);
    sines = unsqueeze(call, sines, axis);
    ulna_value *real =
        subtract(call, multiply(call, cosines, first), multiply(call, sines, second));
    ulna_value *imaginary =
        add(call, multiply(call, sines, first), multiply(call, cosines, second));
    return regroup(call, join(call, axis, real, imaginary), list(call, 0, 0, 0, -1));
}

static ulna_value *angles_for(ulna_onnx_call *call, size_t index, int32_t head_axis) {
    enum { POSITIONS = 3 };
    ulna_value *table = input(call, index);
    table =
        input(call, POSITIONS) == nullptr ? table : gather(call, table, 0, input(call, POSITIONS));
    return unsqueeze(call, table, head_axis);
}

static ulna_value *lower_rotary_embedding(ulna_onnx_call *call) {
    const bool is_packed = has_packed_heads(call, "num_heads");
    ulna_value *x = input(call, 0);
    x = is_packed ? split_heads(call, x, ulna_onnx_positive(call, "num_heads")) : x;
    ulna_value *cosines = angles_for(call, 1, is_packed ? 2 : 1);
    ulna_value *sines = angles_for(call, 2, is_packed ? 2 : 1);
    const int32_t width = ulna_onnx_integer(call, "rotary_embedding_dim", 0);
    ulna_value *result =
        width == 0 ? rotate(call, x, cosines, sines)
                   : join(call, 3, rotate(call, slice(call, x, 3, 0, width), cosines, sines),
                          slice(call, x, 3, width, INT64_MAX));
    return is_packed ? merge_heads(call, result) : result;
}

const ulna_onnx_operator ULNA_ONNX_ATTENTION[] = {
    {"Attention", lower_attention, 3, .traits = ULNA_ONNX_WIDENS},
    {"LinearAttention", lower_linear_attention, 3},
    {"RotaryEmbedding", lower_rotary_embedding, 3, .traits = ULNA_ONNX_WIDENS},
    {"ai.onnx.preview.FlexAttention", lower_flex_attention, 3, .traits = ULNA_ONNX_WIDENS},
    {},
};

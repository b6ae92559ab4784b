/* If, Loop and Scan. Values that a body takes from outside become its arguments as it is lowered.
 */
#include "formats/onnx/lowering.h"

static ulna_value *tensor_of(ulna_onnx_call *call, ulna_onnx_item item) {
    if (item.is_sequence) {
        return unsupported(call, "a sequence cannot be the result of a branch or a turn of a loop, "
                                 "since its length would depend on the run");
    }
    return item.value == nullptr ? invalid(call, "one of its values is missing") : item.value;
}

static ulna_value *given_tensor(ulna_onnx_call *call, size_t index) {
    return tensor_of(call, call->inputs[index]);
}

static void set_outputs(ulna_onnx_call *call, ulna_value *first) {
    for (size_t index = 0; index < call->output_count; index++) {
        set_output(call, index, sibling(call, first, index));
    }
}

/* ---- If ---- */

static const ulna_onnx_item *lower_branch(ulna_onnx_call *call, ulna_onnx_bodies *bodies,
                                          size_t index) {
    const ulna_onnx_graph *graph =
        ulna_onnx_subgraph(call, index == 0 ? "then_branch" : "else_branch");
    if (graph->outputs.count != call->output_count) {
        invalid(call, "a branch has %zu outputs, not %zu", graph->outputs.count,
                call->output_count);
    }
    ulna_onnx_scope scope = ulna_onnx_inner_scope(call->scope, bodies, index);
    return ulna_onnx_apply(&scope, graph, nullptr, 0);
}

static ulna_value *lower_if(ulna_onnx_call *call) {
    double known = 0;
    if (ulna_onnx_known_number(input(call, 0), &known)) {
        const ulna_onnx_item *results = lower_branch(call, nullptr, known != 0 ? 0 : 1);
        for (size_t index = 0; results != nullptr && index < call->output_count; index++) {
            call->outputs[index] = results[index];
        }
        return nullptr;
    }
    ulna_onnx_bodies bodies = {{ulna_add_body(call->builder), ulna_add_body(call->builder)}};
    for (size_t branch = 0; branch < ULNA_MAX_BODIES; branch++) {
        const ulna_onnx_item *results = lower_branch(call, &bodies, branch);
        for (size_t index = 0; results != nullptr && index < call->output_count; index++) {
            ulna_add_output(bodies.builders[branch], tensor_of(call, results[index]), nullptr);
        }
    }
    ulna_value *condition = as_scalar(call, input(call, 0));
    const ulna_node_description node = {.op = ULNA_OP_IF, .inputs = &condition, .input_count = 1};
    set_outputs(call, ulna_onnx_add_control(call->scope, &bodies, node));
    return nullptr;
}

/* ---- Loop ---- */

/* Lowers the body on `arguments`, which are as many as it takes. null on failure. */
static const ulna_onnx_item *lower_body(ulna_onnx_loop *loop, const ulna_onnx_item *arguments,
                                        size_t argument_count, size_t result_count) {
    const ulna_onnx_graph *body = ulna_onnx_subgraph(loop->outer, "body");
    if (body->input_count != argument_count || body->outputs.count < result_count) {
        invalid(loop->outer, "its body must have %zu inputs and %zu outputs", argument_count,
                result_count);
    }
    return ulna_onnx_apply(&loop->scope, body, arguments, argument_count);
}

static ulna_value *lower_loop(ulna_onnx_call *call) {
    enum { LIMIT, CONDITION, FIRST_CARRIED };
    const size_t argument_count = ulna_max_size(call->input_count, FIRST_CARRIED);
    const size_t result_count = ulna_max_size(call->output_count, argument_count - FIRST_CARRIED);
    ulna_onnx_item *arguments = ulna_onnx_array(call->scope, argument_count, sizeof *arguments);
    if (arguments == nullptr) {
        return nullptr;
    }
    ulna_onnx_loop loop;
    ulna_onnx_loop_open(&loop, call);
    arguments[LIMIT].value = loop.turn;
    arguments[CONDITION].value = truth(&loop.inner);
    for (size_t index = FIRST_CARRIED; index < argument_count; index++) {
        arguments[index].value = ulna_onnx_loop_carry(&loop, given_tensor(call, index));
    }
    const ulna_onnx_item *results = lower_body(&loop, arguments, argument_count, 1 + result_count);
    if (results == nullptr) {
        return nullptr;
    }
    /* A loop with a limit and no condition ignores its body's. */
    const bool only_counts = input(call, LIMIT) != nullptr && input(call, CONDITION) == nullptr;
    ulna_onnx_loop_proceed(&loop, only_counts ? nullptr : tensor_of(call, results[0]));
    for (size_t index = 0; index < result_count; index++) {
        ulna_onnx_loop_yield(&loop, tensor_of(call, results[1 + index]));
    }
    set_outputs(call, ulna_onnx_loop_close(&loop, input(call, LIMIT), input(call, CONDITION)));
    return nullptr;
}

/* ---- Scan ---- */

/* One element of a list whose default is all zeros. */
static int32_t listed(ulna_onnx_call *call, const char *name, size_t index) {
    const ulna_onnx_attribute *attribute = ulna_onnx_find(call, name);
    return attribute == nullptr || index >= attribute->integers.count
               ? 0
               : (int32_t)ulna_clamp(attribute->integers.items[index], INT8_MIN, INT8_MAX);
}

static ulna_value *in_direction(ulna_onnx_call *call, ulna_value *x, int32_t axis, bool reverses) {
    return reverses ? ulna_add_reverse(call->builder, x, list(call, axis)) : x;
}

static ulna_value *scan_input(ulna_onnx_loop *loop, ulna_value *x, size_t index) {
    ulna_onnx_call *call = loop->outer;
    const int32_t axis = listed(call, "scan_input_axes", index);
    const char *directions = call->scope->opset < 9 ? "directions" : "scan_input_directions";
    return ulna_onnx_loop_scan(loop, in_direction(call, x, axis, listed(call, directions, index)),
                               axis);
}

static ulna_value *scan_output(ulna_onnx_call *call, ulna_value *stack, size_t index) {
    stack = in_direction(call, stack, 0, listed(call, "scan_output_directions", index));
    return ulna_onnx_move_first_axis(call, stack, listed(call, "scan_output_axes", index));
}

static ulna_value *scan(ulna_onnx_call *call) {
    const size_t scanned_count = (size_t)ulna_onnx_positive(call, "num_scan_inputs");
    ulna_onnx_item *arguments = ulna_onnx_array(call->scope, call->input_count, sizeof *arguments);
    if (arguments == nullptr || scanned_count > call->input_count) {
        return invalid(call, "it has fewer inputs than num_scan_inputs");
    }
    const size_t state_count = call->input_count - scanned_count;
    const size_t result_count = ulna_max_size(call->output_count, state_count);
    ulna_onnx_loop loop;
    ulna_onnx_loop_open(&loop, call);
    for (size_t index = 0; index < call->input_count; index++) {
        ulna_value *given = given_tensor(call, index);
        arguments[index].value = index < state_count
                                     ? ulna_onnx_loop_carry(&loop, given)
                                     : scan_input(&loop, given, index - state_count);
    }
    const ulna_onnx_item *results = lower_body(&loop, arguments, call->input_count, result_count);
    ulna_onnx_loop_proceed(&loop, nullptr);
    for (size_t index = 0; results != nullptr && index < result_count; index++) {
        ulna_onnx_loop_yield(&loop, tensor_of(call, results[index]));
    }
    ulna_value *length =
        dimension(call, input(call, state_count), listed(call, "scan_input_axes", 0));
    set_outputs(call, ulna_onnx_loop_close(&loop, length, nullptr));
    for (size_t index = state_count; index < call->output_count; index++) {
        set_output(call, index, scan_output(call, call->outputs[index].value, index - state_count));
    }
    return nullptr;
}

/* In opset 8 every input and output has a batch axis first, and the first input holds lengths. */
static ulna_value *scan_each_batch(ulna_onnx_call *call) {
    if (input(call, 0) != nullptr || call->input_count < 2) {
        return unsupported(call, "sequence_lens is not supported; convert the model to opset 9");
    }
    ulna_value *batches = dimension(call, input(call, 1), 0);
    ulna_onnx_loop loop;
    ulna_onnx_loop_open(&loop, call);
    loop.inner.inputs++;
    loop.inner.input_count--;
    for (size_t index = 1; index < call->input_count; index++) {
        call->inputs[index].value = ulna_onnx_loop_scan(&loop, given_tensor(call, index), 0);
    }
    scan(&loop.inner);
    ulna_onnx_loop_proceed(&loop, nullptr);
    for (size_t index = 0; index < call->output_count; index++) {
        ulna_onnx_loop_yield(&loop, call->outputs[index].value);
    }
    set_outputs(call, ulna_onnx_loop_close(&loop, batches, nullptr));
    return nullptr;
}

static ulna_value *lower_scan(ulna_onnx_call *call) {
    return call->scope->opset < 9 ? scan_each_batch(call) : scan(call);
}

const ulna_onnx_operator ULNA_ONNX_CONTROL[] = {
    {"If", lower_if, 1},
    {"Loop", lower_loop, 0, .traits = ULNA_ONNX_TAKES_SEQUENCES},
    {"Scan", lower_scan, 0},
    {},
};

/* Sequences of tensors. They exist only while importing, as lists of values, so each one's length
 * must follow from the file. */
#include "formats/onnx/lowering.h"

/* Empty on failure. */
static ulna_onnx_item new_sequence(ulna_onnx_call *call, size_t length) {
    ulna_onnx_item sequence = {.is_sequence = true};
    if (ulna_onnx_spend(call->scope, length)) {
        sequence.elements = ulna_onnx_array(call->scope, length, sizeof(ulna_value *));
    }
    sequence.length = sequence.elements == nullptr ? 0 : length;
    return sequence;
}

static ulna_value *give(ulna_onnx_call *call, ulna_onnx_item item) {
    if (call->output_count > 0) {
        call->outputs[0] = item;
    }
    return nullptr;
}

static ulna_onnx_item given_sequence(ulna_onnx_call *call) {
    if (!call->inputs[0].is_sequence) {
        invalid(call, "its first input must be a sequence");
    }
    return call->inputs[0];
}

/* The place that an input names, which must be below `end`; if it is absent, the last such. */
static size_t given_position(ulna_onnx_call *call, size_t index, size_t end) {
    double position = (double)end - 1;
    if (input(call, index) != nullptr && !ulna_onnx_known_number(input(call, index), &position)) {
        unsupported(call, "a position in a sequence must be a constant");
    }
    position += position < 0 ? (double)call->inputs[0].length : 0;
    if (position >= 0 && position < (double)end) {
        return (size_t)position;
    }
    invalid(call, "the position lies outside a sequence of %zu", call->inputs[0].length);
    return 0;
}

static ulna_value *lower_identity(ulna_onnx_call *call) {
    return give(call, call->inputs[0]);
}

static ulna_value *lower_sequence_construct(ulna_onnx_call *call) {
    const ulna_onnx_item sequence = new_sequence(call, call->input_count);
    for (size_t index = 0; index < sequence.length; index++) {
        sequence.elements[index] = input(call, index) != nullptr
                                       ? input(call, index)
                                       : invalid(call, "an input is missing");
    }
    return give(call, sequence);
}

static ulna_value *lower_sequence_length(ulna_onnx_call *call) {
    return integer(call, (int64_t)given_sequence(call).length);
}

static ulna_value *lower_sequence_at(ulna_onnx_call *call) {
    const ulna_onnx_item sequence = given_sequence(call);
    const size_t position = given_position(call, 1, sequence.length);
    return failed(call) ? nullptr : sequence.elements[position];
}

static ulna_value *lower_sequence_insert(ulna_onnx_call *call) {
    if (input(call, 1) == nullptr) {
        return invalid(call, "only a tensor can be put in a sequence");
    }
    const ulna_onnx_item old = given_sequence(call);
    const size_t position = given_position(call, 2, old.length + 1);
    const ulna_onnx_item sequence = new_sequence(call, old.length + 1);
    for (size_t index = 0; index < sequence.length; index++) {
        sequence.elements[index] =
            index == position ? input(call, 1) : old.elements[index - (index > position)];
    }
    return give(call, sequence);
}

static ulna_value *lower_sequence_erase(ulna_onnx_call *call) {
    const ulna_onnx_item old = given_sequence(call);
    const size_t position = given_position(call, 1, old.length);
    const ulna_onnx_item sequence = new_sequence(call, failed(call) ? 0 : old.length - 1);
    for (size_t index = 0; index < sequence.length; index++) {
        sequence.elements[index] = old.elements[index + (index >= position)];
    }
    return give(call, sequence);
}

static ulna_value *lower_concat_from_sequence(ulna_onnx_call *call) {
    const ulna_onnx_item sequence = given_sequence(call);
    const int32_t axis = ulna_onnx_integer(call, "axis", 0);
    if (sequence.length == 0 || !ulna_onnx_spend(call->scope, sequence.length)) {
        return invalid(call, "the sequence is empty");
    }
    return ulna_onnx_flag(call, "new_axis", false)
               ? ulna_add_stack(call->builder, sequence.elements, sequence.length, axis, nullptr)
               : ulna_emit_concat(call->builder, axis, sequence.elements, sequence.length);
}

/* The count of parts is settled by the file's shape; a plan with another then fails to split. */
static ulna_value *split_evenly(ulna_onnx_call *call, int32_t axis, ulna_value *given_size) {
    ulna_value *x = input(call, 0);
    const int64_t whole = ulna_onnx_known_size(x, axis);
    double size = 1;
    if (whole == ULNA_UNKNOWN ||
        (given_size != nullptr && !ulna_onnx_known_number(given_size, &size))) {
        return unsupported(call, "the number of parts must be known when the model is loaded");
    }
    if (!(size >= 1)) {
        return invalid(call, "the parts' size must be above 0");
    }
    const int64_t each = size < (double)whole ? (int64_t)size : ulna_max(whole, 1);
    const ulna_onnx_item parts = new_sequence(call, ulna_divide_up((size_t)whole, (size_t)each));
    const int64_t others = (int64_t)parts.length - 1;
    if (parts.length > 0 && given_size == nullptr && !ulna_onnx_flag(call, "keepdims", true)) {
        ulna_add_unstack(call->builder, x, axis, parts.elements, parts.length);
    } else if (parts.length > 0) {
        ulna_value *sizes = join(call, 0, broadcast(call, list(call, each), list(call, others)),
                                 list(call, whole - others * each));
        ulna_add_split(call->builder, x, axis, sizes, parts.elements, parts.length);
    }
    return give(call, parts);
}

static ulna_value *lower_split_to_sequence(ulna_onnx_call *call) {
    const int32_t axis = ulna_onnx_integer(call, "axis", 0);
    ulna_value *sizes = input(call, 1);
    if (sizes == nullptr || rank_of(sizes) == 0) {
        return split_evenly(call, axis, sizes);
    }
    if (ulna_onnx_known_size(sizes, 0) == ULNA_UNKNOWN) {
        return unsupported(call, "the number of parts must be known when the model is loaded");
    }
    const ulna_onnx_item parts = new_sequence(call, (size_t)ulna_onnx_known_size(sizes, 0));
    ulna_add_split(call->builder, input(call, 0), axis, sizes, parts.elements, parts.length);
    return give(call, parts);
}

static void map_element(ulna_onnx_call *call, const ulna_onnx_graph *body, size_t place) {
    ulna_onnx_item *arguments = ulna_onnx_array(call->scope, call->input_count, sizeof *arguments);
    for (size_t index = 0; arguments != nullptr && index < call->input_count; index++) {
        const ulna_onnx_item given = call->inputs[index];
        if (given.is_sequence && given.length != call->inputs[0].length) {
            invalid(call, "its sequences differ in length");
            return;
        }
        arguments[index].value = given.is_sequence ? given.elements[place] : given.value;
    }
    ulna_onnx_scope scope = ulna_onnx_inner_scope(call->scope, nullptr, 0);
    const ulna_onnx_item *results = ulna_onnx_apply(&scope, body, arguments, call->input_count);
    for (size_t index = 0;
         results != nullptr && index < call->output_count && place < call->outputs[index].length;
         index++) {
        call->outputs[index].elements[place] = results[index].value != nullptr
                                                   ? results[index].value
                                                   : invalid(call, "its body must give tensors");
    }
}

static ulna_value *lower_sequence_map(ulna_onnx_call *call) {
    const size_t length = given_sequence(call).length;
    const ulna_onnx_graph *body = ulna_onnx_subgraph(call, "body");
    if (body->outputs.count != call->output_count) {
        return invalid(call, "its body must have %zu outputs", call->output_count);
    }
    for (size_t index = 0; index < call->output_count; index++) {
        call->outputs[index] = new_sequence(call, length);
    }
    for (size_t place = 0; place < length && !failed(call); place++) {
        map_element(call, body, place);
    }
    return nullptr;
}

const ulna_onnx_operator ULNA_ONNX_SEQUENCES[] = {
    {"ConcatFromSequence", lower_concat_from_sequence, 1, .traits = ULNA_ONNX_TAKES_SEQUENCES},
    {"Identity", lower_identity, 1, .traits = ULNA_ONNX_TAKES_SEQUENCES},
    {"SequenceAt", lower_sequence_at, 2, .traits = ULNA_ONNX_TAKES_SEQUENCES},
    {"SequenceConstruct", lower_sequence_construct, 1},
    {"SequenceEmpty", lower_sequence_construct, 0},
    {"SequenceErase", lower_sequence_erase, 1, .traits = ULNA_ONNX_TAKES_SEQUENCES},
    {"SequenceInsert", lower_sequence_insert, 2, .traits = ULNA_ONNX_TAKES_SEQUENCES},
    {"SequenceLength", lower_sequence_length, 1, .traits = ULNA_ONNX_TAKES_SEQUENCES},
    {"SequenceMap", lower_sequence_map, 1, .traits = ULNA_ONNX_TAKES_SEQUENCES},
    {"SplitToSequence", lower_split_to_sequence, 1},
    {},
};

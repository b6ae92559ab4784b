/* IF and LOOP: their checks, and what their bodies show of their shapes. The runtime runs them. */
#include "ops/catalog.h"
#include "ops/checks.h"

/* Where the arguments start among the node's inputs. */
enum { IF_ARGUMENTS = 1, LOOP_LIMIT = 0, LOOP_CONDITION, LOOP_ARGUMENTS };

static size_t result_count(const ulna_graph *body) {
    return body == nullptr ? 0 : body->results.input_count;
}

static const ulna_tensor *result_of(const ulna_graph *body, size_t index) {
    return ulna_input(&body->results, index);
}

/* Forgets what is known of a shape wherever another might differ from it. */
static void generalize(ulna_shape *shape, const ulna_shape *other) {
    shape->rank = shape->rank == other->rank ? shape->rank : ULNA_UNKNOWN;
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        shape->dims[axis] =
            shape->dims[axis] == other->dims[axis] ? shape->dims[axis] : ULNA_UNKNOWN;
    }
}

static ulna_status check_condition(const ulna_tensor *condition, ulna_error *error) {
    ULNA_TRY(ulna_check_type(condition, ULNA_BOOL, "the condition", error));
    return ulna_check_single(condition, "the condition", error);
}

static ulna_status check_fits(const ulna_tensor *tensor, const ulna_value *parameter,
                              const char *what, ulna_error *error) {
    ULNA_TRY(ulna_check_same_encoding(tensor, &parameter->tensor, what, error));
    return ulna_check_shape(tensor, parameter->tensor.shape, what, error);
}

/* That the node's inputs from `first` on suit the body's, after the `skipped` that it is given. */
static ulna_status check_arguments(const ulna_node *node, size_t first, const ulna_graph *body,
                                   size_t skipped, ulna_error *error) {
    const size_t count = node->input_count > first ? node->input_count - first : 0;
    if (body->input_count != count + skipped) {
        return ulna_refuse(error, "a body must take %zu inputs, not %zu", count + skipped,
                           body->input_count);
    }
    for (size_t index = 0; index < count; index++) {
        const ulna_tensor *argument = ulna_input(node, first + index);
        if (argument == nullptr) {
            return ulna_refuse(error, "input %zu is absent", first + index);
        }
        ULNA_TRY(check_fits(argument, body->inputs[skipped + index], "an argument", error));
    }
    return ULNA_OK;
}

/* The node's outputs are the last results of its first body. */
static void default_encodings(const ulna_node *node) {
    const size_t skipped = result_count(node->bodies[0]) - node->output_count;
    for (size_t index = 0; index < node->output_count; index++) {
        const ulna_tensor *result = result_of(node->bodies[0], skipped + index);
        ulna_output(node, index)->type = result->type;
        ulna_output(node, index)->quantization = result->quantization;
    }
}

static size_t count_if_outputs(const ulna_node *node) {
    return result_count(node->bodies[0]);
}

static ulna_status infer_if(const ulna_node *node, ulna_error *error) {
    ULNA_TRY(check_condition(ulna_input(node, 0), error));
    if (result_count(node->bodies[1]) != node->output_count) {
        return ulna_refuse(error, "both branches must give %zu results", node->output_count);
    }
    for (size_t branch = 0; branch < ULNA_MAX_BODIES; branch++) {
        ULNA_TRY(check_arguments(node, IF_ARGUMENTS, node->bodies[branch], 0, error));
        for (size_t index = 0; index < node->output_count; index++) {
            const ulna_tensor *result = result_of(node->bodies[branch], index);
            ulna_tensor *output = ulna_output(node, index);
            ULNA_TRY(ulna_check_same_encoding(result, output, "a branch's result", error));
            output->shape = branch == 0 ? result->shape : output->shape;
            generalize(&output->shape, &result->shape);
        }
    }
    return ULNA_OK;
}

static size_t count_loop_outputs(const ulna_node *node) {
    return ulna_max_size(result_count(node->bodies[0]), 1) - 1;
}

static ulna_status infer_loop_output(const ulna_node *node, size_t index, ulna_error *error) {
    const ulna_graph *body = node->bodies[0];
    const ulna_tensor *result = result_of(body, index + 1);
    ulna_tensor *output = ulna_output(node, index);
    ULNA_TRY(ulna_check_same_encoding(result, output, "the body's result", error));
    if (index < node->attributes.loop.carried_count) {
        output->shape = ulna_input(node, LOOP_ARGUMENTS + index)->shape;
        generalize(&output->shape, &result->shape);
        return check_fits(result, body->inputs[index + 1], "a carried result", error);
    }
    if (result->quantization.count > 1) {
        return ulna_fail(error, ULNA_UNSUPPORTED, "a stacked result can have only one scale");
    }
    if (result->shape.rank == ULNA_UNKNOWN) {
        return ULNA_OK;
    }
    output->shape = ulna_unknown_shape(1);
    return ulna_append_dimensions(&output->shape, &result->shape, 0, result->shape.rank, error);
}

static ulna_status infer_loop(const ulna_node *node, ulna_error *error) {
    const ulna_graph *body = node->bodies[0];
    const size_t carried = node->attributes.loop.carried_count;
    ULNA_TRY(ulna_check_plain_integer(ulna_input(node, LOOP_LIMIT), "the limit", error));
    ULNA_TRY(ulna_check_single(ulna_input(node, LOOP_LIMIT), "the limit", error));
    ULNA_TRY(check_condition(ulna_input(node, LOOP_CONDITION), error));
    ULNA_TRY(check_arguments(node, LOOP_ARGUMENTS, body, 1, error));
    ULNA_TRY(check_fits(&(ulna_tensor){.type = ULNA_INT64}, body->inputs[0], "the turn", error));
    ULNA_TRY(check_condition(result_of(body, 0), error));
    if (node->bodies[1] != nullptr || carried >= body->input_count ||
        carried > node->output_count) {
        return ulna_refuse(error, "a loop needs one body, which takes and gives %zu carried values",
                           carried);
    }
    for (size_t index = 0; index < node->output_count; index++) {
        ULNA_TRY(infer_loop_output(node, index, error));
    }
    return ULNA_OK;
}

const ulna_primitive ulna_if_primitive = {
    .name = "IF",
    .required_inputs = 1,
    .most_inputs = SIZE_MAX,
    .takes_unknown_ranks = true,
    .count_outputs = count_if_outputs,
    .default_encodings = default_encodings,
    .infer = infer_if,
};

const ulna_primitive ulna_loop_primitive = {
    .name = "LOOP",
    .most_inputs = SIZE_MAX,
    .takes_unknown_ranks = true,
    .count_outputs = count_loop_outputs,
    .default_encodings = default_encodings,
    .infer = infer_loop,
};

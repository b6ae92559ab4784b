/* Adding checked values and nodes to a graph. */
#include "builder/builder.h"

#include <string.h>

#include "base/arithmetic.h"
#include "ops/primitive.h"

static ulna_value *placeholder(ulna_builder *builder) {
    ulna_value *value = &builder->construction->placeholder;
    *value = (ulna_value){.tensor = {.name = "", .shape.rank = ULNA_UNKNOWN}};
    return value;
}

ulna_value *ulna_builder_fail(ulna_builder *builder, ulna_status status, const char *format, ...) {
    if (!ulna_builder_failed(builder)) {
        ulna_error *failure = &builder->construction->failure;
        va_list arguments;
        va_start(arguments, format);
        ulna_error_set_list(failure, status, format, arguments);
        va_end(arguments);
        if (builder->operator_name != nullptr) {
            ulna_error_prefix(failure, "node '%.200s' (%.60s)", builder->name,
                              builder->operator_name);
        }
    }
    return placeholder(builder);
}

static ulna_value *fail_memory(ulna_builder *builder) {
    return ulna_builder_fail(builder, ULNA_OUT_OF_MEMORY, "out of memory");
}

/* Passes on the result of an allocation, recording its failure. */
static void *allocated(ulna_builder *builder, void *memory) {
    if (memory == nullptr) {
        fail_memory(builder);
    }
    return memory;
}

ulna_status ulna_builder_status(const ulna_builder *builder, ulna_error *error) {
    if (ulna_builder_failed(builder) && error != nullptr) {
        *error = builder->construction->failure;
    }
    return builder->construction->failure.status;
}

void *ulna_builder_scratch(ulna_builder *builder, ulna_region *region, size_t count, size_t size) {
    return ulna_builder_afford(builder, count, size)
               ? allocated(builder, ulna_region_array(region, count, size))
               : nullptr;
}

void *ulna_builder_array(ulna_builder *builder, size_t count, size_t size) {
    return ulna_builder_scratch(builder, builder->graph->region, count, size);
}

const char *ulna_builder_text(ulna_builder *builder, const char *text, size_t length) {
    return ulna_builder_afford(builder, length, 1)
               ? allocated(builder, ulna_region_text(builder->graph->region, text, length))
               : nullptr;
}

static const char *copy_name(ulna_builder *builder, const char *name) {
    const char *copy = name == nullptr || name[0] == '\0'
                           ? nullptr
                           : ulna_builder_text(builder, name, strlen(name));
    return copy == nullptr ? "" : copy;
}

void ulna_builder_label(ulna_builder *builder, const char *name, const char *operator_name) {
    builder->name = copy_name(builder, name);
    builder->operator_name = operator_name == nullptr ? nullptr : copy_name(builder, operator_name);
}

ulna_builder ulna_builder_before(ulna_construction *construction, ulna_graph *graph,
                                 ulna_node *node) {
    return (ulna_builder){.construction = construction,
                          .graph = graph,
                          .before = node,
                          .name = node->name,
                          .operator_name = node->operator_name};
}

static void copy_quantization(ulna_builder *builder, ulna_quantization *quantization) {
    const size_t count = quantization->count;
    if (quantization->scales == nullptr) {
        ulna_builder_fail(builder, ULNA_INVALID_ARGUMENT, "a quantised tensor has no scales");
        return;
    }
    float *scales = ulna_builder_array(builder, count, sizeof *scales);
    int32_t *zero_points = ulna_builder_array(builder, count, sizeof *zero_points);
    if (scales == nullptr || zero_points == nullptr) {
        return;
    }
    memcpy(scales, quantization->scales, count * sizeof *scales);
    if (quantization->zero_points != nullptr) {
        memcpy(zero_points, quantization->zero_points, count * sizeof *zero_points);
    }
    *quantization =
        (ulna_quantization){count, scales, zero_points, count > 1 ? quantization->axis : 0};
}

bool ulna_builder_adopt(ulna_builder *builder, const ulna_tensor *tensor, ulna_tensor *copy) {
    if (ulna_builder_failed(builder)) {
        return false;
    }
    *copy = *tensor;
    copy->name = copy_name(builder, tensor->name);
    if (ulna_is_quantized(copy)) {
        copy_quantization(builder, &copy->quantization);
    }
    ulna_error cause;
    if (!ulna_builder_failed(builder) &&
        (ulna_tensor_validate(copy, &cause) != ULNA_OK ||
         ulna_tensor_check_size(copy, ulna_builder_limits(builder)->tensor_size, &cause) !=
             ULNA_OK)) {
        ulna_builder_fail(builder, cause.status, "tensor '%.200s': %s", copy->name, cause.message);
    }
    return !ulna_builder_failed(builder);
}

static ulna_value *add_value(ulna_builder *builder, const ulna_tensor *description) {
    ulna_tensor tensor;
    if (!ulna_builder_spend(builder, sizeof(ulna_value)) ||
        !ulna_builder_adopt(builder, description, &tensor)) {
        return placeholder(builder);
    }
    tensor.data = nullptr;
    ulna_value *value = ulna_graph_new_value(builder->graph, &tensor);
    return value == nullptr ? fail_memory(builder) : value;
}

static bool is_open(ulna_builder *builder) {
    if (builder->is_sealed) {
        ulna_builder_fail(builder, ULNA_INVALID_ARGUMENT,
                          "a body cannot change once a node has it");
    }
    return !ulna_builder_failed(builder);
}

static bool owns(ulna_builder *builder, const ulna_value *value) {
    if (value == nullptr || value->graph != builder->graph) {
        ulna_builder_fail(builder, ULNA_INVALID_ARGUMENT,
                          "a value is missing, or belongs to another graph");
    }
    return !ulna_builder_failed(builder);
}

ulna_value *ulna_add_input(ulna_builder *builder, const ulna_tensor *description) {
    ulna_value *value = add_value(builder, description);
    return is_open(builder) && ulna_graph_append_input(builder->graph, value)
               ? value
               : fail_memory(builder);
}

void ulna_add_output(ulna_builder *builder, ulna_value *value, const char *name) {
    if (!is_open(builder) || !owns(builder, value) ||
        !ulna_builder_spend(builder, sizeof(ulna_tensor) + sizeof(ulna_use))) {
        return;
    }
    ulna_builder_count_uses(builder, &value, 1);
    ulna_graph *graph = builder->graph;
    const size_t index = graph->results.input_count;
    const char **names =
        ulna_region_grow(graph->region, builder->output_names, index, sizeof *names);
    if (names == nullptr || !ulna_graph_append_output(graph, value)) {
        fail_memory(builder);
        return;
    }
    names[index] = name == nullptr ? value->tensor.name : copy_name(builder, name);
    builder->output_names = names;
}

static ulna_value *add_dataless_constant(ulna_builder *builder, const ulna_tensor *description) {
    ulna_value *value = add_value(builder, description);
    if (!ulna_shape_is_known(&value->tensor.shape)) {
        return ulna_builder_fail(builder, ULNA_INVALID_MODEL,
                                 "constant '%.200s' has no fixed shape", value->tensor.name);
    }
    ulna_model *model = builder->construction->model;
    if (model != nullptr && !model->is_from_file) {
        model->source_size += ulna_tensor_size(&value->tensor);
    }
    return value;
}

ulna_value *ulna_add_blank_constant(ulna_builder *builder, const ulna_tensor *description) {
    ulna_value *value = add_dataless_constant(builder, description);
    if (!ulna_builder_failed(builder)) {
        value->tensor.data = ulna_builder_array(builder, ulna_tensor_size(&value->tensor), 1);
    }
    return ulna_builder_failed(builder) ? placeholder(builder) : value;
}

ulna_value *ulna_add_constant(ulna_builder *builder, const ulna_tensor *tensor) {
    ulna_value *value = ulna_add_blank_constant(builder, tensor);
    const size_t size = ulna_tensor_size(&value->tensor);
    if (size == 0) {
        return value;
    }
    if (tensor->data == nullptr || value->tensor.data == nullptr) {
        return ulna_builder_fail(builder, ULNA_INVALID_ARGUMENT, "constant '%.200s' has no data",
                                 value->tensor.name);
    }
    memcpy(value->tensor.data, tensor->data, size);
    return value;
}

ulna_value *ulna_add_borrowed_constant(ulna_builder *builder, const ulna_tensor *tensor) {
    const size_t alignment = ulna_max_size(ulna_type_size(tensor->type), 1);
    if (tensor->data == nullptr || (uintptr_t)tensor->data % alignment != 0) {
        return ulna_add_constant(builder, tensor);
    }
    ulna_value *value = add_dataless_constant(builder, tensor);
    if (!ulna_builder_failed(builder)) {
        value->tensor.data = tensor->data;
    }
    return value;
}

ulna_builder *ulna_add_body(ulna_builder *builder) {
    ulna_builder *body = ulna_builder_array(builder, 1, sizeof *body);
    ulna_graph *graph = allocated(builder, ulna_graph_create(builder->graph->region));
    if (body == nullptr || graph == nullptr || !ulna_builder_afford(builder, 1, sizeof *graph)) {
        return builder; /* which now ignores every call */
    }
    *body = (ulna_builder){.construction = builder->construction,
                           .graph = graph,
                           .name = builder->name,
                           .operator_name = builder->operator_name,
                           .is_body = true};
    return body;
}

static bool check_inputs(ulna_builder *builder, const ulna_node_description *description) {
    const ulna_primitive *primitive = ulna_primitive_of(description->op);
    if (description->input_count < primitive->required_inputs ||
        description->input_count > primitive->most_inputs) {
        ulna_builder_fail(builder, ULNA_INVALID_MODEL, "%s cannot take %zu inputs", primitive->name,
                          description->input_count);
    }
    for (size_t index = 0; index < description->input_count && !ulna_builder_failed(builder);
         index++) {
        if (description->inputs[index] != nullptr) {
            owns(builder, description->inputs[index]);
        } else if (index < primitive->required_inputs) {
            ulna_builder_fail(builder, ULNA_INVALID_MODEL, "%s needs its input %zu",
                              primitive->name, index);
        }
    }
    return !ulna_builder_failed(builder);
}

static bool take_bodies(ulna_builder *builder, const ulna_node_description *description,
                        ulna_node *pattern) {
    for (size_t index = 0; index < ULNA_MAX_BODIES; index++) {
        ulna_builder *body = description->bodies[index];
        if (body == nullptr) {
            continue;
        }
        if (description->op != ULNA_OP_IF && description->op != ULNA_OP_LOOP) {
            ulna_builder_fail(builder, ULNA_INVALID_MODEL, "only IF and LOOP take bodies");
            return false;
        }
        if (!body->is_body || body == builder || body->construction != builder->construction) {
            ulna_builder_fail(builder, ULNA_INVALID_ARGUMENT,
                              "a node's body must come from ulna_add_body");
            return false;
        }
        ulna_builder_count_body(builder, body);
        body->is_sealed = true;
        pattern->bodies[index] = body->graph;
    }
    return !ulna_builder_failed(builder);
}

static void set_encodings(ulna_builder *builder, const ulna_node *node,
                          const ulna_node_description *description) {
    const ulna_tensor *first = ulna_input(node, 0);
    for (size_t index = 0; index < node->output_count && first != nullptr; index++) {
        ulna_output(node, index)->type = first->type;
        ulna_output(node, index)->quantization = first->quantization;
    }
    if (ulna_primitive_of(node->op)->default_encodings != nullptr) {
        ulna_primitive_of(node->op)->default_encodings(node);
    }
    for (size_t index = 0; index < ulna_min_size(description->result_count, node->output_count);
         index++) {
        ulna_tensor result = description->results[index];
        result.shape.rank = ULNA_UNKNOWN;
        result.data = nullptr;
        ulna_builder_adopt(builder, &result, ulna_output(node, index));
    }
}

ulna_value *ulna_add_node(ulna_builder *builder, const ulna_node_description *description) {
    if ((unsigned)description->op >= ULNA_OP_COUNT) {
        return ulna_builder_fail(builder, ULNA_INVALID_ARGUMENT, "%d is no primitive",
                                 (int)description->op);
    }
    const ulna_primitive *primitive = ulna_primitive_of(description->op);
    ulna_node pattern = {.op = description->op,
                         .attributes = description->attributes,
                         .name = builder->name,
                         .operator_name = builder->operator_name == nullptr
                                              ? primitive->name
                                              : builder->operator_name,
                         .input_count = description->input_count};
    if (!is_open(builder) || !check_inputs(builder, description) ||
        !take_bodies(builder, description, &pattern)) {
        return placeholder(builder);
    }
    pattern.output_count =
        primitive->count_outputs == nullptr ? 1 : primitive->count_outputs(&pattern);
    if (pattern.output_count == 0) {
        return ulna_builder_fail(builder, ULNA_INVALID_MODEL, "%s has no outputs", primitive->name);
    }
    ulna_builder_count_uses(builder, description->inputs, description->input_count);
    if (!ulna_builder_count_node(builder, &pattern)) {
        return placeholder(builder);
    }
    ulna_node *node = ulna_graph_new_node(builder->graph, &pattern, builder->before);
    if (node == nullptr) {
        return fail_memory(builder);
    }
    for (size_t index = 0; index < node->input_count; index++) {
        ulna_node_set_input(node, index, description->inputs[index]);
    }
    set_encodings(builder, node, description);
    ulna_builder_count_uses(builder, node->outputs, node->output_count);
    if (ulna_builder_failed(builder) ||
        ulna_node_infer(node, &builder->construction->failure) != ULNA_OK) {
        return placeholder(builder);
    }
    return node->outputs[0];
}

ulna_value *ulna_value_sibling(ulna_builder *builder, ulna_value *value, size_t index) {
    if (!owns(builder, value) || value->producer == nullptr ||
        index >= value->producer->output_count) {
        return ulna_builder_fail(builder, ULNA_INVALID_ARGUMENT, "the node has no output %zu",
                                 index);
    }
    return value->producer->outputs[index];
}

const ulna_tensor *ulna_value_tensor(const ulna_value *value) {
    return &value->tensor;
}

/* What names stand for, and how values pass from a graph into the bodies of its nodes. */
#include "formats/onnx/importer.h"

static void *allocated(ulna_onnx_scope *scope, void *memory) {
    if (memory == nullptr) {
        ulna_builder_fail(scope->builder, ULNA_OUT_OF_MEMORY, "out of memory");
    }
    return memory;
}

void *ulna_onnx_array(ulna_onnx_scope *scope, size_t count, size_t size) {
    return ulna_builder_scratch(scope->builder, &scope->importer->scratch, count, size);
}

void ulna_onnx_remember(ulna_onnx_scope *scope, ulna_names *names, const char *name, void *value) {
    if (!ulna_names_put(names, &scope->importer->scratch, name, value)) {
        allocated(scope, nullptr);
    }
}

bool ulna_onnx_spend(ulna_onnx_scope *scope, size_t work) {
    enum { BYTES_FOR_EACH_WORK = 128 };
    return ulna_builder_spend(scope->builder, (uint64_t)work * BYTES_FOR_EACH_WORK);
}

void ulna_onnx_define(ulna_onnx_scope *scope, const char *name, ulna_onnx_item item) {
    ulna_onnx_item *kept = ulna_onnx_array(scope, 1, sizeof *kept);
    if (kept != nullptr) {
        *kept = item;
        ulna_onnx_remember(scope, &scope->items, name, kept);
    }
}

ulna_value *ulna_onnx_hand_over(ulna_onnx_scope *scope, ulna_value *value) {
    /* Only the rank is promised: a carried value may grow, and a branch that is not taken need not
     * suit the dimensions. */
    ulna_tensor description = value->tensor;
    for (int32_t axis = 0; axis < description.shape.rank; axis++) {
        description.shape.dims[axis] = ULNA_UNKNOWN;
    }
    ulna_onnx_bodies *bodies = scope->bodies;
    ulna_value **arguments =
        allocated(scope, ulna_region_grow(&scope->importer->scratch, bodies->arguments,
                                          bodies->argument_count, sizeof(ulna_value *)));
    if (arguments != nullptr) {
        arguments[bodies->argument_count++] = value;
        bodies->arguments = arguments;
    }
    for (size_t index = 0; index < ULNA_MAX_BODIES; index++) {
        if (bodies->builders[index] != nullptr && bodies->builders[index] != scope->builder) {
            ulna_add_input(bodies->builders[index], &description);
        }
    }
    return ulna_add_input(scope->builder, &description);
}

ulna_value *ulna_onnx_capture(ulna_onnx_scope *scope, ulna_value *value) {
    if (value == nullptr || !ulna_onnx_spend(scope, 1)) {
        return value;
    }
    return ulna_is_constant(value) ? ulna_add_borrowed_constant(scope->builder, &value->tensor)
                                   : ulna_onnx_hand_over(scope, value);
}

static ulna_onnx_item capture_item(ulna_onnx_scope *scope, ulna_onnx_item outer) {
    ulna_onnx_item inner = {ulna_onnx_capture(scope, outer.value), outer.is_sequence};
    inner.elements = ulna_onnx_array(scope, outer.length, sizeof(ulna_value *));
    for (; inner.elements != nullptr && inner.length < outer.length; inner.length++) {
        inner.elements[inner.length] = ulna_onnx_capture(scope, outer.elements[inner.length]);
    }
    return inner;
}

ulna_onnx_item ulna_onnx_look_up(ulna_onnx_scope *scope, const char *name) {
    const ulna_onnx_item *known = ulna_names_find(&scope->items, name);
    if (known != nullptr) {
        return *known;
    }
    if (scope->outer == nullptr) {
        return (ulna_onnx_item){ulna_builder_fail(scope->builder, ULNA_INVALID_MODEL,
                                                  "no input or earlier node gives '%.200s'", name)};
    }
    ulna_onnx_item item = ulna_onnx_look_up(scope->outer, name);
    if (scope->bodies != nullptr) {
        item = capture_item(scope, item);
        ulna_onnx_define(scope, name, item);
    }
    return item;
}

ulna_onnx_scope ulna_onnx_inner_scope(ulna_onnx_scope *outer, ulna_onnx_bodies *bodies,
                                      size_t index) {
    return (ulna_onnx_scope){.importer = outer->importer,
                             .builder =
                                 bodies == nullptr ? outer->builder : bodies->builders[index],
                             .opset = outer->opset,
                             .outer = outer,
                             .bodies = bodies,
                             .caller = outer->caller};
}

ulna_value *ulna_onnx_add_control(ulna_onnx_scope *scope, const ulna_onnx_bodies *bodies,
                                  ulna_node_description description) {
    const size_t own_count = description.input_count;
    const size_t count = own_count + bodies->argument_count;
    ulna_value **inputs = ulna_onnx_array(scope, count, sizeof(ulna_value *));
    for (size_t index = 0; inputs != nullptr && index < count; index++) {
        inputs[index] =
            index < own_count ? description.inputs[index] : bodies->arguments[index - own_count];
    }
    description.inputs = inputs;
    description.input_count = count;
    for (size_t index = 0; index < ULNA_MAX_BODIES; index++) {
        description.bodies[index] = bodies->builders[index];
    }
    return ulna_add_node(scope->builder, &description);
}

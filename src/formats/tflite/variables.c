/* TFLite's variables as the model's states.
 *
 * No node has a side effect: a scope remembers the value that each state has at the point that the
 * import has reached, and whoever closes the scope makes those values its outputs.
 */
#include <string.h>

#include "formats/tflite/importer.h"

static bool same_text(ulna_flat_vector a, ulna_flat_vector b) {
    return a.count == b.count && (a.count == 0 || memcmp(a.data, b.data, a.count) == 0);
}

static bool same_key(const ulna_tflite_variable_key *a, const ulna_tflite_variable_key *b) {
    return a->kind == b->kind && a->subgraph == b->subgraph && a->tensor == b->tensor &&
           same_text(a->name, b->name) && same_text(a->container, b->container);
}

static void *grow(const ulna_tflite_scope *scope, void *array, size_t count, size_t size) {
    void *grown = ulna_region_grow(&scope->file->scratch, array, count, size);
    if (grown == nullptr) {
        ulna_builder_fail(scope->builder, ULNA_OUT_OF_MEMORY, "out of memory");
    }
    return grown;
}

ulna_tflite_variable *ulna_tflite_variable_of(const ulna_tflite_scope *scope,
                                              ulna_tflite_variable_key key) {
    enum { BYTES_FOR_EACH_WORK = 64 };
    ulna_tflite_file *file = scope->file;
    const uint64_t comparison = 1 + (key.name.count + key.container.count) / BYTES_FOR_EACH_WORK;
    if (!ulna_tflite_spend(scope, file->variable_count * comparison)) {
        return nullptr;
    }
    for (size_t index = 0; index < file->variable_count; index++) {
        if (same_key(&file->variables[index].key, &key)) {
            return &file->variables[index];
        }
    }
    ulna_tflite_variable *variables =
        grow(scope, file->variables, file->variable_count, sizeof *variables);
    if (variables == nullptr) {
        return nullptr;
    }
    file->variables = variables;
    variables[file->variable_count] = (ulna_tflite_variable){.key = key};
    return &variables[file->variable_count++];
}

bool ulna_tflite_declare(const ulna_tflite_scope *scope, ulna_tflite_variable *variable,
                         const ulna_tensor *initial) {
    /* Zeros take no room in the file, and the caches of language models are large. */
    enum { BYTES_FOR_EACH_WORK = 16 };
    if (variable->has_state) {
        return true;
    }
    if (!ulna_shape_is_known(&initial->shape)) {
        ulna_builder_fail(scope->builder, ULNA_UNSUPPORTED,
                          "a variable needs a fixed shape, and is first given %s",
                          ulna_shape_format(&initial->shape).text);
    }
    if (!ulna_tflite_spend(scope, ulna_tensor_size(initial) / BYTES_FOR_EACH_WORK)) {
        return false;
    }
    variable->state = scope->file->model->state_count;
    ulna_add_state(scope->file->builder, initial);
    variable->has_state = !ulna_builder_failed(scope->builder);
    return variable->has_state;
}

static ulna_value *first_value(const ulna_tflite_scope *scope, size_t state) {
    if (scope->builder == scope->file->builder) {
        return ulna_builder_state(scope->builder, state);
    }
    return ulna_tflite_parameter(scope, &scope->file->model->states[state]);
}

ulna_value *ulna_tflite_parameter(const ulna_tflite_scope *scope, const ulna_tensor *like) {
    ulna_tensor description = *like;
    description.data = nullptr;
    ulna_value *value = ulna_graph_new_value(scope->builder->graph, &description);
    return value != nullptr
               ? value
               : ulna_builder_fail(scope->builder, ULNA_OUT_OF_MEMORY, "out of memory");
}

ulna_tflite_binding *ulna_tflite_bind(ulna_tflite_scope *scope, size_t state) {
    if (!ulna_tflite_spend(scope, scope->binding_count)) {
        return nullptr;
    }
    for (size_t index = 0; index < scope->binding_count; index++) {
        if (scope->bindings[index].state == state) {
            return &scope->bindings[index];
        }
    }
    ulna_value *first = first_value(scope, state);
    ulna_tflite_binding *bindings =
        grow(scope, scope->bindings, scope->binding_count, sizeof *bindings);
    if (bindings == nullptr) {
        return nullptr;
    }
    scope->bindings = bindings;
    bindings[scope->binding_count] = (ulna_tflite_binding){state, first, first};
    return &bindings[scope->binding_count++];
}

ulna_value *ulna_tflite_read_state(ulna_tflite_scope *scope, size_t state) {
    const ulna_tflite_binding *binding = ulna_tflite_bind(scope, state);
    return binding != nullptr
               ? binding->current
               : ulna_builder_fail(scope->builder, ULNA_INVALID_MODEL, "no such state");
}

void ulna_tflite_write_state(ulna_tflite_scope *scope, size_t state, ulna_value *value) {
    ulna_tflite_binding *binding = ulna_tflite_bind(scope, state);
    if (binding == nullptr) {
        return;
    }
    const ulna_tensor *held = &binding->first->tensor;
    if (value->tensor.type != held->type ||
        !ulna_shapes_compatible(&value->tensor.shape, &held->shape)) {
        ulna_builder_fail(scope->builder, ULNA_UNSUPPORTED,
                          "a variable keeps its type and shape, %s%s, and cannot take %s%s",
                          ulna_type_name(held->type), ulna_shape_format(&held->shape).text,
                          ulna_type_name(value->tensor.type),
                          ulna_shape_format(&value->tensor.shape).text);
        return;
    }
    binding->current = ulna_tflite_reinterpret(scope->builder, value, held);
}

/* TFLite's variables as the model's states.
 *
 * No node has a side effect: a scope remembers the value that each state has at the point that the
 * import has reached, and whoever closes the scope makes those values its outputs.
 */
#include <stdio.h>

#include "formats/tflite/importer.h"

enum { NUMBER_SIZE = sizeof "18446744073709551615" };

static void *grow(const ulna_tflite_scope *scope, void *array, size_t count, size_t size) {
    void *grown = ulna_region_grow(&scope->file->scratch, array, count, size);
    if (grown == nullptr) {
        ulna_builder_fail(scope->builder, ULNA_OUT_OF_MEMORY, "out of memory");
    }
    return grown;
}

/* The place that a table has for a name, where a new name gets `next`. SIZE_MAX on failure. */
static size_t place_of(const ulna_tflite_scope *scope, ulna_names *places, const char *name,
                       size_t next) {
    size_t *place = ulna_names_find(places, name);
    if (place != nullptr) {
        return ulna_builder_failed(scope->builder) ? SIZE_MAX : *place;
    }
    place = ulna_tflite_scratch(scope, 1, sizeof *place);
    if (place != nullptr) {
        *place = next;
        if (!ulna_names_put(places, &scope->file->scratch, name, place)) {
            ulna_builder_fail(scope->builder, ULNA_OUT_OF_MEMORY, "out of memory");
        }
    }
    return ulna_builder_failed(scope->builder) ? SIZE_MAX : next;
}

static const char *text_of(ulna_flat_vector text) {
    return text.count == 0 ? "" : (const char *)text.data;
}

ulna_tflite_variable *ulna_tflite_variable_of(const ulna_tflite_scope *scope,
                                              ulna_tflite_variable_key key) {
    ulna_tflite_file *file = scope->file;
    const size_t size = (size_t)4 * NUMBER_SIZE + key.container.count + key.name.count;
    char *name = ulna_tflite_scratch(scope, size, 1);
    if (name == nullptr) {
        return nullptr;
    }
    (void)snprintf(name, size, "%d %zu %zu %zu %.*s%.*s", (int)key.kind, key.subgraph, key.tensor,
                   key.container.count, (int)ulna_min_size(key.container.count, INT32_MAX),
                   text_of(key.container), (int)ulna_min_size(key.name.count, INT32_MAX),
                   text_of(key.name));
    const size_t place = place_of(scope, &file->variable_places, name, file->variable_count);
    if (place != file->variable_count) {
        return place == SIZE_MAX ? nullptr : &file->variables[place];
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
    if (variable->has_state) {
        return true;
    }
    if (!ulna_shape_is_known(&initial->shape)) {
        ulna_builder_fail(scope->builder, ULNA_UNSUPPORTED,
                          "a variable needs a fixed shape, and is first given %s",
                          ulna_shape_format(&initial->shape).text);
    }
    if (ulna_builder_failed(scope->builder)) {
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
    ulna_builder_spend(scope->builder, sizeof(ulna_value));
    ulna_value *value = ulna_graph_new_value(scope->builder->graph, &description);
    return value != nullptr
               ? value
               : ulna_builder_fail(scope->builder, ULNA_OUT_OF_MEMORY, "out of memory");
}

ulna_tflite_binding *ulna_tflite_bind(ulna_tflite_scope *scope, size_t state) {
    char *name = ulna_tflite_scratch(scope, NUMBER_SIZE, 1);
    if (name == nullptr) {
        return nullptr;
    }
    (void)snprintf(name, NUMBER_SIZE, "%zu", state);
    const size_t place = place_of(scope, &scope->binding_places, name, scope->binding_count);
    if (place != scope->binding_count) {
        return place == SIZE_MAX ? nullptr : &scope->bindings[place];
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

/* Importing a .ulna file. Every node goes through the builder, so it is checked like any other. */
#include "builder/builder.h"
#include "formats/ulna/reader.h"

/* A graph being built. Its values are numbered from 1; the first in the list is the absent one. */
typedef struct scope {
    ulna_native_reader *reader;
    ulna_builder *builder;
    size_t value_count;
    ulna_value **values;
    size_t body_count; /* the signature's that are finished, which alone may be used */
    const struct scope *bodies;
} scope;

static bool is_sound(const scope *self) {
    return !self->reader->is_damaged && !ulna_builder_failed(self->builder);
}

static void fail_as_newer(const scope *self, const char *kind, const char *name) {
    ulna_builder_fail(self->builder, ULNA_UNSUPPORTED,
                      "Ulna %s lacks the %s%.300s; use the release that wrote the file, or a later "
                      "one. `ulna inspect` lists all that is missing",
                      ULNA_VERSION, kind, name);
}

static ulna_tensor read_tensor(const scope *self, ulna_protobuf message, bool has_data) {
    const ulna_port port = ulna_native_tensor(self->reader, message);
    if (port.foreign_type != nullptr) {
        fail_as_newer(self, "type ", port.foreign_type);
    } else {
        ulna_native_require(self->reader, has_data == (port.tensor.data != nullptr));
    }
    return port.tensor;
}

static void define(scope *self, ulna_value *value) {
    ulna_value **values = ulna_region_grow(&self->reader->scratch, self->values, self->value_count,
                                           sizeof(ulna_value *));
    if (values == nullptr) {
        ulna_builder_fail(self->builder, ULNA_OUT_OF_MEMORY, "out of memory");
        return;
    }
    values[self->value_count++] = value;
    self->values = values;
}

/* The values that a field lists by number, or none after a failure. */
static ulna_value **look_up(const scope *self, ulna_protobuf message, uint32_t field,
                            size_t *count) {
    const ulna_native_numbers numbers =
        is_sound(self) ? ulna_native_list(self->reader, message, field, ULNA_WIRE_VARINT)
                       : (ulna_native_numbers){};
    ulna_value **values = ulna_native_array(self->reader, numbers.count, sizeof(ulna_value *));
    for (size_t index = 0; is_sound(self) && index < numbers.count; index++) {
        if (ulna_native_require(self->reader, numbers.items[index] < self->value_count)) {
            values[index] = self->values[numbers.items[index]];
        }
    }
    *count = is_sound(self) ? numbers.count : 0;
    return values;
}

static void read_bodies(const scope *self, ulna_protobuf message, ulna_node_description *node) {
    const ulna_native_numbers numbers =
        ulna_native_list(self->reader, message, NODE_BODY, ULNA_WIRE_VARINT);
    for (size_t index = 0; index < numbers.count; index++) {
        const uint64_t place = numbers.items[index] - 1;
        if (ulna_native_require(self->reader,
                                index < ULNA_MAX_BODIES && place < self->body_count)) {
            node->bodies[index] = self->bodies[place].builder;
        }
    }
}

static void read_node(scope *self, ulna_protobuf message) {
    ulna_native_reader *reader = self->reader;
    ulna_native_check_fields(reader, message, NODE_END);
    ulna_builder_label(self->builder, ulna_native_text(reader, message, NODE_NAME),
                       ulna_native_text(reader, message, NODE_OPERATOR));
    ulna_node_description node = {};
    ulna_error lack;
    if (ulna_native_operation(reader, message, &node, &lack) != ULNA_OK) {
        fail_as_newer(self, "", lack.message);
    }
    node.inputs = look_up(self, message, NODE_INPUT, &node.input_count);
    read_bodies(self, message, &node);
    const ulna_native_messages outputs = ulna_native_children(reader, message, NODE_OUTPUT);
    ulna_tensor *results = ulna_native_array(reader, outputs.count, sizeof *results);
    for (size_t index = 0; is_sound(self) && index < outputs.count; index++) {
        results[index] = read_tensor(self, outputs.items[index], false);
    }
    node.results = results;
    node.result_count = outputs.count;
    /* A node has an output for each of its body's, so a short node could ask for many. */
    if (node.bodies[0] != nullptr) {
        ulna_native_require(reader,
                            node.bodies[0]->graph->results.input_count <= outputs.count + 1);
    }
    ulna_value *first = is_sound(self) ? ulna_add_node(self->builder, &node) : nullptr;
    for (size_t index = 0; is_sound(self) && index < outputs.count; index++) {
        define(self, ulna_value_sibling(self->builder, first, index));
    }
}

static size_t count_nodes(ulna_protobuf graph) {
    size_t count = 0;
    for (ulna_protobuf_field field; ulna_protobuf_next(&graph, &field);) {
        count += field.number == GRAPH_NODE;
    }
    return count;
}

/* Adds all but the outputs. Only a signature's own graph has states. */
static void read_graph(scope *self, ulna_protobuf message, size_t state_count) {
    ulna_native_reader *reader = self->reader;
    define(self, nullptr);
    if (!ulna_builder_may_hold(self->builder, count_nodes(message))) {
        return;
    }
    ulna_native_check_fields(reader, message, GRAPH_END);
    const ulna_native_messages inputs = ulna_native_children(reader, message, GRAPH_INPUT);
    for (size_t index = 0; is_sound(self) && index < inputs.count; index++) {
        const ulna_tensor input = read_tensor(self, inputs.items[index], false);
        define(self, ulna_add_input(self->builder, &input));
    }
    for (size_t index = 0; is_sound(self) && index < state_count; index++) {
        define(self, ulna_builder_state(self->builder, index));
    }
    const ulna_native_messages constants = ulna_native_children(reader, message, GRAPH_CONSTANT);
    for (size_t index = 0; is_sound(self) && index < constants.count; index++) {
        const ulna_tensor constant = read_tensor(self, constants.items[index], true);
        define(self,
               is_sound(self) ? ulna_add_borrowed_constant(self->builder, &constant) : nullptr);
    }
    const ulna_native_messages nodes = ulna_native_children(reader, message, GRAPH_NODE);
    for (size_t index = 0; is_sound(self) && index < nodes.count; index++) {
        read_node(self, nodes.items[index]);
    }
    ulna_builder_label(self->builder, nullptr, nullptr);
}

static void read_all_bodies(scope *main, ulna_protobuf signature) {
    const ulna_native_messages graphs =
        ulna_native_children(main->reader, signature, SIGNATURE_BODY);
    scope *bodies = ulna_native_array(main->reader, graphs.count, sizeof *bodies);
    main->bodies = bodies;
    for (; is_sound(main) && main->body_count < graphs.count; main->body_count++) {
        scope *body = &bodies[main->body_count];
        *body = (scope){main->reader, ulna_add_body(main->builder), .body_count = main->body_count,
                        .bodies = bodies};
        read_graph(body, graphs.items[main->body_count], 0);
        size_t count = 0;
        ulna_value **outputs = look_up(body, graphs.items[main->body_count], GRAPH_OUTPUT, &count);
        for (size_t index = 0; index < count; index++) {
            ulna_add_output(body->builder, outputs[index], nullptr);
        }
    }
}

/* The graph's outputs are the signature's, and then each state's next value. */
static void read_results(const scope *main, ulna_protobuf signature, ulna_protobuf graph,
                         size_t state_count) {
    const ulna_native_messages declared =
        ulna_native_children(main->reader, signature, SIGNATURE_OUTPUT);
    size_t count = 0;
    ulna_value **values = look_up(main, graph, GRAPH_OUTPUT, &count);
    if (!is_sound(main) ||
        !ulna_native_require(main->reader, count == declared.count + state_count)) {
        return;
    }
    for (size_t index = 0; index < declared.count; index++) {
        ulna_add_output(main->builder, values[index],
                        read_tensor(main, declared.items[index], false).name);
    }
    for (size_t index = 0; index < state_count; index++) {
        ulna_assign_state(main->builder, ulna_builder_state(main->builder, index),
                          values[declared.count + index]);
    }
}

/* In the model's own memory. */
static const char *keep_text(const scope *main, ulna_protobuf text) {
    return text.size == 0 ? ""
                          : ulna_builder_text(main->builder, (const char *)text.data, text.size);
}

static const char **read_keys(const scope *main, ulna_protobuf signature, uint32_t field,
                              size_t count) {
    const ulna_native_messages texts = ulna_native_children(main->reader, signature, field);
    if (!is_sound(main) || !ulna_native_require(main->reader, texts.count == count)) {
        return nullptr;
    }
    const char **keys = ulna_builder_array(main->builder, count, sizeof *keys);
    for (size_t index = 0; keys != nullptr && index < count; index++) {
        keys[index] = keep_text(main, texts.items[index]);
    }
    return keys;
}

static ulna_status read_signature(ulna_native_reader *reader, ulna_model *model,
                                  ulna_protobuf signature, ulna_native_messages states,
                                  ulna_error *error) {
    scope main = {.reader = reader};
    ULNA_TRY(ulna_builder_open(model, &main.builder, error));
    ulna_native_check_fields(reader, signature, SIGNATURE_END);
    for (size_t index = model->state_count; is_sound(&main) && index < states.count; index++) {
        const ulna_tensor initial = read_tensor(&main, states.items[index], true);
        if (is_sound(&main)) {
            ulna_add_state(main.builder, &initial);
        }
    }
    read_all_bodies(&main, signature);
    const ulna_protobuf message = ulna_native_child(reader, signature, SIGNATURE_GRAPH);
    read_graph(&main, message, states.count);
    read_results(&main, signature, message, states.count);
    const ulna_graph *graph = main.builder->graph;
    const char *name = keep_text(&main, ulna_native_child(reader, signature, SIGNATURE_NAME));
    const char **input_keys = read_keys(&main, signature, SIGNATURE_INPUT_KEY, graph->input_count);
    const char **output_keys =
        read_keys(&main, signature, SIGNATURE_OUTPUT_KEY, graph->results.input_count);
    return reader->is_damaged
               ? ULNA_INVALID_MODEL
               : ulna_builder_close(main.builder, name, input_keys, output_keys, error);
}

static ulna_status read_model(ulna_native_reader *reader, ulna_model *model, ulna_error *error) {
    const ulna_native_messages states =
        ulna_native_children(reader, reader->description, MODEL_STATE);
    const ulna_native_messages signatures =
        ulna_native_children(reader, reader->description, MODEL_SIGNATURE);
    ulna_native_require(reader, signatures.count > 0);
    for (size_t index = 0; index < signatures.count; index++) {
        ULNA_TRY(read_signature(reader, model, signatures.items[index], states, error));
    }
    return ULNA_OK;
}

ulna_status ulna_native_import(ulna_model *model, const void *bytes, size_t size, const char *path,
                               ulna_error *error) {
    (void)path;
    ulna_native_reader reader = {.scratch.allocator = &model->context->allocator};
    ulna_status status = ulna_native_open(&reader, bytes, size, error);
    if (status == ULNA_OK) {
        status = read_model(&reader, model, error);
    }
    return ulna_native_close(&reader, status, error);
}

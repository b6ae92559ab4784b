/* Importing an .armnn file: putting its layers in order, and handing each to its lowering. */
#include <stdio.h>
#include <string.h>

#include "formats/armnn/armnn.h"
#include "formats/armnn/lowering.h"

enum { LAYER_DESCRIPTOR = 1, WORK_FOR_EACH_INPUT = 128 };

/* ---- The order ---- */

typedef struct ordering {
    ulna_armnn_file *file;
    struct visit {
        enum { UNSEEN, OPEN, PLACED } state;
        size_t next_input;
        ulna_armnn_node *reader; /* that the search came from */
    } *visits;
    size_t count;
    ulna_armnn_node **nodes;
} ordering;

/* Appends a node after all that it depends on. Files need not list their layers in order. */
static void place_after_sources(ordering *order, ulna_armnn_node *node) {
    ulna_armnn_file *file = order->file;
    while (node != nullptr && ulna_builder_spend(file->builder, WORK_FOR_EACH_INPUT)) {
        struct visit *visit = &order->visits[node - file->nodes];
        if (visit->next_input == node->inputs.count) {
            if (visit->state != PLACED) {
                order->nodes[order->count++] = node;
            }
            visit->state = PLACED;
            node = visit->reader;
            continue;
        }
        visit->state = OPEN;
        const ulna_armnn_source source = ulna_armnn_source_of(file, node, visit->next_input++);
        if (source.node == nullptr) {
            return;
        }
        source.node->slots[source.slot].is_read = true;
        struct visit *next = &order->visits[source.node - file->nodes];
        if (next->state == OPEN) {
            ulna_armnn_refuse(file, "layer '%.200s' depends on itself",
                              ulna_armnn_name(file, node));
        } else if (next->state == UNSEEN) {
            next->reader = node;
            node = source.node;
        }
    }
}

/* Layers that no output depends on are left out. */
static ordering order_nodes(ulna_armnn_file *file) {
    ordering order = {file, ulna_armnn_scratch(file, file->node_count, sizeof *order.visits), 0,
                      ulna_armnn_scratch(file, file->node_count, sizeof(ulna_armnn_node *))};
    for (size_t place = 0; order.visits != nullptr && order.nodes != nullptr &&
                           place < file->port_counts[ULNA_OUTWARD];
         place++) {
        place_after_sources(&order, file->ports[ULNA_OUTWARD][place].node);
    }
    return order;
}

static void refuse_unsupported(const ordering *order) {
    bool is_listed[UINT8_MAX + 1] = {false};
    char names[ULNA_MESSAGE_SIZE / 2] = "";
    for (size_t place = 0; place < order->count; place++) {
        const uint8_t kind = order->nodes[place]->kind;
        if (!ulna_armnn_is_supported(kind) && !is_listed[kind]) {
            const size_t length = strlen(names);
            (void)snprintf(names + length, sizeof names - length, "%s%s", length > 0 ? ", " : "",
                           ulna_armnn_name_kind(kind).text);
            is_listed[kind] = true;
        }
    }
    if (names[0] != '\0') {
        ulna_builder_fail(order->file->builder, ULNA_UNSUPPORTED,
                          "the model uses layers that cannot run: %s. Load the model that it was "
                          "converted from instead",
                          names);
    }
}

/* ---- Layers ---- */

static ulna_value *read_input(ulna_armnn_file *file, ulna_armnn_source source) {
    ulna_builder *builder = file->builder;
    ulna_value *value = source.node->slots[source.slot].value;
    if (value == nullptr) {
        return ulna_armnn_refuse(file, "it reads an input that the file does not list");
    }
    if (source.override.position == 0) {
        return value;
    }
    const ulna_tensor seen = ulna_armnn_describe(file, source.override);
    if (ulna_shape_is_known(&seen.shape) && !ulna_same_shape(&seen.shape, &value->tensor.shape)) {
        value = ulna_emit_reshape(builder, value, ulna_armnn_shape(builder, &seen.shape));
    }
    return ulna_armnn_reinterpret(builder, value, &seen);
}

static ulna_shape without_ones(const ulna_shape *shape) {
    ulna_shape rest = {};
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        if (shape->dims[axis] != 1) {
            rest.dims[rest.rank++] = shape->dims[axis];
        }
    }
    return rest;
}

/* The declared shape may differ from the inferred one by axes of size 1. Arm NN's layers make no
 * scalars unless they are declared. */
static ulna_value *take_declared_shape(ulna_builder *builder, ulna_value *value,
                                       const ulna_shape *declared) {
    const ulna_shape *inferred = &value->tensor.shape;
    if (!ulna_shape_is_known(declared)) {
        return inferred->rank == 0 ? ulna_emit_unsqueeze(builder, value, 0) : value;
    }
    if (ulna_same_shape(inferred, declared)) {
        return value;
    }
    const ulna_shape ours = without_ones(inferred);
    const ulna_shape theirs = without_ones(declared);
    if (ulna_shape_is_known(inferred) && !ulna_same_shape(&ours, &theirs)) {
        return ulna_builder_fail(
            builder, ULNA_INVALID_MODEL, "it gives the shape %s, but the file declares %s",
            ulna_shape_format(inferred).text, ulna_shape_format(declared).text);
    }
    return ulna_emit_reshape(builder, value, ulna_armnn_shape(builder, declared));
}

static ulna_value *as_result(const ulna_armnn_layer *layer, size_t slot) {
    ulna_builder *builder = layer->builder;
    ulna_value *value = layer->outputs[slot];
    const ulna_tensor *result = &layer->results[slot];
    if (value == nullptr) {
        return ulna_armnn_refuse(layer, "it has no output %zu to give", slot);
    }
    value = layer->row->keeps_bytes && value->tensor.type == result->type
                ? ulna_armnn_reinterpret(builder, value, result)
                : ulna_emit_convert(builder, value, result);
    value = take_declared_shape(builder, value, &result->shape);
    if (!ulna_builder_failed(builder) && value->tensor.name[0] == '\0') {
        value->tensor.name = builder->name;
    }
    return value;
}

/* A layer runs only where all of its inputs do. */
static ulna_value *all_live(const ulna_armnn_layer *layer) {
    ulna_value *all = nullptr;
    for (size_t input = 0; input < layer->input_count; input++) {
        ulna_value *one = layer->live_inputs[input];
        if (one != nullptr && one != all) {
            all = all == nullptr ? one
                                 : ulna_emit_binary(layer->builder, ULNA_AND, all, one, nullptr);
        }
    }
    return all;
}

static bool prepare_layer(ulna_armnn_file *file, const ulna_armnn_node *node,
                          ulna_armnn_layer *layer) {
    const size_t room = ulna_max_size(node->outputs.count, ULNA_ARMNN_MOST_FIXED_OUTPUTS);
    ulna_tensor *results = ulna_armnn_scratch(file, room, sizeof *results);
    *layer = (ulna_armnn_layer){
        .builder = file->builder,
        .file = file,
        .row = node->row,
        .table = node->table,
        .descriptor = ulna_flat_child(node->table, LAYER_DESCRIPTOR),
        .input_count = node->inputs.count,
        .inputs = ulna_armnn_scratch(file, node->inputs.count, sizeof(ulna_value *)),
        .live_inputs = ulna_armnn_scratch(file, node->inputs.count, sizeof(ulna_value *)),
        .output_count = node->outputs.count,
        .results = results,
        .outputs = ulna_armnn_scratch(file, room, sizeof(ulna_value *)),
        .live_outputs = ulna_armnn_scratch(file, room, sizeof(ulna_value *)),
    };
    if (layer->input_count < node->row->required_inputs || layer->output_count == 0) {
        ulna_armnn_refuse(file, "it has %zu inputs and %zu outputs, which are too few",
                          layer->input_count, layer->output_count);
    }
    for (size_t input = 0; input < layer->input_count && !ulna_builder_failed(file->builder);
         input++) {
        const ulna_armnn_source source = ulna_armnn_source_of(file, node, input);
        layer->inputs[input] = read_input(file, source);
        layer->live_inputs[input] = source.node->slots[source.slot].is_live;
    }
    for (size_t slot = 0; slot < layer->output_count && !ulna_builder_failed(file->builder);
         slot++) {
        results[slot] = ulna_armnn_result(file, node, slot);
    }
    return !ulna_builder_failed(file->builder);
}

static void import_layer(ulna_armnn_file *file, const ulna_armnn_node *node) {
    ulna_builder *builder = file->builder;
    ulna_builder_label(builder, ulna_armnn_name(file, node), node->row->name);
    ulna_armnn_layer layer;
    if (!prepare_layer(file, node, &layer)) {
        return;
    }
    ulna_value *is_live = all_live(&layer);
    for (size_t slot = 0; slot < layer.output_count; slot++) {
        layer.live_outputs[slot] = is_live;
    }
    layer.outputs[0] = node->row->lower(&layer);
    for (size_t slot = 0; slot < layer.output_count; slot++) {
        if (node->slots[slot].is_read) {
            node->slots[slot].value = as_result(&layer, slot);
            node->slots[slot].is_live = layer.live_outputs[slot];
        }
    }
    ulna_builder_label(builder, nullptr, nullptr);
}

/* ---- The whole graph ---- */

static void add_inputs(ulna_armnn_file *file) {
    for (size_t place = 0; place < file->port_counts[ULNA_INWARD]; place++) {
        const ulna_armnn_port *port = &file->ports[ULNA_INWARD][place];
        ulna_tensor description = ulna_armnn_result(file, port->node, 0);
        description.name = port->name;
        port->node->slots[0].value = ulna_add_input(file->builder, &description);
    }
}

static void add_outputs(ulna_armnn_file *file) {
    for (size_t place = 0;
         place < file->port_counts[ULNA_OUTWARD] && !ulna_builder_failed(file->builder); place++) {
        const ulna_armnn_port *port = &file->ports[ULNA_OUTWARD][place];
        ulna_add_output(file->builder, read_input(file, ulna_armnn_source_of(file, port->node, 0)),
                        port->name);
    }
}

static const char *const *keys_of(const ulna_armnn_file *file, ulna_direction direction) {
    const size_t count = file->port_counts[direction];
    const char **keys = ulna_builder_array(file->builder, count, sizeof *keys);
    for (size_t place = 0; keys != nullptr && place < count; place++) {
        keys[place] = file->ports[direction][place].key;
    }
    return keys;
}

static ulna_status import_graph(ulna_armnn_file *file, ulna_error *error) {
    const ordering order = order_nodes(file);
    refuse_unsupported(&order);
    add_inputs(file);
    for (size_t place = 0; place < order.count && !ulna_builder_failed(file->builder); place++) {
        if (order.nodes[place]->row->lower != nullptr) {
            import_layer(file, order.nodes[place]);
        }
    }
    add_outputs(file);
    return ulna_builder_close(file->builder, "main", keys_of(file, ULNA_INWARD),
                              keys_of(file, ULNA_OUTWARD), error);
}

ulna_status ulna_armnn_import(ulna_model *model, const void *bytes, size_t size, const char *path,
                              ulna_error *error) {
    (void)path;
    ulna_armnn_file file;
    ulna_status status = ulna_armnn_open(&file, model, bytes, size, error);
    if (status == ULNA_OK) {
        status = import_graph(&file, error);
    }
    return ulna_armnn_close(&file, status, error);
}

/* Opening an .armnn file: listing its layers, and finding its inputs and outputs among them. */
#include "formats/armnn/file.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "formats/armnn/armnn.h"
#include "formats/armnn/lowering.h"

enum { GRAPH_LAYERS, GRAPH_INPUT_IDS, GRAPH_OUTPUT_IDS, GRAPH_FEATURES };
enum { FEATURE_BINDING_IDS, FEATURE_WEIGHTS_LAYOUT, FEATURE_CONSTANTS_AS_INPUTS, FEATURE_COUNT };
enum { ANY_LAYER_KIND, ANY_LAYER_TABLE };
enum { LAYER_BASE };
enum { BINDABLE_BASE, BINDABLE_ID };
enum { BASE_INDEX, BASE_NAME, BASE_TYPE, BASE_INPUTS, BASE_OUTPUTS };
enum { INPUT_INDEX, INPUT_CONNECTION, INPUT_IS_OVERRIDDEN, INPUT_OVERRIDE };
enum { OUTPUT_INDEX, OUTPUT_INFO };

enum { NEWEST_FEATURE = 1 };

/* A builder writes the root last, which puts it first. Its vtable is just before it or, if another
 * table shares that, far behind and perhaps cut off. Then the layers directly follow the root. */
bool ulna_armnn_recognize(const void *bytes, size_t size) {
    enum { ROOT_OFFSET, VTABLE_DISTANCE, FIRST_FIELD, WORD = sizeof(int32_t) };
    enum { FURTHEST_ROOT = 32, MOST_FIELDS = GRAPH_FEATURES + 1 };
    const ulna_flat_vector words = {bytes, size / WORD, WORD};
    if (ulna_flat_has_identifier(bytes, size, "ARMN")) {
        return true;
    }
    ulna_flatbuffer buffer = {.bytes = bytes, .size = size};
    const ulna_flat_table root = ulna_flat_root(&buffer);
    const bool is_root_first = ulna_flat_integer_at(words, ROOT_OFFSET) == WORD;
    if (buffer.is_damaged) {
        return is_root_first && ulna_flat_integer_at(words, VTABLE_DISTANCE) < 0 &&
               ulna_flat_integer_at(words, FIRST_FIELD) == (int64_t)MOST_FIELDS * WORD;
    }
    const bool has_other_identifier =
        !is_root_first && root.vtable >= (size_t)2 * WORD && buffer.bytes[WORD] != 0;
    return !has_other_identifier && root.position <= FURTHEST_ROOT &&
           root.field_count > GRAPH_OUTPUT_IDS && root.field_count <= MOST_FIELDS &&
           ulna_flat_scalar(root, GRAPH_LAYERS, WORD).count > 0;
}

void *ulna_armnn_scratch(ulna_armnn_file *file, size_t count, size_t size) {
    return ulna_builder_failed(file->builder)
               ? nullptr
               : ulna_builder_scratch(file->builder, &file->scratch, count, size);
}

const char *ulna_armnn_name(ulna_armnn_file *file, const ulna_armnn_node *node) {
    const ulna_flat_vector stored = ulna_flat_list(node->base, BASE_NAME, 1);
    const char *name =
        stored.count > 0 && !ulna_builder_failed(file->builder)
            ? ulna_builder_text(file->builder, (const char *)stored.data, stored.count)
            : nullptr;
    return name == nullptr ? "" : name;
}

/* ---- Finding nodes by number ---- */

static int compare_keys(const void *first, const void *second) {
    const struct ulna_armnn_key *a = first;
    const struct ulna_armnn_key *b = second;
    return (a->number > b->number) - (a->number < b->number);
}

static int64_t index_of(const ulna_armnn_node *node) {
    return ulna_flat_integer(node->base, BASE_INDEX, sizeof(uint32_t), 0);
}

/* The nodes of one kind by their binding ids or, with kind 0, all of them by their indices. */
static ulna_armnn_index make_index(ulna_armnn_file *file, uint8_t kind) {
    ulna_armnn_index index = {0, ulna_armnn_scratch(file, file->node_count, sizeof *index.keys)};
    if (index.keys == nullptr) {
        return index;
    }
    for (ulna_armnn_node *node = file->nodes; node < file->nodes + file->node_count; node++) {
        if (kind == 0 || node->kind == kind) {
            index.keys[index.count++] =
                (struct ulna_armnn_key){kind == 0 ? index_of(node) : node->binding, node};
        }
    }
    qsort(index.keys, index.count, sizeof *index.keys, compare_keys);
    for (size_t place = 1; place < index.count; place++) {
        if (index.keys[place].number == index.keys[place - 1].number) {
            ulna_armnn_refuse(file, "two layers have the %s %" PRId64,
                              kind == 0 ? "index" : "binding id", index.keys[place].number);
        }
    }
    return index;
}

static ulna_armnn_node *find_node(ulna_armnn_index index, int64_t number) {
    const struct ulna_armnn_key *key = index.count == 0
                                           ? nullptr
                                           : bsearch(&(struct ulna_armnn_key){number}, index.keys,
                                                     index.count, sizeof *index.keys, compare_keys);
    return key == nullptr ? nullptr : key->node;
}

ulna_armnn_source ulna_armnn_source_of(ulna_armnn_file *file, const ulna_armnn_node *node,
                                       size_t input) {
    enum { SOURCE_LAYER, SOURCE_SLOT, PARTS };
    const ulna_flat_table table = input < node->inputs.count
                                      ? ulna_flat_table_at(node->inputs, input)
                                      : (ulna_flat_table){.buffer = &file->buffer};
    const ulna_flat_vector stored =
        ulna_flat_scalar(table, INPUT_CONNECTION, PARTS * sizeof(uint32_t));
    const ulna_flat_vector connection = {stored.data, stored.count * PARTS, sizeof(uint32_t)};
    ulna_armnn_source source = {
        find_node(file->by_index, ulna_flat_integer_at(connection, SOURCE_LAYER)),
        (size_t)ulna_flat_unsigned_at(connection, SOURCE_SLOT)};
    if (stored.count == 0 || source.node == nullptr || source.slot >= source.node->outputs.count) {
        ulna_armnn_refuse(file, "input %zu of layer '%.200s' is connected to nothing", input,
                          ulna_armnn_name(file, node));
        return (ulna_armnn_source){};
    }
    if (ulna_flat_integer(table, INPUT_IS_OVERRIDDEN, 1, 0) != 0) {
        source.override = ulna_flat_child(table, INPUT_OVERRIDE);
    }
    return source;
}

ulna_tensor ulna_armnn_result(ulna_armnn_file *file, const ulna_armnn_node *node, size_t slot) {
    ulna_tensor result = ulna_armnn_describe(
        file, ulna_flat_child(ulna_flat_table_at(node->outputs, slot), OUTPUT_INFO));
    /* Only a constant, such as a bias, has a scale on its wide integers. */
    if (ulna_type_size(result.type) >= sizeof(int32_t) && node->kind != ULNA_ARMNN_CONSTANT) {
        result.quantization = (ulna_quantization){};
    }
    return result;
}

/* ---- The root ---- */

static void read_node(ulna_armnn_file *file, ulna_flat_table any, ulna_armnn_node *node) {
    node->kind = (uint8_t)ulna_flat_integer(any, ANY_LAYER_KIND, 1, 0);
    node->row = ulna_armnn_find_row(node->kind);
    node->table = ulna_flat_child(any, ANY_LAYER_TABLE);
    node->base = ulna_flat_child(node->table, LAYER_BASE);
    if (node->kind == ULNA_ARMNN_INPUT || node->kind == ULNA_ARMNN_OUTPUT) {
        node->binding = ulna_flat_integer(node->base, BINDABLE_ID, sizeof(int32_t), 0);
        node->base = ulna_flat_child(node->base, BINDABLE_BASE);
    }
    node->inputs = ulna_flat_children(node->base, BASE_INPUTS);
    node->outputs = ulna_flat_children(node->base, BASE_OUTPUTS);
    node->slots = ulna_armnn_scratch(file, node->outputs.count, sizeof *node->slots);
}

static void name_port(ulna_armnn_file *file, ulna_armnn_port *port, const char *noun) {
    char text[sizeof "output_-2147483648"];
    int length = snprintf(text, sizeof text, "%" PRId32, (int32_t)port->node->binding);
    port->key = ulna_builder_text(file->builder, text, (size_t)length);
    port->name = ulna_armnn_name(file, port->node);
    if (port->name[0] == '\0') {
        length = snprintf(text, sizeof text, "%s_%" PRId32, noun, (int32_t)port->node->binding);
        port->name = ulna_builder_text(file->builder, text, (size_t)length);
    }
}

static void read_ports(ulna_armnn_file *file, ulna_direction direction, ulna_flat_vector ids,
                       bool are_binding_ids) {
    const uint8_t kind = direction == ULNA_INWARD ? ULNA_ARMNN_INPUT : ULNA_ARMNN_OUTPUT;
    const char *noun = direction == ULNA_INWARD ? "input" : "output";
    const ulna_armnn_index index = are_binding_ids ? make_index(file, kind) : file->by_index;
    ulna_armnn_port *ports = ulna_armnn_scratch(file, ids.count, sizeof *ports);
    for (size_t place = 0; ports != nullptr && place < ids.count; place++) {
        const int64_t id = ulna_flat_integer_at(ids, place);
        ulna_armnn_node *node = find_node(index, id);
        if (node == nullptr || node->kind != kind ||
            (direction == ULNA_INWARD ? node->outputs : node->inputs).count != 1) {
            ulna_armnn_refuse(file, "the file lists %s %" PRId64 ", but has no such layer", noun,
                              id);
            return;
        }
        ports[place].node = node;
        name_port(file, &ports[place], noun);
    }
    file->ports[direction] = ports;
    file->port_counts[direction] = ids.count;
}

/* Whether weights are inputs shows in each layer, and changed for each kind at another time. */
static void read_features(ulna_armnn_file *file, ulna_flat_table table, uint32_t *versions) {
    static const char *const NAMES[FEATURE_COUNT] = {"bindingIdsScheme", "weightsLayoutScheme",
                                                     "constantTensorsAsInputs"};
    for (size_t feature = 0; feature < FEATURE_COUNT; feature++) {
        versions[feature] = (uint32_t)ulna_flat_integer(table, feature, sizeof(uint32_t), 0);
        if (versions[feature] > NEWEST_FEATURE) {
            ulna_builder_fail(file->builder, ULNA_UNSUPPORTED,
                              "the file has version %" PRIu32 " of %s, and Ulna reads up to %d",
                              versions[feature], NAMES[feature], NEWEST_FEATURE);
        }
    }
}

ulna_status ulna_armnn_open(ulna_armnn_file *file, ulna_model *model, const void *bytes,
                            size_t size, ulna_error *error) {
    *file = (ulna_armnn_file){
        .scratch.allocator = &model->context->allocator,
        .buffer = {.bytes = bytes, .size = size},
    };
    ULNA_TRY(ulna_builder_open(model, &file->builder, error));
    const ulna_flat_table root = ulna_flat_root(&file->buffer);
    uint32_t versions[FEATURE_COUNT];
    read_features(file, ulna_flat_child(root, GRAPH_FEATURES), versions);
    file->has_old_depthwise_weights = versions[FEATURE_WEIGHTS_LAYOUT] == 0;

    const ulna_flat_tables layers = ulna_flat_children(root, GRAPH_LAYERS);
    ulna_builder_may_hold(file->builder, layers.count);
    file->nodes = ulna_armnn_scratch(file, layers.count, sizeof *file->nodes);
    while (file->nodes != nullptr && file->node_count < layers.count) {
        read_node(file, ulna_flat_table_at(layers, file->node_count),
                  &file->nodes[file->node_count]);
        file->node_count++;
    }
    file->by_index = make_index(file, 0);
    const bool are_binding_ids = versions[FEATURE_BINDING_IDS] > 0;
    read_ports(file, ULNA_INWARD, ulna_flat_list(root, GRAPH_INPUT_IDS, sizeof(int32_t)),
               are_binding_ids);
    read_ports(file, ULNA_OUTWARD, ulna_flat_list(root, GRAPH_OUTPUT_IDS, sizeof(int32_t)),
               are_binding_ids);
    if (file->port_counts[ULNA_OUTWARD] == 0) {
        ulna_armnn_refuse(file, "the Arm NN file has no outputs");
    }
    return ulna_builder_status(file->builder, error);
}

ulna_status ulna_armnn_close(ulna_armnn_file *file, ulna_status status, ulna_error *error) {
    ulna_region_clear(&file->scratch);
    /* Whatever else went wrong may be no more than a consequence. */
    if (file->buffer.is_damaged) {
        return ulna_fail(error, ULNA_INVALID_MODEL,
                         "the Arm NN file is truncated or damaged: it refers to something that its "
                         "%zu bytes do not hold",
                         file->buffer.size);
    }
    return status;
}

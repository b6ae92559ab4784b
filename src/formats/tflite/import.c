/* Importing a TFLite file: its root, and its signatures. */
#include "formats/tflite/tflite.h"

#include <inttypes.h>
#include <string.h>

#include "formats/tflite/importer.h"

enum {
    MODEL_VERSION = 0,
    MODEL_OPERATOR_CODES = 1,
    MODEL_SUBGRAPHS = 2,
    MODEL_BUFFERS = 4,
    MODEL_SIGNATURES = 7,
};
enum { SIGNATURE_INPUTS = 0, SIGNATURE_OUTPUTS = 1, SIGNATURE_KEY = 2, SIGNATURE_SUBGRAPH = 4 };
enum { TENSOR_MAP_NAME, TENSOR_MAP_INDEX };

enum { SCHEMA_VERSION = 3 };

bool ulna_tflite_recognize(const void *bytes, size_t size) {
    return ulna_flat_has_identifier(bytes, size, "TFL3");
}

/* ---- Signatures ---- */

/* One end of a sub-graph: its inputs or its outputs. */
typedef struct graph_end {
    ulna_flat_tables tensors;
    ulna_flat_vector indices;
    ulna_tflite_values values;
    const char **keys;
} graph_end;

static ulna_flat_table tensor_at(const graph_end *end, size_t place) {
    return ulna_flat_table_at(end->tensors, (size_t)ulna_flat_unsigned_at(end->indices, place));
}

static const char *copy_text(const ulna_tflite_scope *scope, ulna_flat_vector text) {
    return text.count > 0 && !ulna_builder_failed(scope->builder)
               ? ulna_builder_text(scope->builder, (const char *)text.data, text.count)
               : "";
}

/* A tensor may stand in several places, each with a key of its own. */
static void read_keys(const ulna_tflite_scope *scope, const graph_end *end, ulna_flat_tables maps) {
    /* Chains of the places that lack a key, counted from 1. */
    size_t *first_place = ulna_tflite_scratch(scope, end->tensors.count, sizeof(size_t));
    size_t *next_place = ulna_tflite_scratch(scope, end->indices.count + 1, sizeof(size_t));
    if (first_place == nullptr || next_place == nullptr ||
        !ulna_builder_afford(scope->builder, maps.count, WORK_FOR_EACH_GLANCE)) {
        return;
    }
    for (size_t place = end->indices.count; place > 0; place--) {
        const uint64_t tensor = ulna_flat_unsigned_at(end->indices, place - 1);
        if (tensor < end->tensors.count) {
            next_place[place] = first_place[tensor];
            first_place[tensor] = place;
        }
    }
    for (size_t index = 0; index < maps.count; index++) {
        const ulna_flat_table map = ulna_flat_table_at(maps, index);
        const uint32_t tensor =
            (uint32_t)ulna_flat_integer(map, TENSOR_MAP_INDEX, sizeof(uint32_t), 0);
        if (tensor < end->tensors.count && first_place[tensor] > 0) {
            end->keys[first_place[tensor] - 1] =
                copy_text(scope, ulna_flat_list(map, TENSOR_MAP_NAME, 1));
            first_place[tensor] = next_place[first_place[tensor]];
        }
    }
}

static bool open_end(const ulna_tflite_scope *scope, ulna_flat_table subgraph, size_t field,
                     ulna_flat_tables maps, graph_end *end) {
    end->tensors = ulna_flat_children(subgraph, SUBGRAPH_TENSORS);
    end->indices = ulna_flat_list(subgraph, field, sizeof(int32_t));
    end->values.count = end->indices.count;
    end->values.values = ulna_tflite_scratch(scope, end->indices.count, sizeof(ulna_value *));
    end->keys = ulna_builder_array(scope->builder, end->indices.count, sizeof *end->keys);
    if (!ulna_builder_failed(scope->builder)) {
        read_keys(scope, end, maps);
    }
    return !ulna_builder_failed(scope->builder);
}

static void default_key(const ulna_tflite_scope *scope, const char **key, const char *name) {
    if (*key == nullptr) {
        *key = ulna_builder_text(scope->builder, name, strlen(name));
    }
}

/* Callers see a complex tensor as float32 with a last axis of two. */
static ulna_value *add_complex_input(ulna_builder *builder, ulna_tensor description) {
    if (description.shape.rank == ULNA_MAX_RANK) {
        return ulna_builder_fail(builder, ULNA_UNSUPPORTED, "a complex input's rank is below %d",
                                 ULNA_MAX_RANK);
    }
    description.type = ULNA_FLOAT32;
    description.shape.dims[description.shape.rank++] = 2;
    return ulna_tflite_join_complex(builder, ulna_add_input(builder, &description));
}

static bool add_inputs(const ulna_tflite_scope *scope, const graph_end *inputs) {
    for (size_t place = 0; place < inputs->indices.count; place++) {
        const ulna_flat_table tensor = tensor_at(inputs, place);
        ulna_tensor description;
        if (!ulna_tflite_describe_input(scope, tensor, &description)) {
            return false;
        }
        inputs->values.values[place] = ulna_tflite_is_complex(tensor)
                                           ? add_complex_input(scope->builder, description)
                                           : ulna_add_input(scope->builder, &description);
        default_key(scope, &inputs->keys[place], description.name);
    }
    return !ulna_builder_failed(scope->builder);
}

static void add_outputs(const ulna_tflite_scope *scope, const graph_end *outputs) {
    ulna_tensor description;
    for (size_t place = 0; place < outputs->indices.count &&
                           ulna_tflite_describe(scope, tensor_at(outputs, place), &description);
         place++) {
        ulna_value *value = outputs->values.values[place];
        if (ulna_tflite_is_complex(tensor_at(outputs, place))) {
            value = ulna_tflite_split_complex(scope->builder, value);
        }
        ulna_add_output(scope->builder, value, description.name);
        default_key(scope, &outputs->keys[place], description.name);
    }
    for (size_t index = 0; index < scope->binding_count; index++) {
        ulna_assign_state(scope->builder, scope->bindings[index].first,
                          scope->bindings[index].current);
    }
}

static uint32_t subgraph_of(ulna_flat_table signature) {
    return (uint32_t)ulna_flat_integer(signature, SIGNATURE_SUBGRAPH, sizeof(uint32_t), 0);
}

/* An absent signature stands for the first sub-graph under its tensors' own names. */
static ulna_status import_signature(ulna_tflite_file *file, ulna_flat_table signature,
                                    ulna_error *error) {
    ULNA_TRY(ulna_builder_open(file->model, &file->builder, error));
    ulna_tflite_scope scope = {.file = file, .builder = file->builder};
    const ulna_flat_table subgraph = ulna_flat_table_at(file->subgraphs, subgraph_of(signature));
    const ulna_flat_vector key = ulna_flat_list(signature, SIGNATURE_KEY, 1);
    const char *name = key.count == 0 ? "main" : copy_text(&scope, key);
    graph_end inputs = {};
    graph_end outputs = {};
    if (open_end(&scope, subgraph, SUBGRAPH_INPUTS, ulna_flat_children(signature, SIGNATURE_INPUTS),
                 &inputs) &&
        open_end(&scope, subgraph, SUBGRAPH_OUTPUTS,
                 ulna_flat_children(signature, SIGNATURE_OUTPUTS), &outputs) &&
        add_inputs(&scope, &inputs) &&
        ulna_tflite_inline(&scope, subgraph_of(signature), inputs.values, outputs.values)) {
        add_outputs(&scope, &outputs);
    }
    return ulna_builder_close(scope.builder, name, inputs.keys, outputs.keys, error);
}

/* The main signature is that of the first sub-graph, which an interpreter runs by default. */
static ulna_status import_signatures(ulna_tflite_file *file, ulna_flat_tables signatures,
                                     ulna_error *error) {
    size_t main = 0;
    while (main < signatures.count && subgraph_of(ulna_flat_table_at(signatures, main)) != 0) {
        main++;
    }
    ULNA_TRY(import_signature(file,
                              main < signatures.count ? ulna_flat_table_at(signatures, main)
                                                      : (ulna_flat_table){.buffer = &file->buffer},
                              error));
    for (size_t index = 0; index < signatures.count && !file->buffer.is_damaged; index++) {
        if (index != main) {
            ULNA_TRY(import_signature(file, ulna_flat_table_at(signatures, index), error));
        }
    }
    return ULNA_OK;
}

/* ---- The whole file ---- */

ulna_status ulna_tflite_open(ulna_tflite_file *file, ulna_model *model, const void *bytes,
                             size_t size, ulna_error *error) {
    *file = (ulna_tflite_file){
        .model = model,
        .scratch.allocator = &model->context->allocator,
        .buffer = {.bytes = bytes, .size = size},
    };
    const ulna_flat_table root = ulna_flat_root(&file->buffer);
    const int64_t version = ulna_flat_integer(root, MODEL_VERSION, sizeof(uint32_t), 0);
    if (version != SCHEMA_VERSION) {
        return ulna_fail(error, ULNA_UNSUPPORTED,
                         "the file has version %" PRId64 " of TFLite's schema, and Ulna reads %d",
                         version, SCHEMA_VERSION);
    }
    file->subgraphs = ulna_flat_children(root, MODEL_SUBGRAPHS);
    file->buffers = ulna_flat_children(root, MODEL_BUFFERS);
    if (file->subgraphs.count == 0) {
        return ulna_fail(error, ULNA_INVALID_MODEL, "the TFLite file holds no graph");
    }
    return ulna_tflite_read_codes(file, ulna_flat_children(root, MODEL_OPERATOR_CODES), error);
}

ulna_status ulna_tflite_close(ulna_tflite_file *file, ulna_status status, ulna_error *error) {
    ulna_region_clear(&file->scratch);
    /* Whatever else went wrong may be no more than a consequence. */
    if (file->buffer.is_damaged) {
        return ulna_fail(error, ULNA_INVALID_MODEL,
                         "the TFLite file is truncated or damaged: it refers to something that its "
                         "%zu bytes do not hold",
                         file->buffer.size);
    }
    return status;
}

ulna_status ulna_tflite_import(ulna_model *model, const void *bytes, size_t size, const char *path,
                               ulna_error *error) {
    (void)path;
    ulna_tflite_file file;
    ulna_status status = ulna_tflite_open(&file, model, bytes, size, error);
    if (status == ULNA_OK) {
        const ulna_flat_table root = ulna_flat_root(&file.buffer);
        status = import_signatures(&file, ulna_flat_children(root, MODEL_SIGNATURES), error);
    }
    if (status == ULNA_UNSUPPORTED) {
        ulna_tflite_report_unsupported(&file, error);
    }
    return ulna_tflite_close(&file, status, error);
}

/* Writing a model's description, and gathering the blobs that it refers to. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/arithmetic.h"
#include "base/checksum.h"
#include "formats/ulna/writer.h"
#include "ops/attributes.h"
#include "ops/primitive.h"

/* What is known of a blob or a body that has been written. */
typedef struct record {
    size_t number; /* from 1 */
} record;

typedef struct key {
    char text[2 * sizeof "ffffffffffffffff"];
} key;

static key key_of(uint64_t first, uint64_t second) {
    key made;
    (void)snprintf(made.text, sizeof made.text, "%" PRIx64 " %" PRIx64, first, second);
    return made;
}

static void remember(ulna_native_writer *self, ulna_names *records, key name, record value) {
    const key *kept_name = ulna_region_copy(&self->scratch, &name, sizeof name);
    record *kept = ulna_region_copy(&self->scratch, &value, sizeof value);
    self->description.has_failed |= kept_name == nullptr || kept == nullptr ||
                                    !ulna_names_put(records, &self->scratch, kept_name->text, kept);
}

/* ---- Blobs ---- */

static size_t add_blob(ulna_native_writer *self, ulna_buffer blob, uint64_t checksum) {
    ulna_buffer *blobs =
        ulna_region_grow(&self->scratch, self->blobs, self->blob_count, sizeof blob);
    if (blobs == nullptr) {
        self->description.has_failed = true;
        return 0;
    }
    self->blobs = blobs;
    blobs[self->blob_count++] = blob;
    const size_t start = ulna_protobuf_begin(&self->blob_list, MODEL_BLOB);
    ulna_protobuf_put(&self->blob_list, BLOB_SIZE, ULNA_WIRE_VARINT, blob.size);
    ulna_protobuf_put(&self->blob_list, BLOB_CHECKSUM, ULNA_WIRE_FIXED64, checksum);
    ulna_protobuf_end(&self->blob_list, start);
    return self->blob_count;
}

/* Equal bytes are stored once, and bytes that many tensors share are read once. */
static size_t blob_number(ulna_native_writer *self, const ulna_tensor *tensor) {
    const ulna_buffer blob = {tensor->data, ulna_tensor_size(tensor)};
    const key place = key_of((uintptr_t)blob.data, blob.size);
    const record *known = ulna_names_find(&self->blobs_by_place, place.text);
    if (known != nullptr) {
        return known->number;
    }
    const uint64_t checksum = ulna_checksum(blob.data, blob.size);
    const key content = key_of(checksum, blob.size);
    known = ulna_names_find(&self->blobs_by_content, content.text);
    const bool is_known = known != nullptr && !self->description.has_failed &&
                          memcmp(self->blobs[known->number - 1].data, blob.data, blob.size) == 0;
    const record found = {is_known ? known->number : add_blob(self, blob, checksum)};
    remember(self, &self->blobs_by_place, place, found);
    remember(self, &self->blobs_by_content, content, found);
    return found.number;
}

/* ---- Tensors and nodes ---- */

static void put_shape(ulna_byte_stream *out, const ulna_shape *shape) {
    if (shape->rank == ULNA_UNKNOWN) {
        return;
    }
    const size_t start = ulna_protobuf_begin(out, TENSOR_SHAPE);
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        ulna_protobuf_put(out, SHAPE_DIMENSION, ULNA_WIRE_VARINT, (uint64_t)shape->dims[axis]);
    }
    ulna_protobuf_end(out, start);
}

static void put_quantization(ulna_byte_stream *out, const ulna_quantization *quantization) {
    bool has_zero_points = false;
    size_t start = ulna_protobuf_begin(out, TENSOR_SCALE);
    for (size_t slice = 0; slice < quantization->count; slice++) {
        ulna_protobuf_pack_float(out, quantization->scales[slice]);
        has_zero_points |= quantization->zero_points[slice] != 0;
    }
    ulna_protobuf_end(out, start);
    if (has_zero_points) {
        start = ulna_protobuf_begin(out, TENSOR_ZERO_POINT);
        for (size_t slice = 0; slice < quantization->count; slice++) {
            ulna_protobuf_pack(out, ULNA_WIRE_VARINT, (uint64_t)quantization->zero_points[slice]);
        }
        ulna_protobuf_end(out, start);
    }
    if (quantization->count > 1) {
        ulna_protobuf_put(out, TENSOR_AXIS, ULNA_WIRE_VARINT, (uint64_t)quantization->axis);
    }
}

static void put_tensor(ulna_native_writer *self, uint32_t field, const ulna_tensor *tensor) {
    ulna_byte_stream *out = &self->description;
    const size_t start = ulna_protobuf_begin(out, field);
    ulna_protobuf_put_text(out, TENSOR_NAME, tensor->name);
    ulna_protobuf_put_text(out, TENSOR_TYPE, ulna_type_name(tensor->type));
    put_shape(out, &tensor->shape);
    if (ulna_is_quantized(tensor)) {
        put_quantization(out, &tensor->quantization);
    }
    if (tensor->data != nullptr) {
        ulna_protobuf_put(out, TENSOR_BLOB, ULNA_WIRE_VARINT, blob_number(self, tensor));
    }
    ulna_protobuf_end(out, start);
}

static void put_attribute(ulna_byte_stream *out, const ulna_attributes *values,
                          const ulna_attribute *attribute) {
    const bool is_choice = attribute->choices != nullptr;
    const char *choice = is_choice ? ulna_attribute_choice(values, attribute) : nullptr;
    const size_t extent = is_choice ? 0 : ulna_attribute_extent(values, attribute);
    if (choice == nullptr && extent == 0) {
        return;
    }
    const size_t start = ulna_protobuf_begin(out, NODE_ATTRIBUTE);
    ulna_protobuf_put_text(out, ATTRIBUTE_NAME, attribute->name);
    if (choice != nullptr) {
        ulna_protobuf_put_text(out, ATTRIBUTE_CHOICE, choice);
    } else {
        const bool is_real = attribute->kind == ULNA_ATTRIBUTE_FLOAT;
        const size_t list = ulna_protobuf_begin(out, is_real ? ATTRIBUTE_REAL : ATTRIBUTE_INTEGER);
        for (size_t index = 0; index < extent; index++) {
            const double number = ulna_attribute_get(values, attribute, index);
            if (is_real) {
                ulna_protobuf_pack_float(out, (float)number);
            } else {
                ulna_protobuf_pack(out, ULNA_WIRE_VARINT, (uint64_t)(int64_t)number);
            }
        }
        ulna_protobuf_end(out, list);
    }
    ulna_protobuf_end(out, start);
}

/* A graph's values, numbered from 1 as they are written. */
typedef struct numbering {
    size_t count;
    size_t *numbers; /* by id */
} numbering;

static void put_inputs(ulna_byte_stream *out, uint32_t field, const ulna_node *node,
                       const numbering *values) {
    const size_t start = ulna_protobuf_begin(out, field);
    for (size_t index = 0; index < node->input_count; index++) {
        const ulna_value *input = node->inputs[index];
        ulna_protobuf_pack(out, ULNA_WIRE_VARINT,
                           input == nullptr ? 0 : values->numbers[input->id]);
    }
    ulna_protobuf_end(out, start);
}

static const record *find_body(const ulna_native_writer *self, const ulna_graph *body) {
    return ulna_names_find(&self->bodies, key_of((uintptr_t)body, 0).text);
}

static void put_node(ulna_native_writer *self, const ulna_node *node, numbering *values) {
    ulna_byte_stream *out = &self->description;
    const size_t start = ulna_protobuf_begin(out, GRAPH_NODE);
    ulna_protobuf_put_text(out, NODE_PRIMITIVE, ulna_primitive_of(node->op)->name);
    ulna_protobuf_put_text(out, NODE_NAME, node->name);
    ulna_protobuf_put_text(out, NODE_OPERATOR, node->operator_name);
    put_inputs(out, NODE_INPUT, node, values);
    for (size_t index = 0; index < node->output_count; index++) {
        ulna_tensor output = *ulna_output(node, index);
        output.shape.rank = ULNA_UNKNOWN; /* A reader infers it. */
        put_tensor(self, NODE_OUTPUT, &output);
        values->numbers[node->outputs[index]->id] = ++values->count;
    }
    for (const ulna_attribute *each = ulna_attributes_of(node->op); each->name != nullptr; each++) {
        put_attribute(out, &node->attributes, each);
    }
    for (size_t index = 0; index < ULNA_MAX_BODIES; index++) {
        const record *body =
            node->bodies[index] == nullptr ? nullptr : find_body(self, node->bodies[index]);
        if (body != nullptr) {
            ulna_protobuf_put(out, NODE_BODY, ULNA_WIRE_VARINT, body->number);
        }
    }
    ulna_protobuf_end(out, start);
}

/* ---- Graphs ---- */

static void put_constants(ulna_native_writer *self, const ulna_node *node, numbering *values) {
    for (size_t index = 0; index < node->input_count; index++) {
        const ulna_value *input = node->inputs[index];
        if (ulna_is_constant(input) && values->numbers[input->id] == 0) {
            put_tensor(self, GRAPH_CONSTANT, &input->tensor);
            values->numbers[input->id] = ++values->count;
        }
    }
}

/* The graph's last inputs are its states, which the model lists. */
static void put_graph(ulna_native_writer *self, uint32_t field, const ulna_graph *graph,
                      size_t state_count) {
    ulna_byte_stream *out = &self->description;
    numbering values = {0, ulna_region_array(&self->scratch, graph->value_count, sizeof(size_t))};
    if (values.numbers == nullptr) {
        out->has_failed = true;
        return;
    }
    const size_t start = ulna_protobuf_begin(out, field);
    for (size_t index = 0; index < graph->input_count; index++) {
        if (index + state_count < graph->input_count) {
            put_tensor(self, GRAPH_INPUT, &graph->inputs[index]->tensor);
        }
        values.numbers[graph->inputs[index]->id] = ++values.count;
    }
    for (const ulna_node *node = graph->first; node != nullptr; node = node->next) {
        put_constants(self, node, &values);
    }
    put_constants(self, &graph->results, &values);
    for (const ulna_node *node = graph->first; node != nullptr; node = node->next) {
        put_node(self, node, &values);
    }
    put_inputs(out, GRAPH_OUTPUT, &graph->results, &values);
    ulna_protobuf_end(out, start);
}

/* Writes the bodies inside a graph, each once and after those inside it. */
static void put_bodies(ulna_native_writer *self, const ulna_graph *graph) {
    for (const ulna_node *node = graph->first; node != nullptr; node = node->next) {
        for (size_t index = 0; index < ULNA_MAX_BODIES && node->bodies[index] != nullptr; index++) {
            const ulna_graph *body = node->bodies[index];
            if (!self->description.has_failed && find_body(self, body) == nullptr) {
                put_bodies(self, body);
                put_graph(self, SIGNATURE_BODY, body, 0);
                remember(self, &self->bodies, key_of((uintptr_t)body, 0),
                         (record){self->bodies.count + 1});
            }
        }
    }
}

static void put_signature(ulna_native_writer *self, const ulna_entry *entry, size_t state_count) {
    ulna_byte_stream *out = &self->description;
    const ulna_signature *signature = &entry->signature;
    const size_t start = ulna_protobuf_begin(out, MODEL_SIGNATURE);
    ulna_protobuf_put_text(out, SIGNATURE_NAME, signature->name);
    self->bodies = (ulna_names){};
    put_bodies(self, entry->graph);
    put_graph(self, SIGNATURE_GRAPH, entry->graph, state_count);
    for (size_t index = 0; index < signature->input_count; index++) {
        ulna_protobuf_put_text(out, SIGNATURE_INPUT_KEY, signature->input_keys[index]);
    }
    for (size_t index = 0; index < signature->output_count; index++) {
        ulna_protobuf_put_text(out, SIGNATURE_OUTPUT_KEY, signature->output_keys[index]);
        put_tensor(self, SIGNATURE_OUTPUT, &signature->outputs[index]);
    }
    ulna_protobuf_end(out, start);
}

ulna_status ulna_native_describe(ulna_native_writer *writer, const ulna_model *model,
                                 ulna_error *error) {
    for (size_t index = 0; index < model->state_count; index++) {
        put_tensor(writer, MODEL_STATE, &model->states[index]);
    }
    for (size_t index = 0; index < model->entry_count; index++) {
        put_signature(writer, &model->entries[index], model->state_count);
    }
    const ulna_byte_stream *blob_list = &writer->blob_list;
    ulna_stream_append(&writer->description, blob_list->buffer.data, blob_list->size);
    return writer->description.has_failed || blob_list->has_failed ? ulna_fail_memory(error)
                                                                   : ULNA_OK;
}

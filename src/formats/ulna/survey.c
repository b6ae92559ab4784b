/* Surveying a .ulna file, which may be from a later release. Its operators are its primitives. */
#include "base/arithmetic.h"
#include "formats/ulna/reader.h"

typedef struct visit {
    ulna_native_reader reader;
    ulna_surveyor *surveyor;
} visit;

typedef void visitor(visit *self, ulna_protobuf message);

static void visit_each(visit *self, ulna_protobuf message, uint32_t field, visitor *function) {
    const ulna_native_messages children = ulna_native_children(&self->reader, message, field);
    for (size_t index = 0; index < children.count; index++) {
        function(self, children.items[index]);
    }
}

static void visit_input(visit *self, ulna_protobuf message) {
    ulna_survey_port(self->surveyor, ULNA_INWARD, ulna_native_tensor(&self->reader, message));
}

static void visit_output(visit *self, ulna_protobuf message) {
    ulna_survey_port(self->surveyor, ULNA_OUTWARD, ulna_native_tensor(&self->reader, message));
}

static void visit_tensor(visit *self, ulna_protobuf message) {
    const char *type = ulna_native_tensor(&self->reader, message).foreign_type;
    if (type != nullptr) {
        ulna_survey_missing(self->surveyor, "type", type);
    }
}

static void visit_node(visit *self, ulna_protobuf message) {
    ulna_node_description node;
    ulna_error lack;
    if (ulna_native_operation(&self->reader, message, &node, &lack) != ULNA_OK &&
        node.op != ULNA_OP_COUNT) {
        ulna_survey_missing(self->surveyor, "the", lack.message);
    }
    const char *name = ulna_native_text(&self->reader, message, NODE_PRIMITIVE);
    ulna_survey_operator(self->surveyor, (ulna_operator_count){name, 1, node.op != ULNA_OP_COUNT});
    visit_each(self, message, NODE_OUTPUT, visit_tensor);
}

static void visit_graph(visit *self, ulna_protobuf message) {
    visit_each(self, message, GRAPH_INPUT, visit_tensor);
    visit_each(self, message, GRAPH_CONSTANT, visit_tensor);
    visit_each(self, message, GRAPH_NODE, visit_node);
}

static void visit_signature(visit *self, ulna_protobuf message) {
    visit_each(self, message, SIGNATURE_GRAPH, visit_graph);
    visit_each(self, message, SIGNATURE_BODY, visit_graph);
}

static void draw_node(visit *self, ulna_protobuf message, uint64_t *last_value) {
    ulna_native_reader *reader = &self->reader;
    ulna_outline *outline = &self->surveyor->outline;
    ulna_node_description node;
    ulna_error lack;
    const bool is_supported = ulna_native_operation(reader, message, &node, &lack) == ULNA_OK;
    ulna_outline_box(outline, is_supported ? ULNA_BOX_LAYER : ULNA_BOX_MISSING,
                     ulna_native_text(reader, message, NODE_PRIMITIVE),
                     ulna_native_text(reader, message, NODE_NAME));
    const ulna_native_numbers inputs =
        ulna_native_list(reader, message, NODE_INPUT, ULNA_WIRE_VARINT);
    for (size_t index = 0; index < inputs.count; index++) {
        ulna_outline_link_number(outline, ULNA_READS, inputs.items[index]);
    }
    for (size_t left = ulna_native_children(reader, message, NODE_OUTPUT).count; left > 0; left--) {
        ulna_outline_link_number(outline, ULNA_MAKES, ++*last_value);
    }
}

/* Values are numbered from 1: the inputs, the states, the constants, and the nodes' outputs. */
static void draw(visit *self, ulna_protobuf graph, size_t state_count) {
    ulna_native_reader *reader = &self->reader;
    ulna_outline *outline = &self->surveyor->outline;
    const ulna_survey *survey = &self->surveyor->survey;
    for (size_t index = 0; index < survey->input_count; index++) {
        ulna_outline_box(outline, ULNA_BOX_PORT, "input", survey->inputs[index].tensor.name);
        ulna_outline_link_number(outline, ULNA_MAKES, index + 1);
    }
    uint64_t last_value = survey->input_count + state_count +
                          ulna_native_children(reader, graph, GRAPH_CONSTANT).count;
    const ulna_native_messages nodes = ulna_native_children(reader, graph, GRAPH_NODE);
    for (size_t index = 0; index < nodes.count; index++) {
        draw_node(self, nodes.items[index], &last_value);
    }
    const ulna_native_numbers outputs =
        ulna_native_list(reader, graph, GRAPH_OUTPUT, ULNA_WIRE_VARINT);
    for (size_t index = 0; index < ulna_min_size(outputs.count, survey->output_count); index++) {
        ulna_outline_box(outline, ULNA_BOX_PORT, "output", survey->outputs[index].tensor.name);
        ulna_outline_link_number(outline, ULNA_READS, outputs.items[index]);
    }
}

static void visit_model(visit *self, ulna_protobuf message) {
    const ulna_native_messages signatures =
        ulna_native_children(&self->reader, message, MODEL_SIGNATURE);
    if (ulna_native_require(&self->reader, signatures.count > 0)) {
        const ulna_protobuf main = signatures.items[0];
        const ulna_protobuf graph = ulna_native_child(&self->reader, main, SIGNATURE_GRAPH);
        visit_each(self, graph, GRAPH_INPUT, visit_input);
        visit_each(self, main, SIGNATURE_OUTPUT, visit_output);
        if (!self->surveyor->is_out_of_memory) {
            draw(self, graph, ulna_native_children(&self->reader, message, MODEL_STATE).count);
        }
    }
    visit_each(self, message, MODEL_STATE, visit_tensor);
    visit_each(self, message, MODEL_SIGNATURE, visit_signature);
}

ulna_status ulna_native_survey(ulna_surveyor *surveyor, const void *bytes, size_t size,
                               ulna_error *error) {
    visit self = {{.scratch.allocator = surveyor->model->region.allocator}, surveyor};
    const ulna_status status = ulna_native_open(&self.reader, bytes, size, error);
    if (status == ULNA_OK) {
        visit_model(&self, self.reader.description);
    }
    return ulna_native_close(&self.reader, status, error);
}

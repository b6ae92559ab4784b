/* Surveying a .ulna file, which may be from a later release. Its operators are its primitives. */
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

static void visit_model(visit *self, ulna_protobuf message) {
    const ulna_native_messages signatures =
        ulna_native_children(&self->reader, message, MODEL_SIGNATURE);
    if (ulna_native_require(&self->reader, signatures.count > 0)) {
        const ulna_protobuf main = signatures.items[0];
        visit_each(self, ulna_native_child(&self->reader, main, SIGNATURE_GRAPH), GRAPH_INPUT,
                   visit_input);
        visit_each(self, main, SIGNATURE_OUTPUT, visit_output);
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

/* Surveying an ONNX file, without lowering any of it. */
#include <string.h>

#include "formats/onnx/importer.h"

static void survey_type(ulna_surveyor *surveyor, int64_t code) {
    const char *type = ulna_onnx_foreign_type(code);
    if (type != nullptr) {
        ulna_survey_missing(surveyor, "type", type);
    }
}

static void survey_initializers(ulna_surveyor *surveyor, const ulna_onnx_graph *graph) {
    for (size_t index = 0; graph != nullptr && index < graph->initializer_count; index++) {
        survey_type(surveyor, graph->initializers[index].element_type);
    }
}

void ulna_onnx_survey_node(ulna_surveyor *surveyor, const ulna_onnx_node *node, const char *name) {
    const bool is_supported = node->function != nullptr || node->row != nullptr;
    ulna_survey_operator(surveyor, (ulna_operator_count){name, 1, is_supported});
    for (size_t index = 0; index < node->attributes.count; index++) {
        const ulna_onnx_attribute *attribute = &node->attributes.items[index];
        survey_initializers(surveyor, attribute->graph);
        if (attribute->tensor != nullptr) {
            survey_type(surveyor, attribute->tensor->element_type);
        }
        if (strcmp(name, "Cast") == 0 && strcmp(attribute->name, "to") == 0 &&
            attribute->integers.count > 0) {
            survey_type(surveyor, attribute->integers.items[0]);
        }
    }
}

static ulna_port port_of(const ulna_onnx_scope *scope, const ulna_onnx_input *declared) {
    ulna_builder *builder = scope->builder;
    ulna_port port = {.tensor = {.name = declared->name, .shape.rank = ULNA_UNKNOWN}};
    if (declared->kind != nullptr) {
        port.foreign_type = declared->kind;
        ulna_survey_missing(scope->importer->surveyor, "an input or output that is",
                            declared->kind);
    } else {
        port.foreign_type = declared->element_type == 0
                                ? "undeclared"
                                : ulna_onnx_foreign_type(declared->element_type);
        survey_type(scope->importer->surveyor, declared->element_type);
    }
    if (port.foreign_type == nullptr) {
        port.tensor.type = ulna_onnx_type(builder, declared->element_type);
    }
    if (declared->has_shape) {
        port.tensor.shape = ulna_onnx_shape(builder, declared->dims);
    }
    return port;
}

static void draw_links(ulna_outline *outline, ulna_link_kind kind, ulna_onnx_texts values) {
    for (size_t index = 0; index < values.count; index++) {
        if (values.items[index][0] != '\0') {
            ulna_outline_link(outline, kind, values.items[index]);
        }
    }
}

/* A node also reads what its bodies take from outside. */
static void draw_reads(ulna_outline *outline, const ulna_onnx_node *node) {
    draw_links(outline, ULNA_READS, node->inputs);
    for (size_t index = 0; index < node->attributes.count; index++) {
        const ulna_onnx_graph *body = node->attributes.items[index].graph;
        for (size_t place = 0; body != nullptr && place < body->node_count; place++) {
            draw_reads(outline, &body->nodes[place]);
        }
    }
}

static void draw(ulna_outline *outline, const ulna_survey *survey, const ulna_onnx_graph *graph) {
    for (size_t index = 0; index < survey->input_count; index++) {
        ulna_outline_box(outline, ULNA_BOX_PORT, "input", survey->inputs[index].tensor.name);
        ulna_outline_link(outline, ULNA_MAKES, survey->inputs[index].tensor.name);
    }
    for (size_t index = 0; index < graph->node_count; index++) {
        const ulna_onnx_node *node = &graph->nodes[index];
        const bool is_supported = node->function != nullptr || node->row != nullptr;
        const bool is_nameless = node->name[0] == '\0' && node->outputs.count > 0;
        if (strcmp(node->operator_name, "Constant") != 0) {
            ulna_outline_box(outline, is_supported ? ULNA_BOX_LAYER : ULNA_BOX_MISSING,
                             node->operator_name,
                             is_nameless ? node->outputs.items[0] : node->name);
            draw_reads(outline, node);
            draw_links(outline, ULNA_MAKES, node->outputs);
        }
    }
    for (size_t index = 0; index < graph->outputs.count; index++) {
        ulna_outline_box(outline, ULNA_BOX_PORT, "output", graph->outputs.items[index]);
        ulna_outline_link(outline, ULNA_READS, graph->outputs.items[index]);
    }
}

ulna_status ulna_onnx_survey_file(ulna_onnx_scope *scope, const ulna_onnx_file *file,
                                  ulna_error *error) {
    ulna_surveyor *surveyor = scope->importer->surveyor;
    const ulna_onnx_graph *graph = file->graph;
    survey_initializers(surveyor, graph);
    /* Older files list their weights among the inputs. */
    ulna_names weights = {};
    for (size_t index = 0; index < graph->initializer_count; index++) {
        surveyor->is_out_of_memory |= !ulna_names_put(&weights, &scope->importer->scratch,
                                                      graph->initializers[index].name, surveyor);
    }
    for (size_t index = 0; index < graph->input_count; index++) {
        if (ulna_names_find(&weights, graph->inputs[index].name) == nullptr) {
            ulna_survey_port(surveyor, ULNA_INWARD, port_of(scope, &graph->inputs[index]));
        }
    }
    for (size_t index = 0; index < graph->declaration_count; index++) {
        ulna_survey_port(surveyor, ULNA_OUTWARD, port_of(scope, &graph->declarations[index]));
    }
    for (size_t index = 0; index + 1 < file->metadata.count; index += 2) {
        const char **pair = &file->metadata.items[index];
        ulna_survey_property(surveyor, (ulna_property){pair[0], pair[1]});
    }
    if (!surveyor->is_out_of_memory) {
        draw(&surveyor->outline, &surveyor->survey, graph);
    }
    /* The builder's other failures are the reasons why the model cannot run. */
    return ulna_builder_status(scope->builder, nullptr) == ULNA_OUT_OF_MEMORY
               ? ulna_fail_memory(error)
               : ULNA_OK;
}

/* Surveying an .armnn file, without lowering any of it. */
#include "formats/armnn/armnn.h"
#include "formats/armnn/lowering.h"

static void survey_layers(ulna_surveyor *surveyor, const ulna_armnn_file *file) {
    size_t counts[UINT8_MAX + 1] = {};
    for (size_t index = 0; index < file->node_count; index++) {
        counts[file->nodes[index].kind]++;
    }
    for (size_t kind = 0; kind < ULNA_COUNT(counts); kind++) {
        if (counts[kind] > 0 && kind != ULNA_ARMNN_INPUT && kind != ULNA_ARMNN_OUTPUT) {
            const ulna_armnn_kind_name name = ulna_armnn_name_kind((uint8_t)kind);
            const bool is_supported = ulna_armnn_is_supported((uint8_t)kind);
            ulna_survey_operator(surveyor,
                                 (ulna_operator_count){name.text, counts[kind], is_supported});
        }
    }
}

static void survey_ports(ulna_surveyor *surveyor, ulna_armnn_file *file, ulna_direction direction) {
    for (size_t place = 0; place < file->port_counts[direction]; place++) {
        const ulna_armnn_port *port = &file->ports[direction][place];
        const ulna_armnn_source source = direction == ULNA_INWARD
                                             ? (ulna_armnn_source){port->node, 0}
                                             : ulna_armnn_source_of(file, port->node, 0);
        if (source.node == nullptr) {
            return;
        }
        ulna_tensor declared = ulna_armnn_result(file, source.node, source.slot);
        declared.name = port->name;
        ulna_port checked = {};
        if (ulna_builder_adopt(file->builder, &declared, &checked.tensor)) {
            ulna_survey_port(surveyor, direction, checked);
        }
    }
}

/* A layer stands for all of its outputs. */
static void draw(ulna_outline *outline, ulna_armnn_file *file) {
    for (size_t index = 0; index < file->node_count; index++) {
        const ulna_armnn_node *node = &file->nodes[index];
        const bool is_port = node->kind == ULNA_ARMNN_INPUT || node->kind == ULNA_ARMNN_OUTPUT;
        const ulna_box_kind kind =
            ulna_armnn_is_supported(node->kind) ? ULNA_BOX_LAYER : ULNA_BOX_MISSING;
        ulna_outline_box(outline, is_port ? ULNA_BOX_PORT : kind,
                         ulna_armnn_name_kind(node->kind).text, ulna_armnn_name(file, node));
        bool has_room = ulna_outline_link_number(outline, ULNA_MAKES, index);
        for (size_t input = 0; has_room && input < node->inputs.count; input++) {
            const ulna_armnn_node *source = ulna_armnn_source_of(file, node, input).node;
            has_room =
                source != nullptr &&
                ulna_outline_link_number(outline, ULNA_READS, (size_t)(source - file->nodes));
        }
        if (!has_room) {
            return;
        }
    }
}

ulna_status ulna_armnn_survey(ulna_surveyor *surveyor, const void *bytes, size_t size,
                              ulna_error *error) {
    ulna_armnn_file file;
    ulna_status status = ulna_armnn_open(&file, surveyor->model, bytes, size, error);
    if (status == ULNA_OK) {
        survey_layers(surveyor, &file);
        survey_ports(surveyor, &file, ULNA_INWARD);
        survey_ports(surveyor, &file, ULNA_OUTWARD);
        draw(&surveyor->outline, &file);
        status = ulna_builder_status(file.builder, error);
    }
    return ulna_armnn_close(&file, status, error);
}

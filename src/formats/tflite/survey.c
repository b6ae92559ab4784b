/* Surveying a TFLite file, without lowering any of it. */
#include <stdio.h>

#include "formats/tflite/importer.h"
#include "formats/tflite/tflite.h"

static ulna_status survey_ports(ulna_surveyor *surveyor, const ulna_tflite_scope *scope,
                                ulna_direction direction, ulna_error *error) {
    const ulna_flat_table subgraph = ulna_flat_table_at(scope->file->subgraphs, 0);
    const ulna_flat_tables tensors = ulna_flat_children(subgraph, SUBGRAPH_TENSORS);
    const ulna_flat_vector indices = ulna_flat_list(
        subgraph, direction == ULNA_INWARD ? SUBGRAPH_INPUTS : SUBGRAPH_OUTPUTS, sizeof(int32_t));
    for (size_t place = 0; place < indices.count; place++) {
        const ulna_flat_table tensor =
            ulna_flat_table_at(tensors, (size_t)ulna_flat_unsigned_at(indices, place));
        ulna_port port = {.foreign_type = ulna_tflite_foreign_type(tensor)};
        if (!ulna_tflite_describe_input(scope, tensor, &port.tensor)) {
            return ulna_builder_status(scope->builder, error);
        }
        ulna_survey_port(surveyor, direction, port);
    }
    return ULNA_OK;
}

static void survey_types(ulna_surveyor *surveyor, const ulna_tflite_scope *scope,
                         ulna_flat_table subgraph) {
    const ulna_flat_tables tensors = ulna_flat_children(subgraph, SUBGRAPH_TENSORS);
    for (size_t index = 0;
         index < tensors.count && ulna_builder_spend(scope->builder, WORK_FOR_EACH_GLANCE);
         index++) {
        const char *type = ulna_tflite_foreign_type(ulna_flat_table_at(tensors, index));
        if (type != nullptr) {
            ulna_survey_missing(surveyor, "type", type);
        }
    }
}

/* A box bears the name of the first of these tensors. */
static bool draw_box(ulna_outline *outline, ulna_box_kind kind, const char *title,
                     ulna_flat_table subgraph, ulna_flat_vector indices) {
    enum { LONGEST_NAME = 200 };
    const ulna_flat_tables tensors = ulna_flat_children(subgraph, SUBGRAPH_TENSORS);
    const uint64_t first = ulna_flat_unsigned_at(indices, 0);
    char name[LONGEST_NAME + 1] = "";
    if (indices.count > 0 && first < tensors.count) {
        const ulna_flat_vector stored =
            ulna_flat_list(ulna_flat_table_at(tensors, (size_t)first), TENSOR_NAME, 1);
        (void)snprintf(name, sizeof name, "%.*s", (int)ulna_min_size(stored.count, LONGEST_NAME),
                       stored.count > 0 ? (const char *)stored.data : "");
    }
    return ulna_outline_box(outline, kind, title, name);
}

static void draw_links(ulna_outline *outline, ulna_link_kind kind, ulna_flat_vector indices) {
    for (size_t place = 0; place < indices.count; place++) {
        const int64_t index = ulna_flat_integer_at(indices, place);
        if (!ulna_outline_link_number(outline, kind, (uint64_t)index)) {
            return;
        }
    }
}

static void draw_ports(ulna_outline *outline, ulna_flat_table subgraph, ulna_direction direction) {
    const bool is_input = direction == ULNA_INWARD;
    const ulna_flat_vector indices =
        ulna_flat_list(subgraph, is_input ? SUBGRAPH_INPUTS : SUBGRAPH_OUTPUTS, sizeof(int32_t));
    for (size_t place = 0; place < indices.count; place++) {
        const ulna_flat_vector one = {indices.data + place * indices.width, 1, indices.width};
        draw_box(outline, ULNA_BOX_PORT, is_input ? "input" : "output", subgraph, one);
        draw_links(outline, is_input ? ULNA_MAKES : ULNA_READS, one);
    }
}

static void draw(ulna_outline *outline, const ulna_tflite_file *file) {
    const ulna_flat_table subgraph = ulna_flat_table_at(file->subgraphs, 0);
    const ulna_flat_tables operators = ulna_flat_children(subgraph, SUBGRAPH_OPERATORS);
    draw_ports(outline, subgraph, ULNA_INWARD);
    for (size_t index = 0; index < operators.count; index++) {
        const ulna_flat_table table = ulna_flat_table_at(operators, index);
        const uint32_t place =
            (uint32_t)ulna_flat_integer(table, OPERATOR_CODE_INDEX, sizeof(uint32_t), 0);
        const ulna_flat_vector outputs = ulna_flat_list(table, OPERATOR_OUTPUTS, sizeof(int32_t));
        const ulna_tflite_code *code = place < file->code_count ? &file->codes[place] : nullptr;
        if (code != nullptr &&
            draw_box(outline, code->row != nullptr ? ULNA_BOX_LAYER : ULNA_BOX_MISSING,
                     ulna_tflite_name_code(code).text, subgraph, outputs)) {
            draw_links(outline, ULNA_READS,
                       ulna_flat_list(table, OPERATOR_INPUTS, sizeof(int32_t)));
            draw_links(outline, ULNA_MAKES, outputs);
        }
    }
    draw_ports(outline, subgraph, ULNA_OUTWARD);
}

static ulna_status survey_file(ulna_surveyor *surveyor, ulna_tflite_file *file, ulna_error *error) {
    file->is_surveyed = true;
    ulna_tflite_scope scope = {.file = file};
    ULNA_TRY(ulna_builder_open(file->model, &scope.builder, error));
    ulna_tflite_count_operators(file);
    for (size_t index = 0; index < file->code_count; index++) {
        const ulna_tflite_code *code = &file->codes[index];
        const ulna_tflite_code_name name = ulna_tflite_name_code(code);
        if (code->use_count > 0) {
            ulna_survey_operator(
                surveyor, (ulna_operator_count){name.text, code->use_count, code->row != nullptr});
        }
    }
    ULNA_TRY(survey_ports(surveyor, &scope, ULNA_INWARD, error));
    ULNA_TRY(survey_ports(surveyor, &scope, ULNA_OUTWARD, error));
    draw(&surveyor->outline, file);
    for (size_t index = 0; index < file->subgraphs.count; index++) {
        const ulna_flat_table subgraph = ulna_flat_table_at(file->subgraphs, index);
        if (!ulna_tflite_is_for_validation(subgraph)) {
            survey_types(surveyor, &scope, subgraph);
        }
    }
    return ulna_builder_status(scope.builder, error);
}

ulna_status ulna_tflite_survey(ulna_surveyor *surveyor, const void *bytes, size_t size,
                               ulna_error *error) {
    ulna_tflite_file file;
    ulna_status status = ulna_tflite_open(&file, surveyor->model, bytes, size, error);
    if (status == ULNA_OK) {
        status = survey_file(surveyor, &file, error);
    }
    return ulna_tflite_close(&file, status, error);
}

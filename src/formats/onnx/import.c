/* Importing an ONNX file: the main graph, with its inputs and outputs. */
#include "formats/onnx/importer.h"
#include "formats/onnx/onnx.h"

static void add_input(ulna_onnx_scope *scope, const ulna_onnx_input *input) {
    ulna_builder *builder = scope->builder;
    if (input->kind != nullptr) {
        ulna_builder_fail(builder, ULNA_UNSUPPORTED,
                          "input '%.200s' is %s; a model's inputs must be tensors", input->name,
                          input->kind);
    }
    ulna_builder_label(builder, input->name, "input");
    ulna_tensor description = {.name = input->name, .shape.rank = ULNA_UNKNOWN};
    description.type = ulna_onnx_type(builder, input->element_type);
    if (input->has_shape) {
        description.shape = ulna_onnx_shape(builder, input->dims);
    }
    ulna_onnx_define(scope, input->name, (ulna_onnx_item){ulna_add_input(builder, &description)});
    ulna_builder_label(builder, nullptr, nullptr);
}

static void add_output(ulna_onnx_scope *scope, const char *name) {
    const ulna_onnx_item item = ulna_onnx_look_up(scope, name);
    if (item.is_sequence) {
        ulna_builder_fail(scope->builder, ULNA_UNSUPPORTED,
                          "output '%.200s' is a sequence; a model's outputs must be tensors", name);
    }
    ulna_add_output(scope->builder, item.value, name);
}

static void lower_main_graph(ulna_onnx_scope *scope, const ulna_onnx_graph *graph) {
    ulna_onnx_add_initializers(scope, graph);
    for (size_t index = 0; index < graph->input_count; index++) {
        /* Older files list their weights among the inputs. */
        if (ulna_names_find(&scope->items, graph->inputs[index].name) == nullptr) {
            add_input(scope, &graph->inputs[index]);
        }
    }
    ulna_onnx_lower_nodes(scope, graph);
    ulna_builder_label(scope->builder, nullptr, nullptr);
    for (size_t index = 0; index < graph->outputs.count; index++) {
        add_output(scope, graph->outputs.items[index]);
    }
    if (graph->outputs.count == 0) {
        ulna_builder_fail(scope->builder, ULNA_INVALID_MODEL, "the graph has no outputs");
    }
}

static ulna_status read_message(ulna_onnx_importer *importer, ulna_protobuf message,
                                ulna_error *error) {
    ulna_onnx_file file;
    ULNA_TRY(ulna_onnx_read(message, &importer->scratch, &file, error));
    ulna_onnx_scope scope = {.importer = importer, .opset = file.opset};
    ULNA_TRY(ulna_builder_open(importer->model, &scope.builder, error));
    ulna_onnx_link(&scope, &file);
    if (importer->surveyor != nullptr) {
        return ulna_onnx_survey_file(&scope, &file, error);
    }
    lower_main_graph(&scope, file.graph);
    return ulna_builder_close(scope.builder, "main", nullptr, nullptr, error);
}

static ulna_status read_bytes(ulna_onnx_importer importer, const void *bytes, size_t size,
                              ulna_error *error) {
    importer.scratch.allocator = &importer.model->context->allocator;
    bool is_damaged = false;
    const ulna_status status =
        read_message(&importer, (ulna_protobuf){bytes, size, &is_damaged}, error);
    ulna_region_clear(&importer.scratch);
    return status;
}

ulna_status ulna_onnx_import(ulna_model *model, const void *bytes, size_t size,
                             const char *path_or_null, ulna_error *error) {
    return read_bytes((ulna_onnx_importer){.model = model, .path = path_or_null}, bytes, size,
                      error);
}

ulna_status ulna_onnx_survey(ulna_surveyor *surveyor, const void *bytes, size_t size,
                             ulna_error *error) {
    return read_bytes((ulna_onnx_importer){.model = surveyor->model, .surveyor = surveyor}, bytes,
                      size, error);
}

/* Loading or surveying a model, whose format is known from its content. */
#include "base/arithmetic.h"
#include "base/limits.h"
#include "formats/armnn/armnn.h"
#include "formats/onnx/onnx.h"
#include "formats/tflite/tflite.h"
#include "formats/ulna/native.h"

typedef struct model_format {
    const char *name;
    bool (*recognize)(const void *bytes, size_t size);
    /* The path, if there is one, is where the bytes came from. */
    ulna_status (*import)(ulna_model *model, const void *bytes, size_t size, const char *path,
                          ulna_error *error);
    ulna_status (*survey)(ulna_surveyor *surveyor, const void *bytes, size_t size,
                          ulna_error *error);
} model_format;

/* Formats with an identifier come before those that can only be guessed at. */
static const model_format FORMATS[] = {
    {"Ulna", ulna_native_recognize, ulna_native_import, ulna_native_survey},
    {"TFLite", ulna_tflite_recognize, ulna_tflite_import, ulna_tflite_survey},
    {"Arm NN", ulna_armnn_recognize, ulna_armnn_import, ulna_armnn_survey},
    {"ONNX", ulna_onnx_recognize, ulna_onnx_import, ulna_onnx_survey},
};

/* A file's path, or else its bytes. */
typedef struct source {
    bool is_file;
    const char *path;
    const void *bytes;
    size_t size;
} source;

static ulna_status survey_as(const model_format *format, const source *from, ulna_model *model,
                             ulna_survey **survey, ulna_error *error) {
    ulna_surveyor *surveyor = ulna_region_array(&model->region, 1, sizeof *surveyor);
    if (surveyor == nullptr) {
        return ulna_fail_memory(error);
    }
    *surveyor = (ulna_surveyor){{.format = format->name, .file_size = from->size}, model};
    ulna_outline_open(&surveyor->outline, model->region.allocator, from->size);
    const ulna_status status = format->survey(surveyor, from->bytes, from->size, error);
    surveyor->survey.dot = ulna_outline_close(&surveyor->outline, &model->region);
    ULNA_TRY(status);
    if (surveyor->is_out_of_memory || surveyor->survey.dot == nullptr) {
        return ulna_fail_memory(error);
    }
    *survey = &surveyor->survey;
    return ULNA_OK;
}

static ulna_status read_bytes(const source *from, ulna_model *model, ulna_survey **survey,
                              ulna_error *error) {
    if (from->size == 0) {
        return ulna_fail(error, ULNA_INVALID_MODEL, "the file is empty");
    }
    ulna_model_count_file(model, from->size);
    for (const model_format *format = FORMATS; format < FORMATS + ULNA_COUNT(FORMATS); format++) {
        if (format->recognize(from->bytes, from->size)) {
            return survey != nullptr
                       ? survey_as(format, from, model, survey, error)
                       : format->import(model, from->bytes, from->size, from->path, error);
        }
    }
    return ulna_fail(error, ULNA_INVALID_MODEL,
                     "this is not a TFLite or ONNX model, nor an .armnn or .ulna file: its %zu "
                     "bytes begin as none of them does",
                     from->size);
}

static ulna_status read_file(const char *path, ulna_model *model, ulna_survey **survey,
                             ulna_error *error) {
    ulna_mapped_file file;
    ULNA_TRY(ulna_model_map_file(model, path, &file, error));
    const ulna_status status =
        read_bytes(&(source){true, path, file.data, file.size}, model, survey, error);
    if (status != ULNA_OK) {
        ulna_error_prefix(error, "%.300s", path);
    }
    return status;
}

/* Makes a model: the file's or, if a survey is wanted, an empty one that holds the survey. */
static ulna_status read_source(ulna_context *context, source from, ulna_model **model,
                               ulna_survey **survey, ulna_error *error) {
    *model = nullptr;
    if (from.is_file && from.path == nullptr) {
        return ulna_fail(error, ULNA_INVALID_ARGUMENT, "the model's path is NULL");
    }
    if (from.bytes == nullptr && from.size > 0) {
        return ulna_fail(error, ULNA_INVALID_ARGUMENT, "the model's bytes are NULL");
    }
    ULNA_TRY(ulna_model_create(context, model, error));
    const ulna_status status = from.is_file ? read_file(from.path, *model, survey, error)
                                            : read_bytes(&from, *model, survey, error);
    if (status != ULNA_OK) {
        ulna_explain_memory((*model)->context, status, error);
        ulna_model_free(*model);
        *model = nullptr;
    }
    return status;
}

ulna_status ulna_model_load(ulna_context *context, const char *path, ulna_model **model,
                            ulna_error *error) {
    return read_source(context, (source){.is_file = true, .path = path}, model, nullptr, error);
}

ulna_status ulna_model_load_bytes(ulna_context *context, const void *bytes, size_t size,
                                  ulna_model **model, ulna_error *error) {
    return read_source(context, (source){.bytes = bytes, .size = size}, model, nullptr, error);
}

ulna_status ulna_survey_file(ulna_context *context, const char *path, ulna_survey **survey,
                             ulna_error *error) {
    ulna_model *holder = nullptr;
    *survey = nullptr;
    return read_source(context, (source){.is_file = true, .path = path}, &holder, survey, error);
}

ulna_status ulna_survey_bytes(ulna_context *context, const void *bytes, size_t size,
                              ulna_survey **survey, ulna_error *error) {
    ulna_model *holder = nullptr;
    *survey = nullptr;
    return read_source(context, (source){.bytes = bytes, .size = size}, &holder, survey, error);
}

void ulna_survey_free(ulna_survey *survey) {
    if (survey != nullptr) {
        ulna_model_free(((ulna_surveyor *)survey)->model);
    }
}

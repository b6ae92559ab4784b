/* Loading a model, whose format is known from its content. */
#include "base/arithmetic.h"
#include "formats/onnx/onnx.h"
#include "formats/tflite/tflite.h"
#include "graph/model.h"

typedef struct model_format {
    bool (*recognize)(const void *bytes, size_t size);
    /* The path, if there is one, is where the bytes came from. */
    ulna_status (*import)(ulna_model *model, const void *bytes, size_t size, const char *path,
                          ulna_error *error);
} model_format;

/* Formats with an identifier come before those that can only be guessed at. */
static const model_format FORMATS[] = {
    {ulna_tflite_recognize, ulna_tflite_import},
    {ulna_onnx_recognize, ulna_onnx_import},
};

static ulna_status import_bytes(ulna_model *model, const void *bytes, size_t size, const char *path,
                                ulna_error *error) {
    if (size == 0) {
        return ulna_fail(error, ULNA_INVALID_MODEL, "the file is empty");
    }
    for (size_t index = 0; index < ULNA_COUNT(FORMATS); index++) {
        if (FORMATS[index].recognize(bytes, size)) {
            return FORMATS[index].import(model, bytes, size, path, error);
        }
    }
    return ulna_fail(error, ULNA_INVALID_MODEL,
                     "this is not a TFLite or ONNX model: its %zu bytes begin as neither does",
                     size);
}

static ulna_status import_file(ulna_model *model, const char *path, ulna_error *error) {
    ulna_mapped_file file;
    ULNA_TRY(ulna_model_map_file(model, path, &file, error));
    const ulna_status status = import_bytes(model, file.data, file.size, path, error);
    if (status != ULNA_OK) {
        ulna_error_prefix(error, "%.300s", path);
    }
    return status;
}

static ulna_status keep_if_whole(ulna_model **model, ulna_status status) {
    if (status != ULNA_OK) {
        ulna_model_free(*model);
        *model = NULL;
    }
    return status;
}

ulna_status ulna_model_load(ulna_context *context, const char *path, ulna_model **model,
                            ulna_error *error) {
    *model = NULL;
    if (path == NULL) {
        return ulna_fail(error, ULNA_INVALID_ARGUMENT, "the model's path is NULL");
    }
    ULNA_TRY(ulna_model_create(context, model, error));
    return keep_if_whole(model, import_file(*model, path, error));
}

ulna_status ulna_model_load_bytes(ulna_context *context, const void *bytes, size_t size,
                                  ulna_model **model, ulna_error *error) {
    *model = NULL;
    if (bytes == NULL && size > 0) {
        return ulna_fail(error, ULNA_INVALID_ARGUMENT, "the model's bytes are NULL");
    }
    ULNA_TRY(ulna_model_create(context, model, error));
    return keep_if_whole(model, import_bytes(*model, bytes, size, NULL, error));
}

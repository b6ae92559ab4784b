/* Tensors kept in other files, which must lie in the model's folder. */
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "formats/onnx/importer.h"

/* The length of a path's folder, with its last slash. */
static int folder_length(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash == nullptr ? 0 : (int)(slash - path) + 1;
}

/* The real path of something named relative to the folder of `model_path`. */
static bool resolve_beside(const char *model_path, const char *location, char *resolved) {
    char joined[PATH_MAX];
    const int length =
        snprintf(joined, sizeof joined, "%.*s%s", folder_length(model_path), model_path, location);
    if (length < 0 || (size_t)length >= sizeof joined) {
        errno = ENAMETOOLONG;
        return false;
    }
    return realpath(joined, resolved) != nullptr;
}

static bool lies_beside(const char *model_path, const char *resolved) {
    char folder[PATH_MAX];
    if (!resolve_beside(model_path, ".", folder)) {
        return false;
    }
    const size_t length = strlen(folder);
    return strncmp(resolved, folder, length) == 0 && (length == 1 || resolved[length] == '/');
}

/* A download cache links both the model and its data into one other folder, so the folder of the
 * file that a linked model names counts as the model's too. */
static bool is_confined(const char *model_path, const char *resolved) {
    char real_model[PATH_MAX];
    return lies_beside(model_path, resolved) ||
           (realpath(model_path, real_model) != nullptr && lies_beside(real_model, resolved));
}

static bool climbs_out(const char *location) {
    return location[0] == '/' || strncmp(location, "../", 3) == 0 ||
           strstr(location, "/../") != nullptr;
}

static bool locate(ulna_onnx_scope *scope, const char *location, char *resolved) {
    const char *model_path = scope->importer->path;
    if (model_path == nullptr) {
        ulna_builder_fail(scope->builder, ULNA_INVALID_ARGUMENT,
                          "the model keeps data in '%.200s', so it must be loaded by its path",
                          location);
    } else if (!climbs_out(location) && !resolve_beside(model_path, location, resolved)) {
        ulna_builder_fail(scope->builder, ULNA_SYSTEM_ERROR,
                          "cannot read the model's external data '%.200s': %s", location,
                          strerror(errno));
    } else if (climbs_out(location) || !is_confined(model_path, resolved)) {
        ulna_builder_fail(scope->builder, ULNA_INVALID_MODEL,
                          "external data '%.200s' lies outside the model's folder", location);
    }
    return !ulna_builder_failed(scope->builder);
}

/* A file has many spellings, so it is known by its real path too. */
static ulna_mapped_file *map_resolved(ulna_onnx_scope *scope, const char *resolved) {
    ulna_onnx_importer *importer = scope->importer;
    ulna_mapped_file *file = ulna_names_find(&importer->mapped_files, resolved);
    if (file != nullptr) {
        return file;
    }
    const char *path = ulna_builder_text(scope->builder, resolved, strlen(resolved));
    file = ulna_onnx_array(scope, 1, sizeof *file);
    if (path == nullptr || file == nullptr) {
        return nullptr;
    }
    ulna_error cause;
    if (ulna_model_map_file(importer->model, resolved, file, &cause) != ULNA_OK) {
        ulna_builder_fail(scope->builder, cause.status, "%s", cause.message);
        return nullptr;
    }
    ulna_model_count_file(importer->model, file->size);
    ulna_onnx_remember(scope, &importer->mapped_files, path, file);
    return file;
}

static const ulna_mapped_file *map_once(ulna_onnx_scope *scope, const char *location) {
    ulna_mapped_file *file = ulna_names_find(&scope->importer->external_files, location);
    char resolved[PATH_MAX];
    if (file == nullptr && locate(scope, location, resolved)) {
        file = map_resolved(scope, resolved);
        ulna_onnx_remember(scope, &scope->importer->external_files, location, file);
    }
    return file;
}

/* What is no decimal number reads as more than any file holds. */
static unsigned long long parse_size(const char *text, size_t absent) {
    if (text[0] == '\0') {
        return absent;
    }
    return text[strspn(text, "0123456789")] == '\0' ? strtoull(text, nullptr, 10) : ULLONG_MAX;
}

const void *ulna_onnx_external_data(ulna_onnx_scope *scope, const ulna_onnx_tensor *tensor,
                                    size_t size) {
    const ulna_mapped_file *file = map_once(scope, tensor->location);
    if (file == nullptr ||
        !ulna_builder_spend(scope->builder, strlen(tensor->location) + strlen(tensor->offset) +
                                                strlen(tensor->length))) {
        return nullptr;
    }
    const unsigned long long offset = parse_size(tensor->offset, 0);
    if (parse_size(tensor->length, size) != size || offset > file->size ||
        size > file->size - offset) {
        ulna_builder_fail(scope->builder, ULNA_INVALID_MODEL,
                          "tensor '%.200s' takes %zu bytes, which do not fit its offset and length "
                          "in '%.200s' (%zu bytes)",
                          tensor->name, size, tensor->location, file->size);
        return nullptr;
    }
    return size == 0 ? nullptr : (const unsigned char *)file->data + offset;
}

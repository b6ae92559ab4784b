/* The model: a graph for each signature, and the state that they share. */
#include "graph/model.h"

#include "base/arithmetic.h"
#include "base/limits.h"

ulna_status ulna_model_create(ulna_context *context, ulna_model **model, ulna_error *error) {
    *model = nullptr;
    ulna_context *own_context = nullptr;
    if (context == nullptr) {
        ULNA_TRY(ulna_context_create(nullptr, &own_context, error));
        context = own_context;
    }
    ulna_model *made = ulna_allocate(&context->allocator, sizeof *made);
    if (made == nullptr) {
        ulna_context_free(own_context);
        return ulna_fail_memory(error);
    }
    *made = (ulna_model){.context = context,
                         .owns_context = own_context != nullptr,
                         .region.allocator = &context->allocator,
                         .allowance = UINT64_MAX};
    *model = made;
    return ULNA_OK;
}

void ulna_model_count_file(ulna_model *model, size_t size) {
    enum { SHARE_OF_FIRST = 256, SHARE_OF_WEIGHTS = 4 };
    const uint64_t share = model->is_from_file ? SHARE_OF_WEIGHTS : SHARE_OF_FIRST;
    const uint64_t so_far = model->is_from_file
                                ? model->allowance
                                : ulna_limits_of(&model->context->allocator)->expansion;
    if (!ulna_checked_add(so_far, share * size, &model->allowance)) {
        model->allowance = UINT64_MAX;
    }
    model->source_size += size;
    model->is_from_file = true;
}

ulna_status ulna_model_map_file(ulna_model *model, const char *path, ulna_mapped_file *file,
                                ulna_error *error) {
    ulna_mapped_file *files =
        ulna_region_grow(&model->region, model->files, model->file_count, sizeof *files);
    if (files == nullptr) {
        return ulna_fail_memory(error);
    }
    model->files = files;
    ULNA_TRY(ulna_map_file(path, file, error));
    files[model->file_count++] = *file;
    return ULNA_OK;
}

void ulna_model_free(ulna_model *model) {
    if (model == nullptr) {
        return;
    }
    for (size_t index = 0; index < model->file_count; index++) {
        ulna_unmap_file(&model->files[index]);
    }
    ulna_context *own_context = model->owns_context ? model->context : nullptr;
    ulna_region_clear(&model->region);
    ulna_release(&model->context->allocator, model);
    ulna_context_free(own_context);
}

const ulna_signature *ulna_model_signature(const ulna_model *model, size_t index) {
    return index < model->entry_count ? &model->entries[index].signature : nullptr;
}

/* Creating the delegate, and applying it to each of an interpreter's sub-graphs. */
#include "delegate.h"

#include <stdio.h>
#include <string.h>

#include "armnn/options.h"
#include "base/name_list.h"
#include "partition.h"

static ulna_status replace_nodes(delegate *self, lite_context *context, ulna_region *region,
                                 ulna_error *error) {
    claims chosen;
    ULNA_TRY(ulna_delegate_claim(self, context, region, &chosen, error));
    if (chosen.refusal_count > 0 && self->settings.forbids_fallback) {
        return ulna_fail(error, ULNA_UNSUPPORTED,
                         "disable-tflite-runtime-fallback is set, and %zu nodes cannot be taken, "
                         "such as %.800s",
                         chosen.refusal_count, chosen.first_refusal.message);
    }
    ulna_delegate_log(&self->settings, SEVERITY_INFO, "it takes %d of a sub-graph's %zu nodes",
                      chosen.taken->count, chosen.count);
    pthread_mutex_lock(&self->lock);
    self->claims = &chosen;
    const bool is_done =
        chosen.taken->count == 0 ||
        context->replace(context, ulna_delegate_kernel, chosen.taken, &self->face) == LITE_OK;
    self->claims = nullptr;
    pthread_mutex_unlock(&self->lock);
    return is_done ? ULNA_OK
                   : ulna_fail(error, ULNA_INVALID_MODEL, "the interpreter kept its nodes");
}

static lite_status apply(lite_context *context, lite_delegate *face) {
    delegate *self = face->state;
    ulna_region region = {.allocator = &self->allocator};
    ulna_error error;
    const ulna_status status = replace_nodes(self, context, &region, &error);
    ulna_region_clear(&region);
    return ulna_delegate_conclude(context, status, &error);
}

/* ---- Setting up ---- */

static void pass_on(void *user, ulna_log_level level, const char *message) {
    ulna_delegate_log(user, level == ULNA_LOG_WARNING ? SEVERITY_WARNING : SEVERITY_INFO, "%s",
                      message);
}

static ulna_status make_probe(delegate *self, ulna_error *error) {
    ulna_builder *builder = nullptr;
    ULNA_TRY(ulna_builder_create(self->context, &builder, error));
    ulna_add_output(builder, ulna_add_input(builder, &(ulna_tensor){}), nullptr);
    return ulna_builder_finish(builder, &self->probe, error);
}

static bool is_available(delegate *self, const char *backend, ulna_error *error) {
    ulna_plan_options options = self->plan_options;
    options.backends = backend;
    ulna_plan *plan = nullptr;
    if (ulna_plan_create(self->probe, &options, &plan, error) != ULNA_OK) {
        return false;
    }
    if (self->device_plan == nullptr && ulna_plan_device(plan) != nullptr) {
        self->device_plan = plan;
        self->plan_options.device = ulna_plan_device(plan);
    } else {
        ulna_plan_free(plan);
    }
    return true;
}

/* As in Arm NN, a back end that is not there is passed over, unless none is left. */
static ulna_status choose_backends(delegate *self, ulna_error *error) {
    const char *rest = self->settings.backends;
    if (rest == nullptr) {
        return ULNA_OK;
    }
    char *kept = ulna_region_array(&self->region, strlen(rest) + 2, 1);
    if (kept == nullptr) {
        return ulna_fail_memory(error);
    }
    ULNA_TRY(make_probe(self, error));
    size_t length = 0;
    ulna_error_set(error, ULNA_INVALID_ARGUMENT, "the option backends names none");
    for (ulna_name name; ulna_next_name(&rest, &name);) {
        char *next = kept + length + (length > 0);
        memcpy(next, name.text, name.length);
        next[name.length] = '\0';
        if (is_available(self, next, error)) {
            kept[length] = length > 0 ? ',' : kept[0];
            length = strlen(kept);
        } else {
            ulna_delegate_log(&self->settings, SEVERITY_WARNING, "%s is passed over: %s", next,
                              error->message);
        }
    }
    self->plan_options.backends = kept;
    return length > 0 ? ULNA_OK : error->status;
}

/* Arm NN keeps each in a file of its own format. Ulna keeps both in a folder beside that. */
static ulna_status choose_cache(delegate *self, ulna_error *error) {
    const settings *chosen = &self->settings;
    const char *path = chosen->cache_path != nullptr ? chosen->cache_path : chosen->tuning_path;
    if (path == nullptr) {
        return ULNA_OK;
    }
    if (chosen->cache_path != nullptr && chosen->tuning_path != nullptr) {
        ulna_delegate_log(chosen, SEVERITY_WARNING,
                          "gpu-tuning-file has no effect: " ARMNN_ONE_CACHE);
    }
    const size_t size = strlen(path) + sizeof ARMNN_CACHE_SUFFIX;
    char *folder = ulna_region_array(&self->region, size, 1);
    if (folder == nullptr) {
        return ulna_fail_memory(error);
    }
    (void)snprintf(folder, size, "%s" ARMNN_CACHE_SUFFIX, path);
    self->device_options.cache_folder = folder;
    return ULNA_OK;
}

static ulna_status set_up(delegate *self, ulna_error *error) {
    const settings *chosen = &self->settings;
    const ulna_context_options context = {.size = sizeof context,
                                          .threads = chosen->threads,
                                          .log = pass_on,
                                          .log_user = &self->settings};
    ULNA_TRY(ulna_context_create(&context, &self->context, error));
    self->device_options = (ulna_device_options){.size = sizeof(ulna_device_options),
                                                 .tuning = (ulna_tuning)chosen->tuning};
    self->plan_options = (ulna_plan_options){
        .size = sizeof(ulna_plan_options),
        .precision = armnn_precision(chosen->allows_fp16, chosen->allows_fast_math),
        .device_options = &self->device_options,
        .backend_path = chosen->backend_path};
    ULNA_TRY(choose_cache(self, error));
    return choose_backends(self, error);
}

void ulna_delegate_release(delegate *self) {
    if (atomic_fetch_sub(&self->holders, 1) > 1) {
        return;
    }
    const ulna_allocator allocator = self->allocator;
    ulna_plan_free(self->device_plan);
    ulna_model_free(self->probe);
    ulna_context_free(self->context);
    ulna_region_clear(&self->region);
    pthread_mutex_destroy(&self->lock);
    ulna_release(&allocator, self);
}

static ulna_status create(const char *const *keys, const char *const *values, size_t count,
                          delegate **made, ulna_error *error) {
    const ulna_allocator allocator = ulna_system_allocator();
    delegate *self = ulna_allocate(&allocator, sizeof *self);
    if (self == nullptr) {
        return ulna_fail_memory(error);
    }
    *self = (delegate){.face = {self, apply, .flags = LITE_ALLOWS_DYNAMIC_TENSORS},
                       .holders = 1,
                       .allocator = allocator,
                       .region.allocator = &self->allocator,
                       .lock = PTHREAD_MUTEX_INITIALIZER};
    *made = self;
    ULNA_TRY(
        ulna_delegate_read_settings(keys, values, count, &self->region, &self->settings, error));
    return set_up(self, error);
}

lite_delegate *tflite_plugin_create_delegate(const char *const *keys, const char *const *values,
                                             size_t count, void (*report)(const char *message)) {
    delegate *self = nullptr;
    ulna_error error;
    if (create(keys, values, count, &self, &error) == ULNA_OK) {
        return &self->face;
    }
    if (report != nullptr) {
        report(error.message);
    } else {
        ulna_delegate_log(&(settings){}, SEVERITY_ERROR, "%s", error.message);
    }
    if (self != nullptr) {
        ulna_delegate_release(self);
    }
    return nullptr;
}

void tflite_plugin_destroy_delegate(lite_delegate *face) {
    if (face != nullptr) {
        ulna_delegate_release(face->state);
    }
}

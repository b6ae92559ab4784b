/* Finding a plan's back ends by name, starting them, and noting the layers that hint at them. */
#include "runtime/roster.h"

#include <string.h>

#include "backends/loaded.h"
#include "base/arithmetic.h"

/* The first few are fallen back on, in this order. */
enum { FALLBACK_COUNT = 2 };
static const ulna_backend *const BUILT_IN[] = {&ulna_cpu_backend, &ulna_reference_backend,
                                               &ulna_opencl_backend};

static ulna_name whole_name(const char *text) {
    return (ulna_name){text, strlen(text)};
}

/* The place of the one with that name, or their count. */
static size_t find_backend(const ulna_backend *const *backends, size_t count, ulna_name name) {
    size_t index = 0;
    while (index < count && !ulna_backend_is_called(backends[index], name)) {
        index++;
    }
    return index;
}

/* Gives the back end's place in the plan, appending it if it is not there yet. */
static ulna_status enlist(ulna_plan *plan, ulna_name name, const ulna_plan_options *options,
                          size_t *place, ulna_error *error) {
    *place = find_backend(plan->backends, plan->backend_count, name);
    if (*place < plan->backend_count) {
        return ULNA_OK;
    }
    if (*place == ULNA_MOST_BACKENDS) {
        return ulna_fail(error, ULNA_INVALID_ARGUMENT,
                         "a plan has at most %d back ends, with cpu and reference",
                         ULNA_MOST_BACKENDS);
    }
    const size_t built_in = find_backend(BUILT_IN, ULNA_COUNT(BUILT_IN), name);
    ulna_loaded_backend found = {};
    if (built_in < ULNA_COUNT(BUILT_IN)) {
        found.table = BUILT_IN[built_in];
    } else {
        ULNA_TRY(ulna_load_backend(options->backend_path, name, &found, error));
    }
    const ulna_status status =
        found.table->begin_plan == nullptr
            ? ULNA_OK
            : found.table->begin_plan(plan->context, options, &plan->backend_states[*place], error);
    if (status != ULNA_OK) {
        ulna_unload_backend(found.library);
        return status;
    }
    plan->backends[*place] = found.table;
    plan->libraries[*place] = found.library;
    plan->backend_count++;
    return ULNA_OK;
}

static ulna_status enlist_listed(ulna_plan *plan, const ulna_plan_options *options,
                                 ulna_error *error) {
    const char *list = options->backends;
    ulna_error absence = {ULNA_OK};
    size_t place = 0;
    for (ulna_name name; ulna_next_name(&list, &name);) {
        ulna_error cause = {.message = "the back end did not start"};
        cause.status = enlist(plan, name, options, &place, &cause);
        if (cause.status == ULNA_DEVICE_ERROR) {
            absence = cause;
        } else if (cause.status != ULNA_OK) {
            return ulna_fail(error, cause.status, "%s", cause.message);
        }
    }
    if (absence.status != ULNA_OK && plan->backend_count == 0) {
        return ulna_fail(error, ULNA_DEVICE_ERROR, "%s", absence.message);
    }
    if (absence.status != ULNA_OK) {
        ulna_log(plan->context, ULNA_LOG_WARNING, "the model falls back to %s: %s",
                 plan->backends[0]->name, absence.message);
    }
    plan->listed_backend_count = ulna_max_size(plan->backend_count, 1);
    return ULNA_OK;
}

/* ---- Hints ---- */

static bool list_layers(const ulna_graph *graph, ulna_region *region, ulna_names *names) {
    for (const ulna_node *node = graph->first; node != nullptr; node = node->next) {
        if (!ulna_names_put(names, region, node->name, (void *)node->name)) {
            return false;
        }
        for (size_t index = 0; index < ULNA_MAX_BODIES; index++) {
            if (node->bodies[index] != nullptr &&
                !list_layers(node->bodies[index], region, names)) {
                return false;
            }
        }
    }
    return true;
}

/* A hint at a back end whose device is absent is dropped, as such a one in the list is. */
static ulna_status take_hint(ulna_plan *plan, const ulna_names *layers, ulna_backend_hint hint,
                             const ulna_plan_options *options, ulna_error *error) {
    if (hint.layer == nullptr || hint.backend == nullptr) {
        return ulna_fail(error, ULNA_INVALID_ARGUMENT, "a hint names a layer and a back end");
    }
    const char *layer = ulna_names_find(layers, hint.layer);
    if (layer == nullptr) {
        return ulna_fail(error, ULNA_INVALID_ARGUMENT,
                         "a hint was given for '%.200s', but the model has no such layer",
                         hint.layer);
    }
    size_t place = 0;
    ulna_error cause = {.message = "the back end did not start"};
    const ulna_status status = enlist(plan, whole_name(hint.backend), options, &place, &cause);
    if (status == ULNA_DEVICE_ERROR) {
        ulna_log(plan->context, ULNA_LOG_WARNING, "the hint for '%.200s' is dropped: %s", layer,
                 cause.message);
        return ULNA_OK;
    }
    if (status != ULNA_OK) {
        return ulna_fail(error, status, "%s", cause.message);
    }
    return ulna_names_put(&plan->hints, &plan->region, layer, (void *)&plan->backends[place])
               ? ULNA_OK
               : ulna_fail_memory(error);
}

static ulna_status take_hints(ulna_plan *plan, const ulna_plan_options *options,
                              ulna_error *error) {
    ulna_names layers = {};
    for (size_t index = 0; options->hint_count > 0 && index < plan->model->entry_count; index++) {
        if (!list_layers(plan->model->entries[index].graph, &plan->region, &layers)) {
            return ulna_fail_memory(error);
        }
    }
    for (size_t index = 0; index < options->hint_count; index++) {
        ULNA_TRY(take_hint(plan, &layers, options->hints[index], options, error));
    }
    return ULNA_OK;
}

size_t ulna_hinted_backend(const ulna_plan *plan, const ulna_node *node) {
    const ulna_backend *const *hinted = ulna_names_find(&plan->hints, node->name);
    return hinted == nullptr ? plan->backend_count : (size_t)(hinted - plan->backends);
}

/* ---- The whole roster ---- */

ulna_status ulna_enlist_backends(ulna_plan *plan, const ulna_plan_options *options,
                                 ulna_error *error) {
    ULNA_TRY(enlist_listed(plan, options, error));
    for (size_t index = 0, place = 0; index < FALLBACK_COUNT; index++) {
        ULNA_TRY(enlist(plan, whole_name(BUILT_IN[index]->name), options, &place, error));
    }
    return take_hints(plan, options, error);
}

void ulna_dismiss_backends(ulna_plan *plan) {
    for (size_t index = 0; index < plan->backend_count; index++) {
        if (plan->backends[index]->end_plan != nullptr) {
            plan->backends[index]->end_plan(plan->backend_states[index]);
        }
        ulna_unload_backend(plan->libraries[index]);
    }
    plan->backend_count = 0;
}

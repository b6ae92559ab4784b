/* Asking whether a back end takes all of a model, from the report of a plan for it. */
#include <string.h>
#include <ulna/inspect.h>

#include "base/options.h"
#include "runtime/partition.h"

static ulna_status find_refusal(const ulna_report *report, const char *backend, ulna_error *error) {
    for (size_t index = 0; index < report->node_count; index++) {
        const ulna_node_report *node = &report->nodes[index];
        if (node->backend == nullptr) {
            return ulna_fail(error, ULNA_INVALID_ARGUMENT,
                             "node '%.200s' (%.60s) has open shapes, on which support depends",
                             node->name, node->operator_name);
        }
        if (strcmp(node->backend, backend) != 0 && strcmp(node->backend, ULNA_RUNTIME_NAME) != 0) {
            return ulna_fail(error, ULNA_UNSUPPORTED, "node '%.200s' (%.60s): %.600s", node->name,
                             node->operator_name, node->reason);
        }
    }
    return ULNA_OK;
}

ulna_status ulna_backend_supports(const char *backend, const ulna_model *model,
                                  const ulna_plan_options *options, ulna_error *error) {
    if (backend == nullptr || backend[0] == '\0' || strchr(backend, ',') != nullptr) {
        return ulna_fail(error, ULNA_INVALID_ARGUMENT, "support is asked of one back end");
    }
    ulna_plan_options chosen;
    ulna_read_options(&chosen, sizeof chosen, options);
    chosen.size = sizeof chosen;
    chosen.backends = backend;
    chosen.hint_count = 0;
    ulna_plan *plan = nullptr;
    ulna_status status = ulna_plan_create(model, &chosen, &plan, error);
    for (size_t signature = 0; status == ULNA_OK && signature < model->entry_count; signature++) {
        ulna_report *report = nullptr;
        status = ulna_plan_report(plan, signature, &report, error);
        status = status == ULNA_OK ? find_refusal(report, plan->backends[0]->name, error) : status;
        ulna_report_free(report);
    }
    ulna_plan_free(plan);
    return status;
}

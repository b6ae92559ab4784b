/* The context: what all the models, plans and sessions of one caller share. */
#include "base/context.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/options.h"
#include "base/quotas.h"

const char *ulna_version(void) {
    return ULNA_VERSION;
}

static ulna_status complete_options(ulna_context_options *options, const ulna_topology *topology,
                                    ulna_error *error) {
    if ((options->allocator.allocate == nullptr) != (options->allocator.release == nullptr)) {
        return ulna_fail(error, ULNA_INVALID_ARGUMENT, "an allocator needs both of its functions");
    }
    if (options->threads > ULNA_MAX_THREADS) {
        return ulna_fail(error, ULNA_INVALID_ARGUMENT, "%zu threads were asked for; the most is %d",
                         options->threads, ULNA_MAX_THREADS);
    }
    if (options->allocator.allocate == nullptr) {
        options->allocator = ulna_system_allocator();
    }
    if (options->threads == 0) {
        options->threads = ulna_min_size(
            ulna_min_size(ulna_default_threads(topology), ulna_cpu_quota("")), ULNA_MAX_THREADS);
    }
    return ULNA_OK;
}

ulna_status ulna_context_create(const ulna_context_options *options, ulna_context **context,
                                ulna_error *error) {
    *context = nullptr;
    ulna_context_options chosen;
    ulna_read_options(&chosen, sizeof chosen, options);
    /* Reading it takes a file for each core, and one thread has no use for it. */
    const ulna_topology topology = chosen.threads == 1 ? (ulna_topology){} : ulna_own_topology();
    ULNA_TRY(complete_options(&chosen, &topology, error));
    ulna_instruction_set instruction_set = ULNA_ISA_PORTABLE;
    ULNA_TRY(ulna_choose_instruction_set(getenv("ULNA_MAX_ISA"), &instruction_set, error));

    ulna_allocator allocator;
    void *block = nullptr;
    ULNA_TRY(ulna_limited_allocator_create(&chosen.allocator, &chosen.limits, sizeof **context,
                                           &block, &allocator, error));
    ulna_context *made = block;
    *made = (ulna_context){.allocator = allocator,
                           .threads = chosen.threads,
                           .instruction_set = instruction_set,
                           .log = chosen.log,
                           .log_user = chosen.log_user};
    const ulna_status status =
        ulna_thread_pool_create(&made->allocator, made->threads, &topology, &made->pool, error);
    if (status != ULNA_OK) {
        (void)ulna_explain_memory(made, status, error);
        ulna_context_free(made);
        return status;
    }
    *context = made;
    return ULNA_OK;
}

void ulna_context_free(ulna_context *context) {
    if (context != nullptr) {
        const ulna_allocator allocator = context->allocator;
        ulna_thread_pool_free(context->pool);
        ulna_release(&allocator, context);
    }
}

size_t ulna_context_threads(const ulna_context *context) {
    return context->threads;
}

const ulna_limits *ulna_context_limits(const ulna_context *context) {
    return ulna_settled_limits(&context->allocator);
}

size_t ulna_context_memory(const ulna_context *context) {
    return ulna_memory_held(&context->allocator);
}

const char *ulna_context_instruction_set(const ulna_context *context) {
    return ulna_instruction_set_name(context->instruction_set);
}

void ulna_log(const ulna_context *context, ulna_log_level level, const char *format, ...) {
    if (context->log == nullptr) {
        return;
    }
    ulna_error line;
    va_list arguments;
    va_start(arguments, format);
    ulna_error_set_list(&line, ULNA_OK, format, arguments);
    va_end(arguments);
    context->log(context->log_user, level, line.message);
}

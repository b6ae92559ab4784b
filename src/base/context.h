/* The context: what all the models, plans and sessions of one caller share. */
#ifndef ULNA_BASE_CONTEXT_H
#define ULNA_BASE_CONTEXT_H

#include "base/error.h"
#include "base/limits.h"
#include "base/processor.h"
#include "base/thread_pool.h"

struct ulna_context {
    ulna_allocator allocator; /* the caller's, kept within the limit on memory */
    size_t threads;
    ulna_thread_pool *pool;
    ulna_instruction_set instruction_set;
    void (*log)(void *user, ulna_log_level level, const char *message);
    void *log_user;
};

void ulna_log(const ulna_context *context, ulna_log_level level, const char *format, ...)
    ULNA_PRINTF(3, 4);

#endif

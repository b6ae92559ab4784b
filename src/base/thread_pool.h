/* Worker threads that share out the numbered tasks of one job at a time. They work in
 * ULNA_KERNEL_FLOAT_MODE. */
#ifndef ULNA_BASE_THREAD_POOL_H
#define ULNA_BASE_THREAD_POOL_H

#include <ulna/ulna.h>

#include "base/topology.h"

enum { ULNA_MAX_THREADS = 256 };

typedef struct ulna_thread_pool ulna_thread_pool;

/* `thread` is below the pool's thread count, and no two tasks of a job hold it at once. */
typedef void (*ulna_task_function)(const void *job, size_t task, size_t thread);

/* `threads` counts the caller, so a pool of one starts none. Where some cores are slow, workers
 * keep to the fast ones, and only those that find no room there keep to the slow ones. The caller's
 * own affinity is left alone. */
ulna_status ulna_thread_pool_create(const ulna_allocator *allocator, size_t threads,
                                    const ulna_topology *topology, ulna_thread_pool **pool,
                                    ulna_error *error);
void ulna_thread_pool_free(ulna_thread_pool *pool);

/* Runs tasks 0 to count - 1 and returns when all are done. While the pool serves another caller,
 * this one does its own work alone. */
void ulna_thread_pool_run(ulna_thread_pool *pool, ulna_task_function function, const void *job,
                          uint32_t count);

#endif

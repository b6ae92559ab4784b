/* A context's limits, and the allocator that keeps it within the one on memory. */
#ifndef ULNA_BASE_LIMITS_H
#define ULNA_BASE_LIMITS_H

#include <ulna/ulna.h>

/* Gives a first block of `size` bytes, and an allocator for more. That counts what it draws from
 * `source`, and refuses what would pass the limit. It lasts until its last block is released. */
ulna_status ulna_limited_allocator_create(const ulna_allocator *source, const ulna_limits *limits,
                                          size_t size, void **first, ulna_allocator *limited,
                                          ulna_error *error);

/* The limits of the context whose allocator this is; for any other allocator, the defaults. That on
 * memory may be read only through the second. */
const ulna_limits *ulna_limits_of(const ulna_allocator *allocator);
const ulna_limits *ulna_settled_limits(const ulna_allocator *limited);

size_t ulna_memory_held(const ulna_allocator *limited);

/* Gives the status back. If it tells of a lack of memory that the limit caused, the message says
 * so.
 */
ulna_status ulna_explain_memory(const ulna_context *context, ulna_status status, ulna_error *error);

/* The allocator that this one draws on; itself, if it is no context's. */
const ulna_allocator *ulna_source_of(const ulna_allocator *allocator);

#endif

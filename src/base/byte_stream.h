/* Bytes or text that grow at the end. */
#ifndef ULNA_BASE_BYTE_STREAM_H
#define ULNA_BASE_BYTE_STREAM_H

#include "base/error.h"
#include "base/memory.h"

/* Start one as {.allocator = ...}. Once memory runs out it ignores every call, so a writer checks
 * only at the end. */
typedef struct ulna_byte_stream {
    const ulna_allocator *allocator;
    ulna_buffer buffer;
    size_t size;
    bool has_failed;
} ulna_byte_stream;

/* Puts the bytes before those from `place` on. */
void ulna_stream_insert(ulna_byte_stream *stream, size_t place, const void *bytes, size_t size);
void ulna_stream_append(ulna_byte_stream *stream, const void *bytes, size_t size);
void ulna_stream_print(ulna_byte_stream *stream, const char *format, ...) ULNA_PRINTF(2, 3);

/* The contents as a string in the region, or null if memory ran out. The stream is left empty. */
const char *ulna_stream_take_text(ulna_byte_stream *stream, ulna_region *region);

void ulna_stream_clear(ulna_byte_stream *stream);

#endif

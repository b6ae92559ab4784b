/* Bytes or text that grow at the end. */
#include "base/byte_stream.h"

#include <stdio.h>
#include <string.h>

#include "base/arithmetic.h"

/* The stream's bytes, with room for `more` and a terminator; or null. */
static char *reserve(ulna_byte_stream *stream, size_t more) {
    size_t needed = 0;
    stream->has_failed =
        stream->has_failed || !ulna_checked_add(stream->size + 1, more, &needed) ||
        !ulna_buffer_reserve(stream->allocator, &stream->buffer, needed, stream->size);
    return stream->has_failed ? nullptr : stream->buffer.data;
}

void ulna_stream_insert(ulna_byte_stream *stream, size_t place, const void *bytes, size_t size) {
    char *data = reserve(stream, size);
    if (data != nullptr && size > 0) {
        memmove(data + place + size, data + place, stream->size - place);
        memcpy(data + place, bytes, size);
        stream->size += size;
    }
}

void ulna_stream_append(ulna_byte_stream *stream, const void *bytes, size_t size) {
    ulna_stream_insert(stream, stream->size, bytes, size);
}

void ulna_stream_print(ulna_byte_stream *stream, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const size_t length = (size_t)vsnprintf(nullptr, 0, format, arguments);
    va_end(arguments);
    char *data = reserve(stream, length);
    if (data != nullptr) {
        va_start(arguments, format);
        stream->size += (size_t)vsnprintf(data + stream->size, length + 1, format, arguments);
        va_end(arguments);
    }
}

const char *ulna_stream_take_text(ulna_byte_stream *stream, ulna_region *region) {
    const char *data = reserve(stream, 0);
    const char *text = data == nullptr ? nullptr : ulna_region_text(region, data, stream->size);
    ulna_stream_clear(stream);
    stream->has_failed = text == nullptr;
    return text;
}

void ulna_stream_clear(ulna_byte_stream *stream) {
    ulna_release(stream->allocator, stream->buffer.data);
    *stream = (ulna_byte_stream){.allocator = stream->allocator};
}

/* Writing Protocol Buffers messages. */
#ifndef ULNA_FORMATS_PROTOBUF_WRITER_H
#define ULNA_FORMATS_PROTOBUF_WRITER_H

#include "base/byte_stream.h"
#include "formats/protobuf.h"

/* A field that holds a message or packed numbers: what is written between the two calls. The first
 * gives the second's `start`. */
size_t ulna_protobuf_begin(ulna_byte_stream *stream, uint32_t field);
void ulna_protobuf_end(ulna_byte_stream *stream, size_t start);

/* A number alone, as one of those that are packed. */
void ulna_protobuf_pack(ulna_byte_stream *stream, ulna_wire_type wire_type, uint64_t bits);
void ulna_protobuf_pack_float(ulna_byte_stream *stream, float value);

/* A whole field. */
void ulna_protobuf_put(ulna_byte_stream *stream, uint32_t field, ulna_wire_type wire_type,
                       uint64_t bits);
void ulna_protobuf_put_text(ulna_byte_stream *stream, uint32_t field, const char *text);

#endif

/* What the parts of the .ulna writer share. */
#ifndef ULNA_FORMATS_ULNA_WRITER_H
#define ULNA_FORMATS_ULNA_WRITER_H

#include "base/names.h"
#include "formats/protobuf_writer.h"
#include "formats/ulna/layout.h"
#include "graph/model.h"

typedef struct ulna_native_writer {
    ulna_region scratch;
    ulna_byte_stream description; /* its failure stands for any lack of memory */
    ulna_byte_stream blob_list;   /* the description's last fields */
    size_t blob_count;
    ulna_buffer *blobs;
    ulna_names blobs_by_place;
    ulna_names blobs_by_content;
    ulna_names bodies; /* the signature's that are written, by address */
} ulna_native_writer;

/* Fills the description and the blobs, which borrow the model's data. */
ulna_status ulna_native_describe(ulna_native_writer *writer, const ulna_model *model,
                                 ulna_error *error);

#endif

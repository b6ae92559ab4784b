/* Drawing a file's main graph in its own terms, for a survey. */
#ifndef ULNA_INSPECT_OUTLINE_H
#define ULNA_INSPECT_OUTLINE_H

#include "base/byte_stream.h"
#include "base/names.h"

typedef enum ulna_box_kind { ULNA_BOX_PORT, ULNA_BOX_LAYER, ULNA_BOX_MISSING } ulna_box_kind;
typedef enum ulna_link_kind { ULNA_READS, ULNA_MAKES } ulna_link_kind;

/* Boxes come in any order, each followed by the values that it reads and makes. One that nothing
 * makes, such as a constant, is left out. */
typedef struct ulna_outline {
    ulna_region scratch;
    ulna_byte_stream text;
    /* Tables may be shared, so a small file could describe a huge graph. The drawing stops at what
     * the file's bytes could list apart. */
    size_t room;
    size_t box_count;
    ulna_names makers;
    size_t read_count;
    struct ulna_outline_read *reads;
} ulna_outline;

void ulna_outline_open(ulna_outline *self, const ulna_allocator *allocator, size_t file_size);

/* Each gives whether there is room for more. A value is known by a name or else by a number. */
bool ulna_outline_box(ulna_outline *self, ulna_box_kind kind, const char *title, const char *name);
bool ulna_outline_link(ulna_outline *self, ulna_link_kind kind, const char *value);
bool ulna_outline_link_number(ulna_outline *self, ulna_link_kind kind, uint64_t value);

/* Gives the drawing in the region, or null if memory ran out. */
const char *ulna_outline_close(ulna_outline *self, ulna_region *region);

#endif

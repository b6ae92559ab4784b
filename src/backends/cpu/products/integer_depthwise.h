/* How the depthwise method for 8-bit data lays out a part's weights and its band. */
#ifndef ULNA_BACKENDS_CPU_INTEGER_DEPTHWISE_H
#define ULNA_BACKENDS_CPU_INTEGER_DEPTHWISE_H

#include "backends/cpu/products/part.h"

enum { ULNA_GROUP_SIZE = 4 };

typedef struct ulna_depthwise_plan {
    size_t depth; /* rows in a line */
    size_t slice; /* channels in a band */
    size_t panel; /* channels that the kernel takes at once */
    size_t merged;
    bool slides; /* over the image itself, with no band */
    bool shares_lines;
    size_t phases;
    size_t lines_a_window;
    /* A weight less its zero point may not fit a byte; it is then the sum of this many that do. */
    size_t pieces;
    /* Or else, if it is not 0, it is a byte plus this, which all the weights share. */
    int32_t shared;
    size_t segments;
    ulna_band_axis columns;
    size_t line_size;
    const uint32_t *line_rows;
    const uint32_t *segment_offsets;
    const uint32_t *vector_offsets;
} ulna_depthwise_plan;

void ulna_pack_integer_depthwise(const ulna_part *part, const ulna_packed_group *group);

#endif

/* Resizing one axis: each place of the result is a copy of one of the source's, or a blend of a
 * few. */
#ifndef ULNA_BACKENDS_CPU_RESIZE_PASS_H
#define ULNA_BACKENDS_CPU_RESIZE_PASS_H

#include "backends/cpu/compiler.h"
#include "ops/taps.h"

/* Lines of [input, inner] become lines of [output, inner]. */
typedef struct ulna_resize_pass {
    const ulna_kernels *kernels;
    int32_t axis;
    size_t input;
    size_t output;
    size_t inner;
    size_t size; /* of an element, which is a float if there are weights */
    size_t taps;
    int32_t *indices;
    float *weights;           /* null where places are copied */
    ulna_spreading spreading; /* with no starts unless it suits */
} ulna_resize_pass;

/* Lists the taps. Returns whether the axis changes at all. */
bool ulna_list_resize_taps(ulna_compiler *compiler, const ulna_resize_axis *axis,
                           ulna_resize_pass *pass);

/* For a pass whose sizes are all set: prepares its spreading, if that suits it. */
void ulna_plan_spreading(ulna_compiler *compiler, ulna_resize_pass *pass);

/* Some places of one line, and `count` elements of each. With several places that is all of them.
 */
typedef struct ulna_resize_piece {
    const void *source;
    const int32_t *indices; /* that the first place takes, as they are in this source */
    size_t first_place;
    size_t places;
    size_t count;
    void *results;
} ulna_resize_piece;

void ulna_resize_piece_of(const ulna_resize_pass *pass, const ulna_resize_piece *piece);
void ulna_resize_lines(const ulna_resize_pass *pass, const void *source, size_t lines,
                       void *results);

#endif

/* Choosing the best boxes that do not overlap, for SUPPRESS and DETECT.
 *
 * Candidates wait in a heap, and a box is read only when its turn comes.
 */
#ifndef ULNA_OPS_BOXES_H
#define ULNA_OPS_BOXES_H

#include "ops/ranking.h"
#include "ops/walk.h"

enum { ULNA_BOX_AXES = 2, ULNA_BOX_SIZE = 2 * ULNA_BOX_AXES };

typedef struct ulna_box {
    float low[ULNA_BOX_AXES];
    float high[ULNA_BOX_AXES];
} ulna_box;

typedef struct ulna_chosen_box {
    ulna_box box;
    size_t index;
    float score;
} ulna_chosen_box;

typedef struct ulna_suppression {
    ulna_box (*read_box)(const void *user, size_t index);
    const void *user;
    float overlap_threshold;
    bool inclusive;        /* an overlap that equals the threshold suppresses too */
    float sigma;           /* above 0, a lesser overlap lowers the score */
    float score_threshold; /* which a lowered score must stay above */
    /* Set by ulna_suppression_lay_out. */
    size_t most;
    ulna_heap waiting;
    struct ulna_candidate *candidates;
    ulna_chosen_box *chosen;
} ulna_suppression;

/* Makes room to choose at most `most` of `count` boxes. */
ulna_suppression ulna_suppression_lay_out(ulna_carver *carver, size_t count, size_t most);

void ulna_offer_box(ulna_suppression *suppression, size_t index, float score);

/* Fills `chosen`, best first, from the boxes offered since the last call. Gives their count. */
size_t ulna_choose_boxes(ulna_suppression *suppression);

#endif

/* Non-max suppression, hard and soft. */
#include "ops/boxes.h"

#include <math.h>

typedef struct ulna_candidate {
    float score;
    size_t compared; /* with so many of the chosen boxes */
} ulna_candidate;

ulna_suppression ulna_suppression_lay_out(ulna_carver *carver, size_t count, size_t most) {
    ulna_suppression suppression = {.most = ulna_min_size(most, count)};
    suppression.waiting.items = ulna_carve(carver, count, sizeof(ulna_ranked));
    suppression.candidates = ulna_carve(carver, count, sizeof(ulna_candidate));
    suppression.chosen = ulna_carve(carver, suppression.most, sizeof(ulna_chosen_box));
    return suppression;
}

void ulna_offer_box(ulna_suppression *suppression, size_t index, float score) {
    ulna_heap *waiting = &suppression->waiting;
    waiting->items[waiting->count++] = (ulna_ranked){ulna_real_key(score), index};
    suppression->candidates[index] = (ulna_candidate){score, 0};
}

static float area_of(const ulna_box *box) {
    return (box->high[0] - box->low[0]) * (box->high[1] - box->low[1]);
}

/* Intersection over union. */
static float overlap_of(const ulna_box *a, const ulna_box *b) {
    float shared = 1;
    for (size_t axis = 0; axis < ULNA_BOX_AXES; axis++) {
        const float low = a->low[axis] > b->low[axis] ? a->low[axis] : b->low[axis];
        const float high = a->high[axis] < b->high[axis] ? a->high[axis] : b->high[axis];
        shared *= high > low ? high - low : 0;
    }
    return shared > 0 ? shared / (area_of(a) + area_of(b) - shared) : 0;
}

/* Meets the boxes chosen since the candidate's last turn, the latest first. */
static bool survives(const ulna_suppression *suppression, const ulna_box *box,
                     ulna_candidate *candidate, size_t chosen) {
    for (size_t index = chosen; index > candidate->compared; index--) {
        const float overlap = overlap_of(box, &suppression->chosen[index - 1].box);
        if (overlap > suppression->overlap_threshold ||
            (suppression->inclusive && overlap == suppression->overlap_threshold)) {
            return false;
        }
        if (suppression->sigma > 0) {
            candidate->score *= expf(-0.5F / suppression->sigma * overlap * overlap);
            if (!(candidate->score > suppression->score_threshold)) {
                return false;
            }
        }
    }
    candidate->compared = chosen;
    return true;
}

size_t ulna_choose_boxes(ulna_suppression *suppression) {
    ulna_heap *waiting = &suppression->waiting;
    size_t chosen = 0;
    ulna_heap_arrange(waiting);
    while (chosen < suppression->most && waiting->count > 0) {
        const size_t index = waiting->items[0].index;
        const ulna_box box = suppression->read_box(suppression->user, index);
        ulna_candidate *candidate = &suppression->candidates[index];
        const float score = candidate->score;
        if (!survives(suppression, &box, candidate, chosen)) {
            ulna_heap_take(waiting);
        } else if (candidate->score != score) {
            ulna_heap_demote(waiting, ulna_real_key(candidate->score));
        } else {
            ulna_heap_take(waiting);
            suppression->chosen[chosen++] = (ulna_chosen_box){box, index, score};
        }
    }
    waiting->count = 0;
    return chosen;
}

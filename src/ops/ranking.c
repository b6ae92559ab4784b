/* A heap of keys. */
#include "ops/ranking.h"

static bool wins_tie(const ulna_heap *heap, size_t a, size_t b) {
    const int order = heap->break_tie == nullptr ? 0 : heap->break_tie(heap->user, a, b);
    return order == 0 ? a < b : order > 0;
}

static inline bool goes_first(const ulna_heap *heap, const ulna_ranked *a, const ulna_ranked *b) {
    return __builtin_expect(a->key == b->key, 0) ? wins_tie(heap, a->index, b->index)
                                                 : a->key > b->key;
}

static void sink(ulna_heap *heap, size_t place) {
    ulna_ranked *items = heap->items;
    const ulna_ranked item = items[place];
    const size_t count = heap->count;
    for (size_t child = 2 * place + 1; child < count; child = 2 * place + 1) {
        if (child + 1 < count) {
            child += goes_first(heap, &items[child + 1], &items[child]);
        }
        if (!goes_first(heap, &items[child], &item)) {
            break;
        }
        items[place] = items[child];
        place = child;
    }
    items[place] = item;
}

void ulna_heap_arrange(ulna_heap *heap) {
    for (size_t place = heap->count / 2; place > 0; place--) {
        sink(heap, place - 1);
    }
}

ulna_ranked ulna_heap_take(ulna_heap *heap) {
    const ulna_ranked first = heap->items[0];
    heap->items[0] = heap->items[--heap->count];
    sink(heap, 0);
    return first;
}

void ulna_heap_demote(ulna_heap *heap, uint64_t key) {
    heap->items[0].key = key;
    sink(heap, 0);
}

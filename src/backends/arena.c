/* Plans an arena by playing the run through an allocator that hands out offsets. It prefers the gap
 * that was freed last, whose bytes are the likeliest to be in the cache still. */
#include "backends/arena.h"

#include "base/arithmetic.h"

/* Bounds the cost of placing one block. */
enum { MOST_GAPS_TRIED = 64 };

/* A stretch of the arena: a living block, or a gap. No two gaps touch. */
typedef struct span {
    size_t offset;
    size_t size;
    bool is_gap;
    struct span *below;
    struct span *above;
    struct span *newer_gap;
    struct span *older_gap;
    struct span *next_born;  /* at the same step */
    struct span *next_dying; /* at the same step */
} span;

typedef struct arena {
    span *top;
    span *newest_gap;
    size_t size;
} arena;

static void forget_gap(arena *self, const span *gap) {
    *(gap->newer_gap == nullptr ? &self->newest_gap : &gap->newer_gap->older_gap) = gap->older_gap;
    if (gap->older_gap != nullptr) {
        gap->older_gap->newer_gap = gap->newer_gap;
    }
}

static void remove_gap(arena *self, const span *gap) {
    forget_gap(self, gap);
    *(gap->above == nullptr ? &self->top : &gap->above->below) = gap->below;
    if (gap->below != nullptr) {
        gap->below->above = gap->above;
    }
}

/* Links a span in under `above`, or at the top if that is null. */
static void insert(arena *self, span *block, span *above) {
    span **link = above == nullptr ? &self->top : &above->below;
    block->above = above;
    block->below = *link;
    if (block->below != nullptr) {
        block->below->above = block;
    }
    *link = block;
}

static span *find_gap(const arena *self, size_t size) {
    span *gap = self->newest_gap;
    for (size_t tried = 0; gap != nullptr && tried < MOST_GAPS_TRIED; tried++) {
        if (gap->size >= size) {
            return gap;
        }
        gap = gap->older_gap;
    }
    return self->top != nullptr && self->top->is_gap ? self->top : nullptr;
}

static bool place(arena *self, span *block) {
    span *gap = find_gap(self, block->size);
    block->offset = gap == nullptr ? self->size : gap->offset;
    size_t end = 0;
    if (!ulna_checked_add(block->offset, block->size, &end)) {
        return false;
    }
    self->size = ulna_max_size(self->size, end);
    insert(self, block, gap);
    if (gap != nullptr && gap->size > block->size) {
        gap->offset = end;
        gap->size -= block->size;
    } else if (gap != nullptr) {
        remove_gap(self, gap);
    }
    return true;
}

static void absorb(arena *self, span *block, const span *neighbour) {
    if (neighbour != nullptr && neighbour->is_gap) {
        block->offset = ulna_min_size(block->offset, neighbour->offset);
        block->size += neighbour->size;
        remove_gap(self, neighbour);
    }
}

static void vacate(arena *self, span *block) {
    absorb(self, block, block->below);
    absorb(self, block, block->above);
    block->is_gap = true;
    block->older_gap = self->newest_gap;
    if (self->newest_gap != nullptr) {
        self->newest_gap->newer_gap = block;
    }
    self->newest_gap = block;
}

bool ulna_plan_arena(ulna_block *blocks, size_t count, size_t step_count, ulna_region *workspace,
                     size_t *size) {
    span *spans = ulna_region_array(workspace, count, sizeof *spans);
    span **born = ulna_region_array(workspace, step_count, sizeof(span *));
    span **dying = ulna_region_array(workspace, step_count, sizeof(span *));
    if (spans == nullptr || born == nullptr || dying == nullptr) {
        return false;
    }
    for (size_t index = 0; index < count; index++) {
        const ulna_block *block = &blocks[index];
        if (block->size > 0) {
            spans[index] = (span){.size = ulna_round_up(block->size, ULNA_ALIGNMENT),
                                  .next_born = born[block->first],
                                  .next_dying = dying[block->last]};
            born[block->first] = &spans[index];
            dying[block->last] = &spans[index];
        }
    }
    arena self = {};
    for (size_t step = 0; step < step_count; step++) {
        for (span *block = born[step]; block != nullptr; block = block->next_born) {
            if (!place(&self, block)) {
                return false;
            }
            blocks[block - spans].offset = block->offset;
        }
        for (span *block = dying[step]; block != nullptr; block = block->next_dying) {
            vacate(&self, block);
        }
    }
    *size = self.size;
    return true;
}

/* Drawing a file's main graph in its own terms. */
#include "inspect/outline.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/arithmetic.h"
#include "inspect/dot.h"

enum { LEAST_BYTES_OF_A_BOX = 8, SPARE_ROOM = 4096 };

struct ulna_outline_read {
    size_t box;
    const char *value;
};

void ulna_outline_open(ulna_outline *self, const ulna_allocator *allocator, size_t file_size) {
    *self = (ulna_outline){.scratch.allocator = allocator,
                           .text.allocator = allocator,
                           .room = ulna_max_size(file_size, SPARE_ROOM)};
    ulna_dot_heading(&self->text);
}

static bool take_room(ulna_outline *self, size_t size) {
    self->room -= self->text.has_failed ? self->room : ulna_min_size(size, self->room);
    return self->room > 0;
}

static void *allocated(ulna_outline *self, void *memory) {
    self->text.has_failed |= memory == nullptr;
    return memory;
}

bool ulna_outline_box(ulna_outline *self, ulna_box_kind kind, const char *title, const char *name) {
    static const char *const COLOURS[] = {[ULNA_BOX_PORT] = ULNA_PORT_COLOUR,
                                          [ULNA_BOX_LAYER] = ULNA_PLAIN_COLOUR,
                                          [ULNA_BOX_MISSING] = "#ffb3b3"};
    if (!take_room(self, LEAST_BYTES_OF_A_BOX + strlen(name))) {
        return false;
    }
    ulna_stream_print(&self->text, "b%zu ", ++self->box_count);
    ulna_dot_box(&self->text, COLOURS[kind], title, name);
    return true;
}

bool ulna_outline_link(ulna_outline *self, ulna_link_kind kind, const char *value) {
    if (!take_room(self, 1)) {
        return false;
    }
    ulna_region *scratch = &self->scratch;
    const struct ulna_outline_read link = {
        self->box_count, allocated(self, ulna_region_copy(scratch, value, strlen(value) + 1))};
    if (kind == ULNA_MAKES) {
        void *maker = allocated(self, ulna_region_copy(scratch, &link.box, sizeof link.box));
        self->text.has_failed =
            self->text.has_failed || !ulna_names_put(&self->makers, scratch, link.value, maker);
        return true;
    }
    struct ulna_outline_read *reads =
        allocated(self, ulna_region_grow(scratch, self->reads, self->read_count, sizeof link));
    if (reads != nullptr) {
        reads[self->read_count++] = link;
        self->reads = reads;
    }
    return true;
}

bool ulna_outline_link_number(ulna_outline *self, ulna_link_kind kind, uint64_t value) {
    char text[sizeof "18446744073709551615"];
    (void)snprintf(text, sizeof text, "%" PRIu64, value);
    return ulna_outline_link(self, kind, text);
}

const char *ulna_outline_close(ulna_outline *self, ulna_region *region) {
    for (size_t index = 0; index < self->read_count && !self->text.has_failed; index++) {
        const size_t *maker = ulna_names_find(&self->makers, self->reads[index].value);
        if (maker != nullptr) {
            ulna_stream_print(&self->text, "b%zu -> b%zu\n", *maker, self->reads[index].box);
        }
    }
    ulna_stream_print(&self->text, "%s}\n", self->room == 0 ? "label=\"cut short\"\n" : "");
    ulna_region_clear(&self->scratch);
    const char *dot = ulna_stream_take_text(&self->text, region);
    ulna_stream_clear(&self->text);
    return dot;
}

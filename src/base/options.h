/* Reading an options struct that a caller may have compiled against another version. */
#ifndef ULNA_BASE_OPTIONS_H
#define ULNA_BASE_OPTIONS_H

#include <string.h>

#include "base/arithmetic.h"

/* Copies the fields that both sides know, and zeroes the rest. A size of 0 stands for ours. */
static inline void ulna_read_options(void *ours, size_t size, const void *theirs) {
    memset(ours, 0, size);
    if (theirs != nullptr) {
        const size_t their_size = *(const size_t *)theirs;
        memcpy(ours, theirs, their_size == 0 ? size : ulna_min_size(size, their_size));
    }
}

#endif

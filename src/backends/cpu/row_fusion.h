/* Running several workloads on large images together, a band of rows at a time. */
#ifndef ULNA_BACKENDS_CPU_ROW_FUSION_H
#define ULNA_BACKENDS_CPU_ROW_FUSION_H

#include "backends/cpu/compiler.h"
#include "ops/window.h"

static inline ulna_row_reach ulna_reach_of_window(const ulna_window_axis *height) {
    return (ulna_row_reach){height->stride, -height->before,
                            (height->size - 1) * height->dilation - height->before, 1};
}

/* Takes the partition's workloads by the positions of their last nodes, with no node where there is
 * none, and merges runs of them where that pays. */
void ulna_fuse_rows(ulna_compiler *compiler, ulna_workload *workloads);

#endif

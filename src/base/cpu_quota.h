/* The share of the processors that a container allows this process. */
#ifndef ULNA_BASE_CPU_QUOTA_H
#define ULNA_BASE_CPU_QUOTA_H

#include <stddef.h>

/* The tightest quota of the process's control group and those above it, in processors rounded up;
 * SIZE_MAX if there is none. `root` goes before /proc and /sys, and is empty but in tests. */
size_t ulna_cpu_quota(const char *root);

#endif

/* The share of the processors and of the memory that a container allows this process.
 *
 * Each is the tightest quota of the process's control group and those above it, or SIZE_MAX if
 * there is none. `root` goes before /proc and /sys, and is empty but in tests. */
#ifndef ULNA_BASE_QUOTAS_H
#define ULNA_BASE_QUOTAS_H

#include <stddef.h>

/* In processors, rounded up. */
size_t ulna_cpu_quota(const char *root);

/* In bytes. */
size_t ulna_memory_quota(const char *root);

#endif

/* The cores that this process may use, and which of them are slow, as in big.LITTLE. */
#ifndef ULNA_BASE_TOPOLOGY_H
#define ULNA_BASE_TOPOLOGY_H

#include <sched.h>
#include <stddef.h>

typedef struct ulna_cores {
    cpu_set_t set;
    size_t count;
    size_t capacity; /* of them all, in the kernel's measure: 1024 for the machine's best core */
} ulna_cores;

/* The slow cores are those of the slowest kind, if they have at most two thirds of the fastest
 * one's capacity. All others are fast, so the middle cores of a phone are. */
typedef struct ulna_topology {
    ulna_cores fast;
    ulna_cores slow;
} ulna_topology;

/* Sorts the allowed cores. `root` goes before /sys, and is empty but in tests. */
ulna_topology ulna_read_topology(const char *root, const cpu_set_t *allowed);

/* The same for the cores that the calling thread may run on. */
ulna_topology ulna_own_topology(void);

/* One for each fast core, and for each slow one if those together are the stronger. */
size_t ulna_default_threads(const ulna_topology *topology);

#endif

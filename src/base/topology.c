/* The cores that this process may use, and which of them are slow, as in big.LITTLE. */
#include "base/topology.h"

#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "base/arithmetic.h"
#include "base/system_files.h"

enum { FULL_CAPACITY = 1024 };

/* A core of which the kernel says nothing is as good as any. */
static uint16_t capacity_of(const char *root, size_t core) {
    char folder[PATH_MAX];
    long long numbers[2];
    (void)snprintf(folder, sizeof folder, "%s/sys/devices/system/cpu/cpu%zu", root, core);
    ulna_read_numbers(folder, "cpu_capacity", numbers);
    return (uint16_t)(numbers[0] > 0 ? ulna_min(numbers[0], FULL_CAPACITY) : FULL_CAPACITY);
}

ulna_topology ulna_read_topology(const char *root, const cpu_set_t *allowed) {
    uint16_t capacities[CPU_SETSIZE] = {};
    size_t least = FULL_CAPACITY;
    size_t most = 0;
    for (size_t core = 0; core < CPU_SETSIZE; core++) {
        if (CPU_ISSET(core, allowed)) {
            capacities[core] = capacity_of(root, core);
            least = ulna_min_size(least, capacities[core]);
            most = ulna_max_size(most, capacities[core]);
        }
    }
    /* Cores of one kind may differ a little in their clocks. */
    const size_t slow_limit = ulna_min_size(least + least / 4, 2 * most / 3);
    ulna_topology topology = {};
    for (size_t core = 0; core < CPU_SETSIZE; core++) {
        if (capacities[core] != 0) {
            ulna_cores *kind = capacities[core] <= slow_limit ? &topology.slow : &topology.fast;
            CPU_SET(core, &kind->set);
            kind->count++;
            kind->capacity += capacities[core];
        }
    }
    return topology;
}

ulna_topology ulna_own_topology(void) {
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) {
        return ulna_read_topology("", &allowed);
    }
    /* The machine has more processors than a cpu_set_t holds. */
    const size_t count = (size_t)ulna_max(sysconf(_SC_NPROCESSORS_ONLN), 1);
    return (ulna_topology){.fast = {.count = count, .capacity = count * FULL_CAPACITY}};
}

size_t ulna_default_threads(const ulna_topology *topology) {
    const bool needs_slow = topology->slow.capacity > topology->fast.capacity;
    return topology->fast.count + (needs_slow ? topology->slow.count : 0);
}

/* The share of the processors and of the memory that a container allows this process. */
#include "base/quotas.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/arithmetic.h"
#include "base/system_files.h"

typedef struct controller {
    const char *name;
    size_t (*read)(const char *folder, bool is_unified);
} controller;

/* Version 2 of control groups has the quota and its period in one file, and version 1 in two. */
static size_t read_processors(const char *folder, bool is_unified) {
    long long quota[2];
    long long period[2];
    ulna_read_numbers(folder, is_unified ? "cpu.max" : "cpu.cfs_quota_us", quota);
    period[0] = quota[1];
    if (!is_unified) {
        ulna_read_numbers(folder, "cpu.cfs_period_us", period);
    }
    return quota[0] > 0 && period[0] > 0 ? (size_t)ulna_min((quota[0] - 1) / period[0] + 1, INT_MAX)
                                         : SIZE_MAX;
}

static size_t read_memory(const char *folder, bool is_unified) {
    long long quota[2];
    ulna_read_numbers(folder, is_unified ? "memory.max" : "memory.limit_in_bytes", quota);
    return quota[0] > 0 && (unsigned long long)quota[0] < PTRDIFF_MAX ? (size_t)quota[0] : SIZE_MAX;
}

static size_t tightest_quota(const char *root, const controller *kind, const char *group,
                             bool is_unified) {
    char folder[PATH_MAX];
    const int length = snprintf(folder, sizeof folder, "%s/sys/fs/cgroup%s%s%s", root,
                                is_unified ? "" : "/", is_unified ? "" : kind->name, group);
    size_t tightest = SIZE_MAX;
    for (char *end = length < PATH_MAX ? folder + length : nullptr;
         end != nullptr && end >= folder + length - strlen(group); end = strrchr(folder, '/')) {
        *end = '\0';
        tightest = ulna_min_size(tightest, kind->read(folder, is_unified));
    }
    return tightest;
}

static size_t quota_of(const char *root, const controller *kind) {
    char line[PATH_MAX];
    (void)snprintf(line, sizeof line, "%s/proc/self/cgroup", root);
    FILE *groups = fopen(line, "re");
    if (groups == nullptr) {
        return SIZE_MAX;
    }
    size_t tightest = SIZE_MAX;
    /* Each line is "number:controllers:group", where the unified hierarchy names no controllers. */
    while (fgets(line, sizeof line, groups) != nullptr) {
        char *rest = line;
        strsep(&rest, ":");
        char *controllers = strsep(&rest, ":");
        const char *group = strsep(&rest, "\n");
        const bool is_unified = group != nullptr && controllers[0] == '\0';
        bool applies = is_unified;
        while (group != nullptr && controllers != nullptr) {
            applies |= strcmp(strsep(&controllers, ","), kind->name) == 0;
        }
        if (applies) {
            tightest = ulna_min_size(tightest, tightest_quota(root, kind, group, is_unified));
        }
    }
    fclose(groups);
    return tightest;
}

size_t ulna_cpu_quota(const char *root) {
    return quota_of(root, &(controller){"cpu", read_processors});
}

size_t ulna_memory_quota(const char *root) {
    return quota_of(root, &(controller){"memory", read_memory});
}

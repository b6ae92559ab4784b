/* Reading the processor quota from made-up trees of control groups. */
#include <ftw.h>
#include <limits.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include <cmocka.h>

#include "base/cpu_quota.h"

static int make_root(void **state) {
    *state = strdup("quota-XXXXXX");
    return *state == NULL || mkdtemp(*state) == NULL;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status;
    (void)kind;
    (void)walk;
    return remove(path);
}

static int remove_root(void **state) {
    const int failed = nftw(*state, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    free(*state);
    return failed;
}

static void put(const char *root, const char *name, const char *text) {
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/%s", root, name);
    for (char *slash = strchr(path, '/'); slash != NULL; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, S_IRWXU);
        *slash = '/';
    }
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs(text, file);
    fclose(file);
}

static void no_files_and_no_limit_mean_no_quota(void **state) {
    assert_int_equal(ulna_cpu_quota(*state), SIZE_MAX);
    put(*state, "proc/self/cgroup", "garbage\n0::/\n");
    put(*state, "sys/fs/cgroup/cpu.max", "max 100000\n");
    assert_int_equal(ulna_cpu_quota(*state), SIZE_MAX);
}

static void the_tightest_ancestor_counts_and_is_rounded_up(void **state) {
    put(*state, "proc/self/cgroup", "0::/pod/task\n");
    put(*state, "sys/fs/cgroup/pod/task/cpu.max", "800000 100000\n");
    put(*state, "sys/fs/cgroup/pod/cpu.max", "250000 100000\n");
    assert_int_equal(ulna_cpu_quota(*state), 3);
}

static void version_one_is_read_where_a_container_sees_only_its_own_group(void **state) {
    put(*state, "proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/1f\n");
    put(*state, "sys/fs/cgroup/cpu/cpu.cfs_quota_us", "200000\n");
    put(*state, "sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
    put(*state, "sys/fs/cgroup/cpu/other/cpu.cfs_quota_us", "100000\n");
    put(*state, "sys/fs/cgroup/cpu/other/cpu.cfs_period_us", "100000\n");
    assert_int_equal(ulna_cpu_quota(*state), 2);
}

#define IN_A_TREE(test) cmocka_unit_test_setup_teardown(test, make_root, remove_root)

int main(void) {
    const struct CMUnitTest tests[] = {
        IN_A_TREE(no_files_and_no_limit_mean_no_quota),
        IN_A_TREE(the_tightest_ancestor_counts_and_is_rounded_up),
        IN_A_TREE(version_one_is_read_where_a_container_sees_only_its_own_group),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Reading the processor quota and the kinds of core from made-up trees of system files. */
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

#include "base/quotas.h"
#include "base/topology.h"

static int make_root(void **state) {
    *state = strdup("quota-XXXXXX");
    return *state == nullptr || mkdtemp(*state) == nullptr;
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
    for (char *slash = strchr(path, '/'); slash != nullptr; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, S_IRWXU);
        *slash = '/';
    }
    FILE *file = fopen(path, "w");
    assert_true(file != nullptr && fputs(text, file) >= 0 && fclose(file) == 0);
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

static void the_quota_of_memory_is_read_from_either_version(void **state) {
    put(*state, "proc/self/cgroup", "0::/pod/task\n7:memory:/job\n");
    put(*state, "sys/fs/cgroup/pod/task/memory.max", "max\n");
    assert_int_equal(ulna_memory_quota(*state), SIZE_MAX);
    put(*state, "sys/fs/cgroup/pod/memory.max", "536870912\n");
    assert_int_equal(ulna_memory_quota(*state), 512 << 20);
    put(*state, "sys/fs/cgroup/memory/job/memory.limit_in_bytes", "1048576\n");
    assert_int_equal(ulna_memory_quota(*state), 1 << 20);
}

/* One line of cpu_capacity for each core, until null; `allowed` has a bit for each. */
static ulna_topology topology_of(const char *root, unsigned allowed, const char *const *lines) {
    cpu_set_t set;
    CPU_ZERO(&set);
    for (size_t core = 0; lines[core] != nullptr; core++) {
        char name[PATH_MAX];
        (void)snprintf(name, sizeof name, "sys/devices/system/cpu/cpu%zu/cpu_capacity", core);
        put(root, name, lines[core]);
        if (allowed >> core & 1) {
            CPU_SET(core, &set);
        }
    }
    return ulna_read_topology(root, &set);
}

#define TWO(capacity) #capacity "\n", #capacity "\n"
#define FOUR(capacity) TWO(capacity), TWO(capacity)
#define CORES(...) ((const char *const[]){__VA_ARGS__, nullptr})
enum { ALL = 0xFF };

static unsigned bits_of(const ulna_cores *cores) {
    unsigned bits = 0;
    for (size_t core = 0; core < CHAR_BIT; core++) {
        bits |= CPU_ISSET(core, &cores->set) ? 1U << core : 0;
    }
    assert_int_equal(cores->count, __builtin_popcount(bits));
    return bits;
}

static void assert_sorted(ulna_topology topology, unsigned fast, unsigned slow, size_t threads) {
    assert_int_equal(bits_of(&topology.fast), fast);
    assert_int_equal(bits_of(&topology.slow), slow);
    assert_int_equal(ulna_default_threads(&topology), threads);
}

static void cores_that_are_alike_or_nearly_so_are_all_fast(void **state) {
    assert_sorted(topology_of(*state, ALL, CORES(FOUR(1024))), 0x0F, 0, 4);
    assert_sorted(topology_of(*state, ALL, CORES(FOUR(768), FOUR(1024))), 0xFF, 0, 8);
}

static void missing_or_damaged_capacities_count_as_full(void **state) {
    cpu_set_t allowed;
    CPU_ZERO(&allowed);
    CPU_SET(2, &allowed);
    assert_sorted(ulna_read_topology(*state, &allowed), 0x04, 0, 1);
    assert_sorted(topology_of(*state, ALL, CORES("", "big\n", "-3\n", "65537\n")), 0x0F, 0, 4);
}

static void little_cores_get_no_thread_by_default(void **state) {
    const ulna_topology topology = topology_of(*state, ALL, CORES(FOUR(414), TWO(1024), TWO(1002)));
    assert_sorted(topology, 0xF0, 0x0F, 4);
    assert_int_equal(topology.slow.capacity, 4 * 414);
    assert_sorted(topology_of(*state, ALL, CORES(TWO(1024), FOUR(381))), 0x03, 0x3C, 2);
}

static void middle_cores_are_fast(void **state) {
    assert_sorted(topology_of(*state, ALL, CORES(TWO(160), TWO(180), TWO(498), TWO(1024))), 0xF0,
                  0x0F, 4);
}

static void little_cores_that_outweigh_the_big_ones_are_used(void **state) {
    assert_sorted(topology_of(*state, ALL, CORES(FOUR(380), TWO(380), TWO(1024))), 0xC0, 0x3F, 8);
}

static void only_allowed_cores_are_compared(void **state) {
    assert_sorted(topology_of(*state, 0x07, CORES(FOUR(414), FOUR(1024))), 0x07, 0, 3);
    assert_sorted(topology_of(*state, 0x31, CORES(FOUR(414), FOUR(1024))), 0x30, 0x01, 2);
}

#define IN_A_TREE(test) cmocka_unit_test_setup_teardown(test, make_root, remove_root)

int main(void) {
    const struct CMUnitTest tests[] = {
        IN_A_TREE(no_files_and_no_limit_mean_no_quota),
        IN_A_TREE(the_tightest_ancestor_counts_and_is_rounded_up),
        IN_A_TREE(version_one_is_read_where_a_container_sees_only_its_own_group),
        IN_A_TREE(the_quota_of_memory_is_read_from_either_version),
        IN_A_TREE(cores_that_are_alike_or_nearly_so_are_all_fast),
        IN_A_TREE(missing_or_damaged_capacities_count_as_full),
        IN_A_TREE(little_cores_get_no_thread_by_default),
        IN_A_TREE(middle_cores_are_fast),
        IN_A_TREE(little_cores_that_outweigh_the_big_ones_are_used),
        IN_A_TREE(only_allowed_cores_are_compared),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

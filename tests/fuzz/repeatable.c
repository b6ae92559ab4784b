/* Stands in for libFuzzer where every run must be the same, and needs no particular compiler:
 *
 *     fuzz ROUNDS FOLDER
 *
 * tries each file of the folder, and so many mutants of each. Coverage guides nothing. A file that
 * ends the process is left in the working folder as "finding". */
#include <fcntl.h>
#include <glib.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/checksum.h"
#include "fuzz.h"

enum { MOST_GROWTH = 4096, LONGEST_CHAIN = 3 };

static fuzz_bytes at_hand;

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room) {
    fuzz_random random = {ulna_checksum(data, size) + room};
    if (size > 0) {
        data[random_below(&random, size)] = (uint8_t)random_bits(&random);
    }
    return one_in(&random, 4) ? random_below(&random, size + 1) : size;
}

static void keep_finding(int signal_number) {
    (void)signal_number;
    const int file = creat("finding", S_IRUSR | S_IWUSR);
    (void)!write(file, at_hand.data, at_hand.size);
    (void)close(file);
}

/* From a block of the file's own size. */
static void try_file(const void *data, size_t size) {
    g_autofree uint8_t *copy = g_memdup2(data, size);
    at_hand = (fuzz_bytes){copy, size};
    LLVMFuzzerTestOneInput(copy == nullptr ? data : copy, size);
}

static void try_mutants(GBytes *seed, GBytes *donor, unsigned rounds) {
    const uint8_t *data = g_bytes_get_data(seed, nullptr);
    const size_t room = g_bytes_get_size(seed) + MOST_GROWTH;
    g_autofree uint8_t *mutant = g_malloc(room);
    try_file(data, g_bytes_get_size(seed));
    size_t size = 0;
    for (unsigned round = 0; round < rounds; round++) {
        const unsigned choice = g_bytes_hash(seed) + round;
        size = round % LONGEST_CHAIN != 0
                   ? LLVMFuzzerCustomMutator(mutant, size, room, choice)
                   : LLVMFuzzerCustomCrossOver(data, g_bytes_get_size(seed),
                                               g_bytes_get_data(donor, nullptr),
                                               g_bytes_get_size(donor), mutant, room, choice);
        try_file(mutant, size);
    }
}

static int compare_seeds(const void *first, const void *second) {
    return g_bytes_compare(*(GBytes *const *)first, *(GBytes *const *)second);
}

int main(int count, char **arguments) {
    g_autoptr(GDir) folder = count == 3 ? g_dir_open(arguments[2], 0, nullptr) : nullptr;
    require(folder != nullptr, "the arguments are a number of rounds and a folder");
    g_autoptr(GPtrArray) seeds = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
    for (const char *name; (name = g_dir_read_name(folder)) != nullptr;) {
        g_autofree char *path = g_build_filename(arguments[2], name, nullptr);
        char *contents = nullptr;
        size_t size = 0;
        require(g_file_get_contents(path, &contents, &size, nullptr), "each seed can be read");
        g_ptr_array_add(seeds, g_bytes_new_take(contents, size));
    }
    require(seeds->len > 0, "there are seeds");
    g_ptr_array_sort(seeds, compare_seeds);
    (void)signal(SIGABRT, keep_finding);
    const unsigned rounds = (unsigned)strtoul(arguments[1], nullptr, 10);
    for (unsigned index = 0; index < seeds->len; index++) {
        try_mutants(seeds->pdata[index], seeds->pdata[(index + 1) % seeds->len], rounds);
    }
    printf("%s: %u seeds and %u mutants\n", arguments[2], seeds->len, seeds->len * rounds);
    return EXIT_SUCCESS;
}

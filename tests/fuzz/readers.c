/* The table of readers, each with its target and the mutation that suits its files. */
#include <glib.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <unistd.h>

#include "base/arithmetic.h"
#include "fuzz.h"

typedef struct reader {
    const char *name;
    void (*try_file)(fuzz_bytes file);
    mutator *mutate;
} reader;

static const reader READERS[] = {
    {"tflite", try_model, mutate_flatbuffer}, {"onnx", try_model, mutate_protobuf},
    {"armnn", try_model, mutate_flatbuffer},  {"ulna", try_model, mutate_native},
    {"npy", try_tensor, mutate_bytes},        {"text", try_tensor, mutate_bytes},
    {"cache", try_cache_entry, mutate_bytes},
};

void require(bool is_kept, const char *promise) {
    if (!is_kept) {
        (void)fprintf(stderr, "broken promise: %s\n", promise);
        abort();
    }
}

static const reader *chosen_reader(void) {
    const char *name = getenv("ULNA_FUZZ_READER");
    size_t index = 0;
    while (index < ULNA_COUNT(READERS) && g_strcmp0(name, READERS[index].name) != 0) {
        index++;
    }
    require(index < ULNA_COUNT(READERS), "ULNA_FUZZ_READER names a reader");
    return &READERS[index];
}

static char *folder;

static void remove_folder(void) {
    g_autoptr(GDir) entries = g_dir_open(folder, 0, nullptr);
    for (const char *name; (name = g_dir_read_name(entries)) != nullptr;) {
        g_autofree char *path = g_build_filename(folder, name, nullptr);
        (void)remove(path);
    }
    (void)remove(folder);
}

const char *scratch_file(const char *name, fuzz_bytes contents) {
    static char path[PATH_MAX];
    if (folder == nullptr) {
        folder = g_dir_make_tmp("ulna-fuzz-XXXXXX", nullptr);
        require(folder != nullptr && atexit(remove_folder) == 0, "there is a scratch folder");
    }
    (void)snprintf(path, sizeof path, "%s/%s", folder, name);
    (void)remove(path);
    require(g_file_set_contents_full(path, (const char *)contents.data, (gssize)contents.size,
                                     G_FILE_SET_CONTENTS_NONE, S_IRUSR | S_IWUSR, nullptr),
            "a scratch file can be written");
    return path;
}

static void report_hang(int signal_number) {
    static const char MESSAGE[] = "broken promise: each file is soon done with\n";
    (void)signal_number;
    (void)!write(STDERR_FILENO, MESSAGE, sizeof MESSAGE - 1);
    abort();
}

/* libFuzzer's own time-out goes by the clock, and so by what else the machine is doing. */
static void allow_processor_time(time_t seconds) {
    (void)signal(SIGPROF, report_hang);
    (void)setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_sec = seconds}, nullptr);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    enum { MOST_SECONDS = 20 };
    allow_processor_time(MOST_SECONDS);
    chosen_reader()->try_file((fuzz_bytes){data, size});
    allow_processor_time(0);
    return 0;
}

size_t LLVMFuzzerCustomCrossOver(const uint8_t *data, size_t size, const uint8_t *donor,
                                 size_t donor_size, uint8_t *result, size_t room, unsigned seed) {
    enum { BLIND_SHARE = 16 };
    const ulna_allocator allocator = ulna_system_allocator();
    mutation change = {{ulna_hash(0, seed)}, {.allocator = &allocator}};
    /* The others keep a file's framing whole, and damage to that must be tried too. */
    mutator *mutate = one_in(&change.random, BLIND_SHARE) ? mutate_bytes : chosen_reader()->mutate;
    mutate(&change, (fuzz_bytes){data, size}, (fuzz_bytes){donor, donor_size});
    const size_t result_size = ulna_min_size(change.result.size, room);
    if (result_size > 0) {
        memcpy(result, change.result.buffer.data, result_size);
    }
    ulna_stream_clear(&change.result);
    return result_size;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
    return LLVMFuzzerCustomCrossOver(data, size, data, size, data, room, seed);
}

/* The target for the OpenCL cache. The file is tried in an entry's place, and then as an entry's
 * contents with one word damaged. It needs no device: what passes the checksum is the driver's. */
#include "backends/opencl/cache.h"

#include <glib.h>
#include <string.h>

#include "base/checksum.h"
#include "fuzz.h"

static const char KIND[] = "entry";
static const char NAME[] = "0000000000000000-0000000000000000.entry";

static bool holds(const ulna_device *device, fuzz_bytes expected) {
    const ulna_buffer entry = ulna_cl_cache_read(device, KIND, 0);
    const bool is_same = entry.size == expected.size &&
                         (entry.size == 0 || memcmp(entry.data, expected.data, entry.size) == 0);
    ulna_release(&device->context->allocator, entry.data);
    return is_same;
}

void try_cache_entry(fuzz_bytes file) {
    static ulna_context *context;
    const ulna_context_options options = {sizeof options, .threads = 1};
    require(context != nullptr || ulna_context_create(&options, &context, nullptr) == ULNA_OK,
            "there is a context");
    const char *path = scratch_file(NAME, file);
    g_autofree char *folder = g_path_get_dirname(path);
    ulna_device device = {.context = context, .cache_folder = folder};
    require(holds(&device, (fuzz_bytes){}), "what Ulna did not write is passed over");

    ulna_cl_cache_write(&device, KIND, 0, (ulna_buffer){(void *)file.data, file.size});
    require(holds(&device, file), "an entry reads as it was written");

    g_autofree char *written = nullptr;
    size_t size = 0;
    require(g_file_get_contents(path, &written, &size, nullptr), "an entry is a file");
    const uint64_t checksum = ulna_checksum(written, size);
    fuzz_random random = {checksum};
    change_word(&random, (uint8_t *)written, size);
    size -= one_in(&random, 4) ? random_below(&random, size) : 0;
    scratch_file(NAME, (fuzz_bytes){(const uint8_t *)written, size});
    require(holds(&device, ulna_checksum(written, size) == checksum ? file : (fuzz_bytes){}),
            "a damaged entry is passed over");
}

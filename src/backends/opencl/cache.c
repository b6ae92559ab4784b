/* An entry is a file of its own: a checksum of its key and contents, and then the contents. */
#include "backends/opencl/cache.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/atomic_file.h"
#include "base/checksum.h"
#include "base/hash.h"

enum { MOST_ENTRY_SIZE = 1 << 26 };

uint64_t ulna_cl_hash(uint64_t hash, const void *bytes, size_t size) {
    return ulna_hash(hash, ulna_checksum(bytes, size));
}

uint64_t ulna_cl_hash_text(uint64_t hash, const char *text) {
    return ulna_cl_hash(hash, text, strlen(text));
}

bool ulna_cl_choose_cache(ulna_device *device, const char *folder) {
    const char *caches = secure_getenv("XDG_CACHE_HOME");
    const char *home = secure_getenv("HOME");
    char usual[PATH_MAX] = "";
    if (caches != nullptr && caches[0] == '/') {
        (void)snprintf(usual, sizeof usual, "%s/ulna", caches);
    } else if (home != nullptr && home[0] == '/') {
        (void)snprintf(usual, sizeof usual, "%s/.cache/ulna", home);
    }
    folder = folder != nullptr ? folder : secure_getenv("ULNA_CACHE_FOLDER");
    folder = folder != nullptr ? folder : usual;
    if (folder[0] == '\0') {
        return true;
    }
    device->cache_folder = ulna_region_text(&device->survey->region, folder, strlen(folder));
    return device->cache_folder != nullptr;
}

static bool name_entry(const ulna_device *device, const char *kind, uint64_t key,
                       char path[PATH_MAX]) {
    return device->cache_folder != nullptr &&
           snprintf(path, PATH_MAX, "%s/%016" PRIx64 "-%016" PRIx64 ".%s", device->cache_folder,
                    device->identity, key, kind) < PATH_MAX;
}

static uint64_t checksum(const ulna_device *device, uint64_t key, ulna_buffer entry) {
    return ulna_cl_hash(ulna_hash(device->identity, key), entry.data, entry.size);
}

/* A program is code, so one that another user could have written is not trusted. */
static ulna_buffer read_entry(const ulna_device *device, int file, uint64_t key) {
    struct stat facts;
    uint64_t sum = 0;
    if (fstat(file, &facts) != 0 || !S_ISREG(facts.st_mode) ||
        (facts.st_uid != geteuid() && facts.st_uid != 0) || (facts.st_mode & S_IWOTH) != 0 ||
        facts.st_size <= (off_t)sizeof sum || facts.st_size > MOST_ENTRY_SIZE ||
        read(file, &sum, sizeof sum) != sizeof sum) {
        return (ulna_buffer){};
    }
    const size_t size = (size_t)facts.st_size - sizeof sum;
    const ulna_buffer entry = {ulna_allocate(&device->context->allocator, size), size};
    if (entry.data != nullptr && read(file, entry.data, size) == (ssize_t)size &&
        checksum(device, key, entry) == sum) {
        return entry;
    }
    ulna_release(&device->context->allocator, entry.data);
    return (ulna_buffer){};
}

ulna_buffer ulna_cl_cache_read(const ulna_device *device, const char *kind, uint64_t key) {
    char path[PATH_MAX];
    const int file =
        name_entry(device, kind, key, path) ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    if (file < 0) {
        return (ulna_buffer){};
    }
    const ulna_buffer entry = read_entry(device, file, key);
    close(file);
    return entry;
}

static void make_parents(char *path) {
    for (char *slash = strchr(path + 1, '/'); slash != nullptr; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        (void)mkdir(path, S_IRWXU);
        *slash = '/';
    }
}

void ulna_cl_cache_write(const ulna_device *device, const char *kind, uint64_t key,
                         ulna_buffer entry) {
    char path[PATH_MAX];
    if (name_entry(device, kind, key, path)) {
        uint64_t sum = checksum(device, key, entry);
        make_parents(path);
        (void)ulna_replace_file(path, (ulna_buffer[]){{&sum, sizeof sum}, entry}, 2, nullptr);
    }
}

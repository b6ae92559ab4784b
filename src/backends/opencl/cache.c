/* An entry is a file of its own: a checksum of its key and contents, and then the contents. */
#include "backends/opencl/cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/checksum.h"
#include "base/hash.h"

enum { MOST_ENTRY_SIZE = 1 << 26, MOST_FOLDER_SIZE = 1 << 28, BLOCK_SIZE = 4096 };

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
        (facts.st_uid != geteuid() && facts.st_uid != 0) ||
        (facts.st_mode & (S_IWGRP | S_IWOTH)) != 0 || facts.st_size <= (off_t)sizeof sum ||
        facts.st_size > MOST_ENTRY_SIZE || read(file, &sum, sizeof sum) != sizeof sum) {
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
    const int file = name_entry(device, kind, key, path)
                         ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW)
                         : -1;
    if (file < 0) {
        return (ulna_buffer){};
    }
    const ulna_buffer entry = read_entry(device, file, key);
    (void)futimens(file, nullptr); /* which keeps it from being pruned */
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

/* Also one that was left half written. The folder may hold files that are not Ulna's. */
static bool is_entry(const char *name) {
    static const char DIGITS[] = "0123456789abcdef";
    enum { HASH_LENGTH = 16 };
    if (strspn(name, DIGITS) != HASH_LENGTH || name[HASH_LENGTH] != '-') {
        return false;
    }
    const char *key = name + HASH_LENGTH + 1;
    return strspn(key, DIGITS) == HASH_LENGTH && key[HASH_LENGTH] == '.';
}

typedef struct listed {
    time_t used;
    off_t size;
    const char *name;
} listed;

static int compare_newest_first(const void *first, const void *second) {
    const listed *a = first;
    const listed *b = second;
    return (a->used < b->used) - (a->used > b->used);
}

/* Lists none if memory runs out. */
static size_t list_entries(DIR *folder, int descriptor, ulna_region *region, listed **entries) {
    size_t count = 0;
    for (const struct dirent *file = readdir(folder); file != nullptr; file = readdir(folder)) {
        struct stat facts;
        if (!is_entry(file->d_name) ||
            fstatat(descriptor, file->d_name, &facts, AT_SYMLINK_NOFOLLOW) != 0) {
            continue;
        }
        const char *name = ulna_region_text(region, file->d_name, strlen(file->d_name));
        *entries = ulna_region_grow(region, *entries, count, sizeof **entries);
        if (name == nullptr || *entries == nullptr) {
            return 0;
        }
        (*entries)[count++] = (listed){facts.st_mtime, facts.st_size + BLOCK_SIZE, name};
    }
    return count;
}

/* Removes the entries that have gone longest unused, until the rest fit. */
static void prune(const ulna_device *device) {
    const int descriptor = open(device->cache_folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor < 0) {
        return;
    }
    DIR *folder = fdopendir(descriptor);
    if (folder == nullptr) {
        close(descriptor);
        return;
    }
    ulna_region region = {.allocator = &device->context->allocator};
    listed *entries = nullptr;
    const size_t count = list_entries(folder, descriptor, &region, &entries);
    if (count > 0) {
        qsort(entries, count, sizeof *entries, compare_newest_first);
    }
    int64_t total = 0;
    for (size_t index = 0; index < count; index++) {
        total += entries[index].size;
        if (total > MOST_FOLDER_SIZE) {
            unlinkat(descriptor, entries[index].name, 0);
        }
    }
    ulna_region_clear(&region);
    closedir(folder);
}

/* Not ulna_replace_file, which would follow a link and keep a mode that lets others write. The
 * checksum makes up for not waiting for the disk. */
void ulna_cl_cache_write(ulna_device *device, const char *kind, uint64_t key, ulna_buffer entry) {
    char path[PATH_MAX];
    char temporary[PATH_MAX];
    if (!name_entry(device, kind, key, path) ||
        snprintf(temporary, sizeof temporary, "%s.XXXXXX", path) >= PATH_MAX) {
        return;
    }
    make_parents(path);
    const int file = mkostemp(temporary, O_CLOEXEC);
    if (file < 0) {
        return;
    }
    uint64_t sum = checksum(device, key, entry);
    const struct iovec pieces[] = {{&sum, sizeof sum}, {entry.data, entry.size}};
    if (writev(file, pieces, 2) != (ssize_t)(sizeof sum + entry.size) ||
        rename(temporary, path) != 0) {
        unlink(temporary);
    }
    close(file);
    if (!atomic_exchange(&device->has_pruned, true)) {
        prune(device);
    }
}

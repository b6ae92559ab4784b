/* A file mapped for reading. */
#include "base/mapped_file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/memory.h"

static ulna_status fail_to_read(const char *path, const char *cause, ulna_error *error) {
    return ulna_fail(error, ULNA_SYSTEM_ERROR, "cannot read '%s': %s", path, cause);
}

static ulna_status map_descriptor(int descriptor, const char *path, ulna_mapped_file *file,
                                  ulna_error *error) {
    struct stat status;
    if (fstat(descriptor, &status) != 0) {
        return fail_to_read(path, strerror(errno), error);
    }
    if (!S_ISREG(status.st_mode)) {
        return fail_to_read(
            path, S_ISDIR(status.st_mode) ? "it is a directory" : "it is not a regular file",
            error);
    }
    if ((uintmax_t)status.st_size > PTRDIFF_MAX) {
        return fail_to_read(path, "it is too large for this address space", error);
    }
    if (status.st_size == 0) {
        return ULNA_OK;
    }
    void *data = mmap(nullptr, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (data == MAP_FAILED) {
        return fail_to_read(path, strerror(errno), error);
    }
    *file = (ulna_mapped_file){data, (size_t)status.st_size};
    return ULNA_OK;
}

ulna_status ulna_map_file(const char *path, ulna_mapped_file *file, ulna_error *error) {
    *file = (ulna_mapped_file){};
    /* Without O_NONBLOCK, opening a pipe would wait for a writer. */
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0) {
        return fail_to_read(path, strerror(errno), error);
    }
    const ulna_status status = map_descriptor(descriptor, path, file, error);
    close(descriptor);
    return status;
}

void ulna_unmap_file(ulna_mapped_file *file) {
    if (file->data != nullptr) {
        munmap(file->data, file->size);
    }
    *file = (ulna_mapped_file){};
}

void ulna_release_pages(const ulna_mapped_file *file, const void *data, size_t size) {
    const size_t offset = (uintptr_t)data - (uintptr_t)file->data;
    if (size >= ULNA_LEAST_RELEASED_SIZE && offset < file->size && size <= file->size - offset) {
        ulna_advise_pages(data, size, MADV_DONTNEED);
    }
}

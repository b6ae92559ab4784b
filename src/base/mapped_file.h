/* A file mapped for reading. */
#ifndef ULNA_BASE_MAPPED_FILE_H
#define ULNA_BASE_MAPPED_FILE_H

#include <ulna/ulna.h>

/* An empty file has no data. */
typedef struct ulna_mapped_file {
    void *data;
    size_t size;
} ulna_mapped_file;

ulna_status ulna_map_file(const char *path, ulna_mapped_file *file, ulna_error *error);
void ulna_unmap_file(ulna_mapped_file *file);

enum { ULNA_LEAST_RELEASED_SIZE = 64 << 10 };

/* If enough bytes lie in the file, they stop counting as this process's memory until next read. */
void ulna_release_pages(const ulna_mapped_file *file, const void *data, size_t size);

#endif

/* Writing a file so that its path holds the earlier file or the whole new one, whatever happens. */
#ifndef ULNA_BASE_ATOMIC_FILE_H
#define ULNA_BASE_ATOMIC_FILE_H

#include <ulna/ulna.h>

/* Writes the pieces end to end under a temporary name, flushes them to the disk and renames them.
 * An earlier file's permissions are kept, and so is a symbolic link to it. Whoever has that file
 * mapped goes on seeing it. */
ulna_status ulna_replace_file(const char *path, const ulna_buffer *pieces, size_t count,
                              ulna_error *error);

#endif

/* Writing a file under a temporary name, and renaming it once it is whole. */
#include "base/atomic_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"

/* The functions that return a bool leave the cause of a failure in errno. */

static bool write_piece(int descriptor, ulna_buffer piece) {
    for (size_t done = 0; done < piece.size;) {
        const ssize_t written = write(descriptor, (char *)piece.data + done, piece.size - done);
        if (written < 0 && errno != EINTR) {
            return false;
        }
        done += written < 0 ? 0 : (size_t)written;
    }
    return true;
}

static bool write_pieces(int descriptor, const ulna_buffer *pieces, size_t count) {
    for (size_t index = 0; index < count; index++) {
        if (!write_piece(descriptor, pieces[index])) {
            return false;
        }
    }
    return fsync(descriptor) == 0;
}

/* mkstemp would not do: its files ignore the umask. */
static int create_beside(const char *path, char temporary[PATH_MAX]) {
    const char *slash = strrchr(path, '/');
    const int folder_length = slash == nullptr ? 0 : (int)(slash + 1 - path);
    int descriptor = -1;
    do {
        if (snprintf(temporary, PATH_MAX, "%.*s.ulna-%" PRIx64 ".tmp", folder_length, path,
                     ulna_nanoseconds()) >= PATH_MAX) {
            errno = ENAMETOOLONG;
            return -1;
        }
        descriptor = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    } while (descriptor < 0 && errno == EEXIST);
    return descriptor;
}

static bool replace(const char *path, const struct stat *earlier, const ulna_buffer *pieces,
                    size_t count) {
    char temporary[PATH_MAX];
    const int descriptor = create_beside(path, temporary);
    if (descriptor < 0) {
        return false;
    }
    if (earlier != nullptr) {
        /* Some file systems have no permissions to keep. */
        (void)fchmod(descriptor, earlier->st_mode & (S_IRWXU | S_IRWXG | S_IRWXO));
    }
    const bool is_done = write_pieces(descriptor, pieces, count) && rename(temporary, path) == 0;
    const int cause = errno;
    close(descriptor);
    if (!is_done) {
        unlink(temporary);
    }
    errno = cause;
    return is_done;
}

ulna_status ulna_replace_file(const char *path, const ulna_buffer *pieces, size_t count,
                              ulna_error *error) {
    char target[PATH_MAX];
    struct stat earlier;
    const bool exists = realpath(path, target) != nullptr && stat(target, &earlier) == 0;
    if (exists && !S_ISREG(earlier.st_mode)) {
        return ulna_fail(error, ULNA_SYSTEM_ERROR, "cannot write '%s': it is %s", path,
                         S_ISDIR(earlier.st_mode) ? "a directory" : "not a regular file");
    }
    if (!replace(exists ? target : path, exists ? &earlier : nullptr, pieces, count)) {
        return ulna_fail(error, ULNA_SYSTEM_ERROR, "cannot write '%s': %s", path, strerror(errno));
    }
    return ULNA_OK;
}

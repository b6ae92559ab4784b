/* Preloaded into a program, this makes one of its writes stop half way.
 *
 * Of the writes to files under FAILING_FOLDER, the one numbered FAILING_WRITE, from 1, ends in a
 * kill if FAILING_KILLS is 1. Otherwise the disk is full from then on.
 */
#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

static long number_in(const char *variable) {
    const char *text = getenv(variable);
    return text == nullptr ? 0 : strtol(text, nullptr, 10);
}

static bool is_watched(int descriptor) {
    const char *folder = getenv("FAILING_FOLDER");
    char link[PATH_MAX];
    char target[PATH_MAX] = {};
    (void)snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    return folder != nullptr && readlink(link, target, sizeof target - 1) > 0 &&
           strncmp(target, folder, strlen(folder)) == 0;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
ssize_t write(int descriptor, const void *bytes, size_t size) {
    static _Atomic long count;
    const long lateness = is_watched(descriptor) ? ++count - number_in("FAILING_WRITE") : -1;
    if (lateness < 0) {
        return syscall(SYS_write, descriptor, bytes, size);
    }
    if (lateness > 0) {
        errno = ENOSPC;
        return -1;
    }
    const ssize_t written = syscall(SYS_write, descriptor, bytes, size / 2);
    (void)fputs("The disk fails.\n", stderr);
    if (number_in("FAILING_KILLS") == 1) {
        (void)raise(SIGKILL);
    }
    return written;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
ssize_t writev(int descriptor, const struct iovec *pieces, int count) {
    ssize_t total = 0;
    for (int index = 0; index < count; index++) {
        const ssize_t written = write(descriptor, pieces[index].iov_base, pieces[index].iov_len);
        if (written < 0) {
            return total > 0 ? total : written;
        }
        total += written;
        if ((size_t)written < pieces[index].iov_len) {
            break;
        }
    }
    return total;
}

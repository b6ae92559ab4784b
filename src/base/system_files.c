/* Reading the small files in which Linux describes the machine. */
#include "base/system_files.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/arithmetic.h"

enum { LINE_SIZE = 1024 };

void ulna_read_numbers(const char *folder, const char *name, long long numbers[2]) {
    char path[PATH_MAX];
    char line[LINE_SIZE] = "";
    const int file = snprintf(path, sizeof path, "%s/%s", folder, name) < PATH_MAX
                         ? open(path, O_RDONLY | O_CLOEXEC)
                         : -1;
    if (file >= 0) {
        line[ulna_max(read(file, line, sizeof line - 1), 0)] = '\0';
        close(file);
    }
    char *rest = line;
    numbers[0] = strtoll(line, &rest, 10);
    numbers[1] = strtoll(rest, nullptr, 10);
}

/* Reading the small files in which Linux describes the machine. */
#include "base/system_files.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

enum { LINE_SIZE = 1024 };

void ulna_read_numbers(const char *folder, const char *name, long long numbers[2]) {
    char path[PATH_MAX];
    char line[LINE_SIZE] = "";
    FILE *file =
        snprintf(path, sizeof path, "%s/%s", folder, name) < PATH_MAX ? fopen(path, "re") : nullptr;
    if (file != nullptr) {
        line[fread(line, 1, sizeof line - 1, file)] = '\0';
        fclose(file);
    }
    char *rest = line;
    numbers[0] = strtoll(line, &rest, 10);
    numbers[1] = strtoll(rest, nullptr, 10);
}

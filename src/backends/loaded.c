/* Finding a back end's shared object, opening it and checking its table. */
#include "backends/loaded.h"

#include <dirent.h>
#include <dlfcn.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#define SUFFIX "_backend.so"

bool ulna_backend_is_called(const ulna_backend *backend, ulna_name name) {
    return ulna_name_is(name, backend->name) ||
           (backend->alias != nullptr && ulna_name_is(name, backend->alias));
}

/* NAME_backend.so, or that after a vendor's name and an underscore. */
static bool is_file_of(const char *file, ulna_name name) {
    const size_t length = strlen(file);
    const size_t tail = name.length + strlen(SUFFIX);
    if (length < tail) {
        return false;
    }
    const char *start = file + length - tail;
    return (start == file || start[-1] == '_') && memcmp(start, name.text, name.length) == 0 &&
           strcmp(start + name.length, SUFFIX) == 0;
}

/* Of several, the first in the order of their names, so that the choice is always the same. */
static bool search_folder(const char *folder, ulna_name name, char file[NAME_MAX + 1]) {
    DIR *listing = opendir(folder);
    file[0] = '\0';
    for (const struct dirent *entry; listing != nullptr && (entry = readdir(listing)) != nullptr;) {
        if (is_file_of(entry->d_name, name) &&
            (file[0] == '\0' || strcmp(entry->d_name, file) < 0)) {
            (void)snprintf(file, NAME_MAX + 1, "%s", entry->d_name);
        }
    }
    if (listing != nullptr) {
        closedir(listing);
    }
    return file[0] != '\0';
}

/* The result has a slash, so that the dynamic linker searches nowhere. An empty part of the path
 * is no folder, and never the current one. */
static bool search_path(const char *path, ulna_name name, char found[PATH_MAX]) {
    char file[NAME_MAX + 1];
    for (size_t length = 0; path != nullptr && *path != '\0';
         path += length + (path[length] == ':')) {
        length = strcspn(path, ":");
        if (length + sizeof file < PATH_MAX) {
            memcpy(found, path, length);
            found[length] = '\0';
            if (search_folder(found, name, file)) {
                (void)snprintf(found + length, PATH_MAX - length, "/%s", file);
                return true;
            }
        }
    }
    return false;
}

static ulna_status read_table(ulna_name name, ulna_loaded_backend *loaded, ulna_error *error) {
    void *symbol = dlsym(loaded->library, "ulna_backend_entry");
    const ulna_backend *(*entry)(const ulna_backend_host *) = nullptr;
    memcpy(&entry, &symbol, sizeof entry);
    const ulna_backend *table = entry == nullptr ? nullptr : entry(&ulna_host);
    if (table == nullptr) {
        return ulna_fail(error, ULNA_INVALID_ARGUMENT,
                         "it gives no table from ulna_backend_entry; a back end of Arm NN's must "
                         "be written again for <ulna/backend.h>");
    }
    if (table->version != ULNA_BACKEND_VERSION) {
        return ulna_fail(error, ULNA_UNSUPPORTED,
                         "it has version %" PRIu32 " of the back-end table, and this Ulna has %d; "
                         "compile it again",
                         table->version, ULNA_BACKEND_VERSION);
    }
    if (table->name == nullptr || !ulna_backend_is_called(table, name) ||
        table->refuses == nullptr || table->compile == nullptr || table->has_own_memory ||
        table->device_of != nullptr) {
        return ulna_fail(error, ULNA_INVALID_ARGUMENT,
                         "its table must have the name '%.*s', `refuses` and `compile`, and "
                         "neither `has_own_memory` nor `device_of`",
                         ulna_name_width(name), name.text);
    }
    loaded->table = table;
    return ULNA_OK;
}

ulna_status ulna_load_backend(const char *path, ulna_name name, ulna_loaded_backend *loaded,
                              ulna_error *error) {
    char file[PATH_MAX];
    if (!search_path(path, name, file)) {
        return ulna_fail(error, ULNA_INVALID_ARGUMENT,
                         "there is no back end '%.*s'; choose from cpu (CpuAcc), opencl (GpuAcc) "
                         "and reference (CpuRef)%s%.300s",
                         ulna_name_width(name), name.text,
                         path == nullptr ? "" : ", or put its NAME" SUFFIX " in ",
                         path == nullptr ? "" : path);
    }
    loaded->library = dlopen(file, RTLD_NOW | RTLD_LOCAL);
    if (loaded->library == nullptr) {
        return ulna_fail(error, ULNA_SYSTEM_ERROR, "%.600s", dlerror());
    }
    const ulna_status status = read_table(name, loaded, error);
    if (status != ULNA_OK) {
        ulna_error_prefix(error, "%.300s", file);
        ulna_unload_backend(loaded->library);
    }
    return status;
}

void ulna_unload_backend(void *library) {
    if (library != nullptr) {
        dlclose(library);
    }
}

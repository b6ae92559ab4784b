/* Back ends in shared objects. */
#ifndef ULNA_BACKENDS_LOADED_H
#define ULNA_BACKENDS_LOADED_H

#include "backends/backend.h"
#include "base/name_list.h"

typedef struct ulna_loaded_backend {
    const ulna_backend *table;
    void *library;
} ulna_loaded_backend;

bool ulna_backend_is_called(const ulna_backend *backend, ulna_name name);

/* Opens no file but the one for that name, in the first of the path's folders that has one. */
ulna_status ulna_load_backend(const char *path, ulna_name name, ulna_loaded_backend *loaded,
                              ulna_error *error);

/* It accepts null. */
void ulna_unload_backend(void *library);

/* What they are given (host.c). */
extern const ulna_backend_host ulna_host;

#endif

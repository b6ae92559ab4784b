/* Reading a list of names that are separated by commas. */
#ifndef ULNA_BASE_NAME_LIST_H
#define ULNA_BASE_NAME_LIST_H

#include <string.h>

#include "base/arithmetic.h"

typedef struct ulna_name {
    const char *text;
    size_t length;
} ulna_name;

/* Takes the first name off a list, which may be null. Returns false at its end. */
static inline bool ulna_next_name(const char **list, ulna_name *name) {
    if (*list == nullptr) {
        return false;
    }
    name->text = *list + strspn(*list, ", ");
    name->length = strcspn(name->text, ", ");
    *list = name->text + name->length;
    return name->length > 0;
}

static inline bool ulna_name_is(ulna_name name, const char *text) {
    return strncmp(name.text, text, name.length) == 0 && text[name.length] == '\0';
}

/* How much of the name a message quotes, for "%.*s". */
static inline int ulna_name_width(ulna_name name) {
    enum { WIDEST = 200 };
    return (int)ulna_min_size(name.length, WIDEST);
}

#endif

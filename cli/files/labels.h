/* Label files: the names of a classifier's classes, one a line. */
#ifndef ULNA_CLI_FILES_LABELS_H
#define ULNA_CLI_FILES_LABELS_H

#include <glib.h>

/* The lines that are not blank, trimmed. */
GStrv ulna_cli_read_labels(const char *path, GError **error);

/* The name of each class, or null if the lines do not name exactly that many classes. Lines may all
 * start with their class's index, from 0 or 1, in which case classes may be left out: those have no
 * name. */
GPtrArray *ulna_cli_name_classes(char *const *lines, size_t class_count);

#endif

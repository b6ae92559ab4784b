/* Writing a graph as a DOT or SVG file, as the end of its name says. */
#ifndef ULNA_CLI_DRAWING_H
#define ULNA_CLI_DRAWING_H

#include <glib.h>

/* Both do nothing for a null path. */
bool ulna_cli_check_drawing_path(const char *option, const char *path, GError **error);
bool ulna_cli_save_drawing(const char *dot, const char *path, GError **error);

#endif

/* Saving a model, loaded or built, as a .ulna file. ulna_model_load reads one like any other.
 *
 * The file holds the model as it was before any plan: it suits every machine and back end, and
 * every later release opens it. The same model always gives the same bytes.
 */
#ifndef ULNA_SAVE_H
#define ULNA_SAVE_H

#include <ulna/ulna.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Whatever stops it, the path holds the earlier file or the whole new one, and a model that was
 * loaded from the earlier one is unharmed. It refuses to replace a file of another kind. */
ULNA_API ulna_status ulna_model_save(const ulna_model *model, const char *path, ulna_error *error);

/* Takes the next bytes of a file. Returning false cancels the writing. */
typedef bool (*ulna_write_callback)(void *user, const void *bytes, size_t size);

/* Gives the file's bytes to the callback, in order. */
ULNA_API ulna_status ulna_model_write(const ulna_model *model, ulna_write_callback write,
                                      void *user, ulna_error *error);

#ifdef __cplusplus
}
#endif

#endif

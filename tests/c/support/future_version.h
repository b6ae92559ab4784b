/* Makes a back end that is compiled after it claim the next version of the table. */
#include <ulna/backend.h>

#define ULNA_BACKEND_VERSION (ULNA_BACKEND_VERSION + 1)

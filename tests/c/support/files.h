/* Running a model of which a test knows only its file. */
#ifndef ULNA_TESTS_FILES_H
#define ULNA_TESTS_FILES_H

#include "base/memory.h"

/* Small numbers for each input of the main signature, whose open dimensions are 1. */
const ulna_tensor *inputs_for(const ulna_model *model, ulna_region *region);

/* Of the shapes and bytes of all the outputs of the session's last run. */
uint64_t output_digest(const ulna_session *session);

#endif

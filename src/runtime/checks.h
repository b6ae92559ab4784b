/* Checking what a caller gives to a run. */
#ifndef ULNA_RUNTIME_CHECKS_H
#define ULNA_RUNTIME_CHECKS_H

#include <ulna/ulna.h>

/* Their count, types and shapes; and those with their data. */
ulna_status ulna_check_input_descriptions(const ulna_signature *signature,
                                          const ulna_tensor *inputs, size_t count,
                                          ulna_error *error);
ulna_status ulna_check_inputs(const ulna_signature *signature, const ulna_tensor *inputs,
                              size_t count, ulna_device_buffer *const *buffers, ulna_error *error);

/* That the buffer, if it has data, is aligned for the output and holds what is known of it. */
ulna_status ulna_check_output_buffer(const ulna_tensor *output, const ulna_buffer *buffer,
                                     ulna_error *error);

#endif

/* Spelling things as Arm NN's reports do. */
#ifndef ULNA_DELEGATE_ARMNN_TEXT_H
#define ULNA_DELEGATE_ARMNN_TEXT_H

#include <stdio.h>
#include <ulna/ulna.h>

/* Arm NN's name for a tensor's type, such as "QAsymmU8"; Ulna's where it has none. */
const char *ulna_armnn_type_name(const ulna_tensor *tensor);

/* Any bytes as the inside of a JSON string. The delegate has no library to do it. */
void ulna_armnn_print_escaped(const char *text, FILE *file);

#endif

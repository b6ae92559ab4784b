/* Spelling things as Arm NN's reports do. */
#include "text.h"

const char *ulna_armnn_type_name(const ulna_tensor *tensor) {
    static const char *const NAMES[ULNA_TYPE_COUNT] = {
        [ULNA_FLOAT32] = "Float32", [ULNA_FLOAT16] = "Float16", [ULNA_BFLOAT16] = "BFloat16",
        [ULNA_INT8] = "QAsymmS8",   [ULNA_UINT8] = "QAsymmU8",  [ULNA_INT16] = "QSymm16",
        [ULNA_INT32] = "Signed32",  [ULNA_INT64] = "Signed64",  [ULNA_BOOL] = "Boolean"};
    if (tensor->type == ULNA_INT8 && tensor->quantization.count > 1) {
        return "QSymmS8";
    }
    return NAMES[tensor->type] != nullptr ? NAMES[tensor->type] : ulna_type_name(tensor->type);
}

/* The length of the well-formed UTF-8 sequence, of more than one byte, that starts here; or 0. */
static size_t sequence_length(const unsigned char *bytes) {
    static const struct {
        unsigned char last_lead, lowest_second, highest_second, length;
    } FORMS[] = {{0xC1, 1, 0, 0},       {0xDF, 0x80, 0xBF, 2}, {0xE0, 0xA0, 0xBF, 3},
                 {0xEC, 0x80, 0xBF, 3}, {0xED, 0x80, 0x9F, 3}, {0xEF, 0x80, 0xBF, 3},
                 {0xF0, 0x90, 0xBF, 4}, {0xF3, 0x80, 0xBF, 4}, {0xF4, 0x80, 0x8F, 4},
                 {0xFF, 1, 0, 0}};
    size_t form = 0;
    while (bytes[0] > FORMS[form].last_lead) {
        form++;
    }
    if (bytes[1] < FORMS[form].lowest_second || bytes[1] > FORMS[form].highest_second) {
        return 0;
    }
    for (size_t place = 2; place < FORMS[form].length; place++) {
        if ((bytes[place] & 0xC0) != 0x80) {
            return 0;
        }
    }
    return FORMS[form].length;
}

void ulna_armnn_print_escaped(const char *text, FILE *file) {
    for (const unsigned char *next = (const unsigned char *)text; *next != '\0';) {
        const size_t length = sequence_length(next);
        if (length > 0) {
            (void)fwrite(next, 1, length, file);
        } else if (*next < ' ' || *next > '~' || *next == '"' || *next == '\\') {
            (void)fprintf(file, "\\u%04x", *next);
        } else {
            (void)fputc(*next, file);
        }
        next += length > 0 ? length : 1;
    }
}

/* Where each field of the schema's options lies in an interpreter's struct of parameters. Those
 * hold four-byte words and one-byte flags, and the processor is little-endian. */
#include "parameters.h"

#include <malloc.h>
#include <string.h>

typedef enum field_kind {
    UNMAPPED,
    SCALAR,
    COUNTED_FROM_ONE, /* an enumeration that the schema counts from 0 */
    SHORT_LIST,       /* room for eight words, and then their count */
    POINTED_LIST,     /* a count, and then a pointer */
    LATER_LIST,       /* a pointer, and then a count; only a later version of the operator has it */
} field_kind;

typedef struct field {
    field_kind kind;
    size_t offset;
    int first_version; /* of the operator, for a field that some supported releases lack */
} field;

enum { WORD_SIZE = sizeof(int32_t), MOST_FIELDS = 8, SHORT_LIST_ROOM = 8 };

/* clang-format off */
#define WORD(place) {SCALAR, (size_t)(place) * WORD_SIZE}
#define LATER_WORD(place, version) {SCALAR, (size_t)(place) * WORD_SIZE, version}
#define BYTE(offset) {SCALAR, offset}
#define PADDING {COUNTED_FROM_ONE}

static const struct layout {
    const char *operators; /* each between spaces */
    field fields[MOST_FIELDS];
} LAYOUTS[] = {
    {" CONV_2D AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D ",
     {PADDING, WORD(1), WORD(2), WORD(3), WORD(4), WORD(5)}},
    {" DEPTHWISE_CONV_2D ", {PADDING, WORD(1), WORD(2), WORD(3), WORD(4), WORD(5), WORD(6)}},
    {" CONV_3D CONV_3D_TRANSPOSE ",
     {PADDING, WORD(3), WORD(1), WORD(2), WORD(7), WORD(6), WORD(4), WORD(5)}},
    {" TRANSPOSE_CONV ", {PADDING, WORD(1), WORD(2), LATER_WORD(3, 4)}},
    {" MIRROR_PAD ", {PADDING}},
    {" ADD SUB MUL DIV SOFTMAX L2_NORMALIZATION LEAKY_RELU RNN ONE_HOT DEPTH_TO_SPACE"
     " SPACE_TO_DEPTH EMBEDDING_LOOKUP_SPARSE ", {WORD(0)}},
    {" CONCATENATION PACK UNPACK SVDF REVERSE_SEQUENCE ", {WORD(0), WORD(1)}},
    {" LSTM LOCAL_RESPONSE_NORMALIZATION ", {WORD(0), WORD(1), WORD(2), WORD(3)}},
    {" GATHER ", {WORD(0), LATER_WORD(1, 5)}},
    {" FULLY_CONNECTED ", {WORD(0), WORD(1), BYTE(8), [5] = {LATER_LIST, 16, 15}}},
    {" UNIDIRECTIONAL_SEQUENCE_LSTM FAKE_QUANT ", {WORD(0), WORD(1), WORD(2), BYTE(12)}},
    {" BIDIRECTIONAL_SEQUENCE_LSTM ", {WORD(0), WORD(1), WORD(2), BYTE(12), BYTE(13)}},
    {" UNIDIRECTIONAL_SEQUENCE_RNN ", {BYTE(0), WORD(1)}},
    {" BIDIRECTIONAL_SEQUENCE_RNN ", {BYTE(0), WORD(1), BYTE(8)}},
    {" GELU MEAN SUM REDUCE_PROD REDUCE_MAX REDUCE_MIN REDUCE_ANY REDUCE_ALL ", {BYTE(0)}},
    {" BATCH_MATMUL CUMSUM RESIZE_NEAREST_NEIGHBOR ", {BYTE(0), BYTE(1)}},
    {" RESIZE_BILINEAR ", {[2] = BYTE(0), BYTE(1)}},
    {" STRIDED_SLICE ", {WORD(0), WORD(1), WORD(2), WORD(3), WORD(4), {SCALAR, 20, 8}}},
    {" RESHAPE SQUEEZE ", {{SHORT_LIST}}},
    {" BUCKETIZE ", {{POINTED_LIST}}},
};
/* clang-format on */

static field find_field(const char *operator_name, size_t number) {
    const size_t length = strlen(operator_name);
    for (size_t index = 0; index < ULNA_COUNT(LAYOUTS) && number < MOST_FIELDS; index++) {
        for (const char *at = LAYOUTS[index].operators; (at = strstr(at, operator_name)) != nullptr;
             at++) {
            if (at[-1] == ' ' && at[length] == ' ') {
                return LAYOUTS[index].fields[number];
            }
        }
    }
    return (field){UNMAPPED};
}

static ulna_flat_vector refuse(const parameter_source *source, size_t number) {
    ulna_builder_fail(source->builder, ULNA_UNSUPPORTED,
                      "its option %zu cannot be read from an interpreter", number);
    return (ulna_flat_vector){};
}

static ulna_flat_vector list_of(const void *items, int32_t count, int32_t most, size_t width) {
    return count <= 0 || count > most ? (ulna_flat_vector){.width = width}
                                      : (ulna_flat_vector){items, (size_t)count, width};
}

/* An older release's struct ends before such a field, and leaves anything in the bytes that its
 * allocation has to spare. A newer one obeys the field even under an old version of the operator.
 * So anything but zero is in doubt. */
static ulna_flat_vector read_later_field(const parameter_source *source, size_t number, field place,
                                         size_t width) {
    const ulna_flat_vector scalar = {(const uint8_t *)source->parameters + place.offset, 1, width};
    const bool is_set = place.offset + width <= malloc_usable_size(source->parameters) &&
                        ulna_flat_unsigned_at(scalar, 0) != 0;
    return is_set ? refuse(source, number) : (ulna_flat_vector){};
}

static ulna_flat_vector read_later_list(const parameter_source *source, field place, size_t width) {
    struct {
        const void *items;
        int32_t count;
    } list = {};
    if (source->version >= place.first_version) {
        memcpy(&list, (const uint8_t *)source->parameters + place.offset, sizeof list);
    }
    return list_of(list.items, list.count, INT32_MAX, width);
}

static ulna_flat_vector read_option(const void *user, size_t number, size_t width, bool is_vector) {
    static const uint8_t FROM_ZERO[] = {0, 1};
    const parameter_source *source = user;
    const field place = find_field(source->operator_name, number);
    const int32_t *words = source->parameters;
    if (words == nullptr || place.kind == UNMAPPED || is_vector != (place.kind >= SHORT_LIST)) {
        return refuse(source, number);
    }
    switch (place.kind) {
    case COUNTED_FROM_ONE:
        return words[0] < 1 || (size_t)words[0] > ULNA_COUNT(FROM_ZERO)
                   ? refuse(source, number)
                   : (ulna_flat_vector){&FROM_ZERO[words[0] - 1], 1, 1};
    case SHORT_LIST:
        return list_of(words, words[SHORT_LIST_ROOM], SHORT_LIST_ROOM, width);
    case POINTED_LIST:
        return list_of(((void *const *)source->parameters)[1], words[0], INT32_MAX, width);
    case LATER_LIST:
        return read_later_list(source, place, width);
    default:
        return source->version < place.first_version
                   ? read_later_field(source, number, place, width)
                   : (ulna_flat_vector){(const uint8_t *)words + place.offset, 1, width};
    }
}

ulna_tflite_options ulna_delegate_options(const parameter_source *source) {
    return (ulna_tflite_options){read_option, source};
}

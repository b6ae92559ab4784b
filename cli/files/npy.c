/* Reading and writing .npy files: a magic string, a version, a header's length, the header (a
 * Python dictionary of descr, fortran_order and shape), and the elements. */
#include "files/npy.h"

#include <string.h>

#include "tensors.h"
#include "terminal.h"

static const char magic[] = "\x93NUMPY";

enum {
    MAGIC_SIZE = sizeof magic - 1,
    LENGTH_OFFSET = MAGIC_SIZE + 2,
    NEWEST_VERSION = 3,
    DATA_ALIGNMENT = 64,
    NATIVE_ORDER = G_BYTE_ORDER == G_LITTLE_ENDIAN ? '<' : '>',
    FOREIGN_ORDER = G_BYTE_ORDER == G_LITTLE_ENDIAN ? '>' : '<',
};

/* A kind, then a size in bytes. */
static const char *const type_codes[ULNA_TYPE_COUNT] = {
    [ULNA_FLOAT16] = "f2", [ULNA_FLOAT32] = "f4", [ULNA_FLOAT64] = "f8", [ULNA_BOOL] = "b1",
    [ULNA_INT8] = "i1",    [ULNA_INT16] = "i2",   [ULNA_INT32] = "i4",   [ULNA_INT64] = "i8",
    [ULNA_UINT8] = "u1",   [ULNA_UINT16] = "u2",  [ULNA_UINT32] = "u4",  [ULNA_UINT64] = "u8",
};

typedef struct storage {
    size_t element_size;
    bool is_swapped;
    bool is_column_major;
} storage;

bool ulna_cli_is_npy(const uint8_t *bytes, size_t size) {
    return size >= MAGIC_SIZE && memcmp(bytes, magic, MAGIC_SIZE) == 0;
}

/* The first group of `value_pattern` after the key, or null. */
static char *find_entry(const char *header, const char *key, const char *value_pattern) {
    g_autofree char *pattern = g_strdup_printf("['\"]%s['\"]\\s*:\\s*%s", key, value_pattern);
    g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_RAW, 0, nullptr);
    g_autoptr(GMatchInfo) match = nullptr;
    return g_regex_match(regex, header, 0, &match) ? g_match_info_fetch(match, 1) : nullptr;
}

static bool parse_type(const char *description, ulna_type *type, storage *stored, GError **error) {
    const char *code = description + strspn(description, "<>|=");
    for (*type = 0; *type < ULNA_TYPE_COUNT; (*type)++) {
        if (g_strcmp0(type_codes[*type], code) == 0) {
            stored->element_size = (size_t)g_ascii_digit_value(code[1]);
            stored->is_swapped = description[0] == FOREIGN_ORDER;
            return true;
        }
    }
    return ulna_cli_fail(error, "its type '%s' is not a real number, an integer or a Boolean",
                         description);
}

static bool parse_shape(const char *tuple, ulna_shape *shape, GError **error) {
    /* Python 2 wrote an L after long integers. */
    g_auto(GStrv) dims = g_strsplit_set(tuple, ", L", -1);
    shape->rank = 0;
    for (char **dim = dims; *dim; dim++) {
        if (**dim == '\0')
            continue;
        if (shape->rank == ULNA_MAX_RANK)
            return ulna_cli_fail(error, "it has more than %d dimensions", ULNA_MAX_RANK);
        if (!g_ascii_string_to_signed(*dim, 10, 0, G_MAXINT64, &shape->dims[shape->rank++],
                                      nullptr))
            return ulna_cli_fail(error, "its shape (%s) is damaged", tuple);
    }
    return true;
}

static bool parse_header(const char *header, ulna_tensor *tensor, storage *stored, GError **error) {
    g_autofree char *description = find_entry(header, "descr", "['\"]([^'\"]+)['\"]");
    g_autofree char *order = find_entry(header, "fortran_order", "(True|False)");
    g_autofree char *tuple = find_entry(header, "shape", "\\(([^)]*)\\)");
    if (!description || !order || !tuple)
        return ulna_cli_fail(error, "its header is damaged, or describes records and not numbers");
    stored->is_column_major = strcmp(order, "True") == 0;
    return parse_type(description, &tensor->type, stored, error) &&
           parse_shape(tuple, &tensor->shape, error);
}

static size_t column_major_index(const ulna_shape *shape, size_t row_major_index) {
    size_t index = 0;
    for (int32_t axis = shape->rank - 1; axis >= 0; axis--) {
        size_t length = (size_t)shape->dims[axis];
        index = index * length + row_major_index % length;
        row_major_index /= length;
    }
    return index;
}

static void copy_elements(const uint8_t *elements, const storage *stored,
                          const ulna_tensor *tensor) {
    size_t size = stored->element_size;
    uint8_t *next = tensor->data;
    for (size_t i = 0, count = ulna_shape_count(&tensor->shape); i < count; i++) {
        size_t index = stored->is_column_major ? column_major_index(&tensor->shape, i) : i;
        for (size_t byte = 0; byte < size; byte++) {
            uint8_t value = elements[index * size + (stored->is_swapped ? size - 1 - byte : byte)];
            *next++ = tensor->type == ULNA_BOOL ? value != 0 : value;
        }
    }
}

static bool check_data_size(const ulna_tensor *tensor, size_t element_size, size_t size,
                            GError **error) {
    /* In floating point, where a damaged shape cannot wrap round to the right size. */
    double needed = (double)element_size;
    for (int32_t axis = 0; axis < tensor->shape.rank; axis++)
        needed *= (double)tensor->shape.dims[axis];
    return needed == (double)size ||
           ulna_cli_fail(error, "the file is %s: %s%s takes %.0f bytes, and it has %zu",
                         needed > (double)size ? "cut short" : "too long",
                         ulna_type_name(tensor->type), ulna_shape_format(&tensor->shape).text,
                         needed, size);
}

bool ulna_cli_decode_npy(const uint8_t *bytes, size_t size, ulna_tensor *tensor, GError **error) {
    unsigned version = size > MAGIC_SIZE ? bytes[MAGIC_SIZE] : 1;
    if (version < 1 || version > NEWEST_VERSION)
        return ulna_cli_fail(error, "version %u of the .npy format is unknown", version);
    size_t header_offset = LENGTH_OFFSET + (version == 1 ? sizeof(uint16_t) : sizeof(uint32_t));
    size_t header_size = 0;
    for (size_t offset = MIN(size, header_offset); offset > LENGTH_OFFSET; offset--)
        header_size = header_size << 8 | bytes[offset - 1];
    if (size < header_offset || size - header_offset < header_size)
        return ulna_cli_fail(error, "the file is cut short within its header");

    g_autofree char *header = g_strndup((const char *)bytes + header_offset, header_size);
    size_t data_offset = header_offset + header_size;
    storage stored = {};
    if (!parse_header(header, tensor, &stored, error) ||
        !check_data_size(tensor, stored.element_size, size - data_offset, error) ||
        !ulna_cli_allocate(tensor, error))
        return false;
    copy_elements(bytes + data_offset, &stored, tensor);
    return true;
}

static GString *encode_header(const char *type_code, const ulna_shape *shape) {
    enum { HEADER_OFFSET = LENGTH_OFFSET + sizeof(uint16_t) };
    GString *file = g_string_new(magic);
    g_string_append_len(file, "\1\0\0\0", HEADER_OFFSET - MAGIC_SIZE);
    g_string_append_printf(file, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                           NATIVE_ORDER, type_code);
    for (int32_t axis = 0; axis < shape->rank; axis++)
        g_string_append_printf(file, "%" G_GINT64_FORMAT ",", shape->dims[axis]);
    g_string_append(file, ")}");
    while ((file->len + 1) % DATA_ALIGNMENT != 0)
        g_string_append_c(file, ' ');
    g_string_append_c(file, '\n');
    uint16_t header_size = GUINT16_TO_LE(file->len - HEADER_OFFSET);
    memcpy(file->str + LENGTH_OFFSET, &header_size, sizeof header_size);
    return file;
}

GString *ulna_cli_encode_npy(const ulna_tensor *tensor) {
    const char *type_code = type_codes[tensor->type];
    GString *file = encode_header(type_code ? type_code : type_codes[ULNA_FLOAT32], &tensor->shape);
    if (type_code)
        return g_string_append_len(file, tensor->data, (gssize)ulna_tensor_size(tensor));
    for (size_t i = 0, count = ulna_shape_count(&tensor->shape); i < count; i++) {
        float value = (float)ulna_tensor_get(tensor, i);
        g_string_append_len(file, (const char *)&value, sizeof value);
    }
    return file;
}

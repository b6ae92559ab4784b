/* Reading and writing ExecuteNetwork's tensor files. */
#include "tensor_files.h"

#include <math.h>
#include <string.h>

#include "armnn/text.h"
#include "files/npy.h"
#include "files/writing.h"
#include "tensors.h"
#include "terminal.h"

/* Arm NN's own, and those that spreadsheets and printed arrays add. */
static const char SEPARATORS[] = " \t\r\n,:;[]\"";

static ulna_tensor as_stored(const ulna_tensor *tensor) {
    ulna_tensor stored = *tensor;
    stored.quantization = (ulna_quantization){};
    return stored;
}

/* ---- Text ---- */

/* The end of the number that starts here, or null if it is some other word. */
static const char *scan_number(const char *word, double *number) {
    char *end = nullptr;
    *number = g_ascii_strtod(word, &end);
    return end != word && strchr(SEPARATORS, *end) ? end : nullptr;
}

/* Files that -w wrote begin with the tensor's name and, lately, its type, up to a colon. */
static const char *skip_heading(const char *text, const char *name) {
    const char *colon = g_strstr_len(text, (gssize)strcspn(text, "\n"), ": ");
    double number = 0;
    if (!colon || (g_str_has_prefix(text, name) && text + strlen(name) == colon))
        return colon ? colon : text;
    for (const char *next = text; next && next < colon;) {
        next = scan_number(next + strspn(next, SEPARATORS), &number);
        if (!next)
            return colon;
    }
    return text;
}

static bool refuse_word(const char *text, const char *word, GError **error) {
    enum { LONGEST_SHOWN = 40 };
    size_t line = 1;
    for (; text < word; text++)
        line += *text == '\n';
    g_autofree char *shown =
        g_utf8_make_valid(word, (gssize)MIN(strcspn(word, SEPARATORS), LONGEST_SHOWN));
    return ulna_cli_fail(error, "line %zu: \"%s\" is not a number; the file must hold only numbers",
                         line, shown);
}

/* As NumPy's savetxt writes one. A spreadsheet's #DIV/0! is none. */
static bool is_comment(const char *word) {
    return word[0] == '#' && g_ascii_isspace(word[1]);
}

/* Gives a float64 vector. */
static bool parse_text(const char *text, ulna_tensor *numbers, GError **error) {
    g_autoptr(GArray) found = g_array_new(true, false, sizeof(double));
    const char *next = is_comment(text) ? text : skip_heading(text, numbers->name);
    for (next += strspn(next, SEPARATORS); *next; next += strspn(next, SEPARATORS)) {
        double number = 0;
        const char *end =
            is_comment(next) ? next + strcspn(next, "\r\n") : scan_number(next, &number);
        if (!end)
            return refuse_word(text, next, error);
        if (!is_comment(next))
            g_array_append_val(found, number);
        next = end;
    }
    numbers->type = ULNA_FLOAT64;
    numbers->shape = (ulna_shape){1, {found->len}};
    numbers->data = g_array_free(g_steal_pointer(&found), false);
    return true;
}

static bool decode_text(const char *bytes, size_t size, ulna_tensor *numbers, GError **error) {
    static const char MARK[] = "\xEF\xBB\xBF";
    bool is_wide = g_str_has_prefix(bytes, "\xFF\xFE") || g_str_has_prefix(bytes, "\xFE\xFF");
    g_autofree char *converted =
        is_wide ? g_convert(bytes, (gssize)size, "UTF-8", "UTF-16", nullptr, &size, error)
                : nullptr;
    const char *text = is_wide ? converted : bytes;
    if (!text)
        return false;
    if (strlen(text) != size)
        return ulna_cli_fail(error, "it is neither text nor a .npy file");
    return parse_text(g_str_has_prefix(text, MARK) ? text + strlen(MARK) : text, numbers, error);
}

/* ---- Reading ---- */

static bool settle_shape(ulna_tensor *tensor, const ulna_shape *stated, GError **error) {
    if (tensor->shape.rank == ULNA_UNKNOWN && !stated)
        return ulna_cli_fail(error, "\"%s\" has no set shape; give -s", tensor->name);
    if (tensor->shape.rank == ULNA_UNKNOWN)
        tensor->shape = *stated;
    bool is_alike = stated && stated->rank == tensor->shape.rank;
    for (int32_t axis = 0; axis < tensor->shape.rank; axis++) {
        int64_t *size = &tensor->shape.dims[axis];
        *size = *size != ULNA_UNKNOWN ? *size : is_alike ? stated->dims[axis] : 1;
        if (is_alike && *size != stated->dims[axis])
            return ulna_cli_fail(
                error, "its shape is %s, but axis %d of \"%s\" has size %" G_GINT64_FORMAT,
                ulna_shape_format(stated).text, axis, tensor->name, *size);
    }
    return true;
}

static bool store_numbers(const ulna_tensor *numbers, bool are_real, const ulna_tensor *tensor,
                          GError **error) {
    /* Past this a double skips integers. */
    const double largest_exact = 0x1p53;
    bool quantizes = are_real && tensor->quantization.count > 0;
    const ulna_tensor target = quantizes ? *tensor : as_stored(tensor);
    size_t count = ulna_shape_count(&tensor->shape);
    if (numbers->type == tensor->type && !quantizes) {
        if (count > 0)
            memcpy(tensor->data, numbers->data, ulna_tensor_size(tensor));
        return true;
    }
    bool must_be_exact = !quantizes && !ulna_cli_is_float(tensor->type);
    for (size_t i = 0; i < count; i++) {
        double number = ulna_tensor_get(numbers, i);
        ulna_tensor_set(&target, i, number);
        if (must_be_exact &&
            (ulna_tensor_get(&target, i) != number || fabs(number) >= largest_exact))
            return ulna_cli_fail(error, "number %zu is %.9g, which does not suit %s%s", i + 1,
                                 number, ulna_type_name(tensor->type),
                                 tensor->quantization.count ? "; for real numbers give -q" : "");
    }
    return true;
}

static bool fill(const char *bytes, size_t size, bool are_real, ulna_tensor *tensor,
                 GError **error) {
    ulna_tensor numbers = {.name = tensor->name};
    bool is_npy = ulna_cli_is_npy((const uint8_t *)bytes, size);
    bool done = is_npy ? ulna_cli_decode_npy((const uint8_t *)bytes, size, &numbers, error)
                       : decode_text(bytes, size, &numbers, error);
    done = done && settle_shape(tensor, is_npy ? &numbers.shape : nullptr, error);
    if (done && ulna_shape_count(&numbers.shape) != ulna_shape_count(&tensor->shape))
        done =
            ulna_cli_fail(error, "it holds %zu numbers, but \"%s\" has the shape %s and needs %zu",
                          ulna_shape_count(&numbers.shape), tensor->name,
                          ulna_shape_format(&tensor->shape).text, ulna_shape_count(&tensor->shape));
    done = done && ulna_cli_allocate(tensor, error) &&
           store_numbers(&numbers, are_real, tensor, error);
    g_free(numbers.data);
    return done;
}

bool ulna_cli_read_tensor(const char *path, bool are_real, ulna_tensor *tensor, GError **error) {
    tensor->data = nullptr;
    if (!path)
        return settle_shape(tensor, nullptr, error) && ulna_cli_allocate(tensor, error);
    g_autofree char *bytes = nullptr;
    size_t size = 0;
    if (!g_file_get_contents(path, &bytes, &size, error))
        return false;
    bool done = fill(bytes, size, are_real, tensor, error);
    g_prefix_error(error, "%s: ", path);
    return done;
}

/* ---- Writing ---- */

/* A file keeps every bit of a float, and the terminal shows Arm NN's six decimals. */
static void append_numbers(GString *text, const ulna_tensor *tensor, bool is_exact) {
    const ulna_tensor stored = as_stored(tensor);
    for (size_t i = 0, count = ulna_shape_count(&tensor->shape); i < count; i++) {
        double number = ulna_tensor_get(&stored, i);
        if (tensor->type == ULNA_INT64)
            g_string_append_printf(text, "%" G_GINT64_FORMAT " ",
                                   ((const int64_t *)stored.data)[i]);
        else if (!ulna_cli_is_float(tensor->type))
            g_string_append_printf(text, "%.0f ", number);
        else if (is_exact)
            g_string_append_printf(text, "%.*g ", tensor->type == ULNA_FLOAT64 ? 17 : 9, number);
        else
            g_string_append_printf(text, "%f ", number);
    }
}

static GString *encode_text(const ulna_tensor *tensor) {
    g_autofree char *name = g_strdelimit(g_strdup(tensor->name), "\r\n", ' ');
    GString *text = g_string_new(name);
    /* The first colon before a space ends the heading. */
    g_string_replace(text, ": ", ":_", 0);
    g_string_append_printf(text, ", %s : ", ulna_armnn_type_name(tensor));
    append_numbers(text, tensor, true);
    return text;
}

bool ulna_cli_write_tensor(const char *path, const ulna_tensor *tensor, GError **error) {
    bool is_npy = g_str_has_suffix(path, ".npy") || g_str_has_suffix(path, ".numpy");
    g_autoptr(GString) contents = is_npy ? ulna_cli_encode_npy(tensor) : encode_text(tensor);
    return ulna_cli_write_file(path, contents->str, (gssize)contents->len, error);
}

void ulna_cli_print_tensor(const ulna_tensor *tensor) {
    g_autoptr(GString) numbers = g_string_new(nullptr);
    append_numbers(numbers, tensor, false);
    ulna_cli_say("%s: %s", tensor->name, numbers->str);
}

/* Making and printing JSON. */
#include "json.h"

#include <math.h>
#include <stdlib.h>

#include "files/writing.h"
#include "terminal.h"

/* Twelve digits give back any float32, and any time of under 1000 seconds to the nanosecond. */
enum { STYLE = JSON_ENSURE_ASCII | JSON_REAL_PRECISION(12) | JSON_INDENT(2) };

json_t *ulna_cli_json_text(const char *bytes) {
    g_autofree char *text = bytes ? g_utf8_make_valid(bytes, -1) : nullptr;
    return text ? json_string(text) : json_null();
}

json_t *ulna_cli_json_real(double number) {
    return isfinite(number) ? json_real(number) : json_null();
}

json_t *ulna_cli_json_count(uint64_t count) {
    return json_integer((json_int_t)count);
}

json_t *ulna_cli_json_list(json_t *object, const char *key) {
    json_t *list = json_array();
    json_object_set_new(object, key, list);
    return list;
}

static json_t *json_shape(const ulna_shape *shape) {
    json_t *sizes = shape->rank == ULNA_UNKNOWN ? json_null() : json_array();
    for (int32_t axis = 0; axis < shape->rank; axis++)
        json_array_append_new(sizes, shape->dims[axis] == ULNA_UNKNOWN
                                         ? json_null()
                                         : json_integer(shape->dims[axis]));
    return sizes;
}

static json_t *json_quantization(const ulna_quantization *quantization) {
    json_t *object = json_object();
    json_t *scales = ulna_cli_json_list(object, "scales");
    json_t *zero_points = ulna_cli_json_list(object, "zero_points");
    for (size_t i = 0; i < quantization->count; i++) {
        json_array_append_new(scales, ulna_cli_json_real(quantization->scales[i]));
        json_array_append_new(zero_points, json_integer(quantization->zero_points[i]));
    }
    if (quantization->count > 1)
        json_object_set_new(object, "axis", json_integer(quantization->axis));
    return object;
}

json_t *ulna_cli_json_tensor(const ulna_tensor *tensor) {
    json_t *object = json_pack("{s:o, s:s, s:o}", "name", ulna_cli_json_text(tensor->name), "type",
                               ulna_type_name(tensor->type), "shape", json_shape(&tensor->shape));
    if (tensor->quantization.count)
        json_object_set_new(object, "quantization", json_quantization(&tensor->quantization));
    return object;
}

void ulna_cli_json_print(const json_t *value) {
    json_dumpf(value, stdout, STYLE);
    putchar('\n');
}

bool ulna_cli_json_save(const json_t *value, const char *path, GError **error) {
    char *text = json_dumps(value, STYLE);
    bool done = text ? ulna_cli_write_file(path, text, -1, error)
                     : ulna_cli_fail(error, "not enough memory to write %s", path);
    free(text);
    return done;
}

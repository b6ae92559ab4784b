/* Showing and classifying a run's outputs. */
#include "results.h"

#include <math.h>

#include "files/labels.h"
#include "tensors.h"
#include "terminal.h"

enum { MOST_VALUES_SHOWN = 12, TOP_CLASSES = 5 };

static json_t *report_output(const ulna_tensor *output) {
    size_t count = ulna_shape_count(&output->shape);
    value_summary summary = ulna_cli_summarize(output);
    json_t *entry = ulna_cli_json_tensor(output);
    json_object_set_new(entry, "min", ulna_cli_json_real(summary.lowest));
    json_object_set_new(entry, "max", ulna_cli_json_real(summary.highest));
    json_object_set_new(entry, "nan_count", ulna_cli_json_count(summary.nan_count));
    g_autoptr(GString) text = g_string_new(count ? nullptr : " empty");
    if (count > MOST_VALUES_SHOWN) {
        g_string_append_printf(text, " from %g to %g", summary.lowest, summary.highest);
        if (summary.nan_count)
            g_string_append_printf(text, ", and %zu NaN", summary.nan_count);
    } else {
        json_t *values = ulna_cli_json_list(entry, "values");
        for (size_t i = 0; i < count; i++) {
            g_string_append_printf(text, " %g", ulna_tensor_get(output, i));
            json_array_append_new(values, ulna_cli_json_real(ulna_tensor_get(output, i)));
        }
    }
    g_autofree char *tensor = ulna_cli_describe_tensor(output);
    ulna_cli_say("Output %s:%s", tensor, text->str);
    return entry;
}

void ulna_cli_report_outputs(const ulna_session *session, json_t *report) {
    json_t *outputs = ulna_cli_json_list(report, "outputs");
    const ulna_tensor *output = nullptr;
    for (size_t index = 0; (output = ulna_session_output(session, index)); index++)
        json_array_append_new(outputs, report_output(output));
}

/* The first axis is a batch, and at most one other is longer than 1. Returns 0 for other shapes. */
static size_t count_classes(const ulna_shape *shape) {
    int64_t classes = 1;
    for (int32_t axis = shape->rank > 1 ? 1 : 0; axis < shape->rank; axis++) {
        if (classes != 1 && shape->dims[axis] != 1)
            return 0;
        classes *= shape->dims[axis];
    }
    return (size_t)classes;
}

typedef struct scored_class {
    size_t index;
    double score;
} scored_class;

/* The highest score first and NaN last; the sort is stable, so a tie goes to the lower index. */
static int compare_scores(const void *first, const void *second) {
    double left = fmax(((const scored_class *)first)->score, -INFINITY);
    double right = fmax(((const scored_class *)second)->score, -INFINITY);
    return (left < right) - (left > right);
}

static json_t *report_top_classes(const ulna_tensor *output, size_t row, const GPtrArray *names) {
    g_autoptr(GArray) classes = g_array_new(false, false, sizeof(scored_class));
    for (size_t i = 0; i < names->len; i++) {
        scored_class entry = {i, ulna_tensor_get(output, row * names->len + i)};
        g_array_append_val(classes, entry);
    }
    g_array_sort(classes, compare_scores);
    json_t *top = json_array();
    for (guint rank = 0; rank < MIN(classes->len, (guint)TOP_CLASSES); rank++) {
        const scored_class *entry = &g_array_index(classes, scored_class, rank);
        const char *name = names->pdata[entry->index];
        ulna_cli_say("%9.4f  %s (class %zu)", entry->score, name ? name : "no label", entry->index);
        json_array_append_new(
            top, json_pack("{s:o, s:o, s:o}", "class", ulna_cli_json_count(entry->index), "label",
                           ulna_cli_json_text(name), "score", ulna_cli_json_real(entry->score)));
    }
    return top;
}

bool ulna_cli_report_classes(const ulna_session *session, char *const *labels, json_t *report,
                             GError **error) {
    g_autoptr(GString) shapes = g_string_new(nullptr);
    const ulna_tensor *output = nullptr;
    for (size_t index = 0; (output = ulna_session_output(session, index)); index++) {
        g_string_append_printf(shapes, " %s", ulna_shape_format(&output->shape).text);
        g_autoptr(GPtrArray) names = ulna_cli_name_classes(labels, count_classes(&output->shape));
        if (!names)
            continue;
        size_t rows = ulna_shape_count(&output->shape) / names->len;
        json_t *items = ulna_cli_json_list(report, "top_classes");
        for (size_t row = 0; row < rows; row++) {
            if (rows == 1)
                ulna_cli_say("Top classes:");
            else
                ulna_cli_say("Top classes of item %zu:", row);
            json_array_append_new(items, report_top_classes(output, row, names));
        }
        return true;
    }
    return ulna_cli_fail(error,
                         "the %u labels fit none of the outputs:%s. Each class needs a line, a "
                         "background class too, and no index may repeat",
                         g_strv_length((char **)labels), shapes->str);
}

/* Launching the layers that blend an element with its neighbours: resizes, running sums and local
 * normalisation. */
#include <string.h>

#include "backends/opencl/compiler.h"
#include "ops/checks.h"
#include "ops/taps.h"
#include "ops/walk.h"

enum { AXES = 3, MOST_TAPS = 1 << 24 };

static const char *const ENDINGS[AXES] = {"Z", "Y", "X"};

static bool is_resized(const ulna_node *node, int32_t axis) {
    const ulna_resize_axis along = ulna_resize_axis_of(node, axis);
    return along.input != along.output || along.extent != (double)along.output;
}

/* One past the last axis that changes. The kernel's three axes end there. */
static int32_t end_of_resized(const ulna_node *node) {
    int32_t end = ulna_input(node, 0)->shape.rank;
    while (end > 0 && !is_resized(node, end - 1)) {
        end--;
    }
    return end;
}

const char *ulna_cl_resize_refuses(const ulna_node *node) {
    const int32_t end = end_of_resized(node);
    for (int32_t axis = 0; axis < end; axis++) {
        const ulna_resize_axis along = ulna_resize_axis_of(node, axis);
        if (axis<end - AXES ? is_resized(node, axis)
                            : (double)along.most_taps *(double)along.output>(double) MOST_TAPS) {
            return "opencl resizes up to three neighbouring axes, with up to 2^24 taps along each";
        }
    }
    return node->attributes.resize.interpolation == ULNA_INTERPOLATE_NEAREST
               ? nullptr
               : ulna_cl_float_refuses(ulna_input(node, 0));
}

typedef struct entry {
    int32_t offset;
    float weight;
} entry;

/* Lists as many taps for each place as any has, and returns that number. `entries` may be null. */
static size_t list_taps(ulna_cl_compiler *compiler, int32_t axis, size_t each, entry *entries) {
    const ulna_node *node = compiler->node;
    if (axis < 0) {
        if (entries != nullptr) {
            *entries = (entry){0, 1};
        }
        return 1;
    }
    const ulna_shape *shape = &ulna_input(node, 0)->shape;
    const ulna_resize_axis along = ulna_resize_axis_of(node, axis);
    const int64_t stride = (int64_t)ulna_shape_span(shape, axis + 1, shape->rank);
    ulna_tap *taps = ulna_cl_temporary(compiler, along.most_taps, sizeof *taps);
    size_t most = 1;
    for (int64_t place = 0; taps != nullptr && place < along.output; place++) {
        const size_t count = ulna_resize_taps(&along, place, taps);
        most = ulna_max_size(most, count);
        for (size_t tap = 0; entries != nullptr && tap < count; tap++) {
            entries[(size_t)place * each + tap] =
                (entry){(int32_t)(taps[tap].place * stride), (float)taps[tap].weight};
        }
    }
    return most;
}

void ulna_cl_compile_resize(ulna_cl_compiler *compiler) {
    const ulna_node *node = compiler->node;
    const ulna_shape *x = &ulna_input(node, 0)->shape;
    const ulna_tensor *y = ulna_output(node, 0);
    const int32_t end = end_of_resized(node);
    const int64_t inner = (int64_t)ulna_shape_span(x, end, x->rank);
    const ulna_cl_operand input = ulna_cl_input(compiler, node->inputs[0]);
    ulna_cl_begin(compiler, "resize", ulna_cl_width(inner, input.encoding.type));
    size_t taps[AXES];
    size_t starts[AXES + 1] = {};
    for (int32_t index = 0; index < AXES; index++) {
        const int32_t axis = end - AXES + index;
        const int64_t places = axis < 0 ? 1 : y->shape.dims[axis];
        taps[index] = list_taps(compiler, axis, 0, nullptr);
        starts[index + 1] = starts[index] + (size_t)places * taps[index];
        ulna_cl_divisor(compiler, ulna_cl_join("OUTPUT", ENDINGS[index]).text, places);
        (taps[index] <= 4 ? ulna_cl_macro : ulna_cl_integer)(
            compiler, ulna_cl_join("TAPS", ENDINGS[index]).text, (int64_t)taps[index]);
    }
    entry *entries = ulna_cl_temporary(compiler, starts[AXES], sizeof *entries);
    for (int32_t index = 0; entries != nullptr && index < AXES; index++) {
        list_taps(compiler, end - AXES + index, taps[index], entries + starts[index]);
    }
    const bool is_copy = node->attributes.resize.interpolation == ULNA_INTERPOLATE_NEAREST;
    ulna_cl_macro(compiler, "IS_COPY", is_copy);
    ulna_cl_divisor(compiler, "INNER", inner);
    ulna_cl_integer(compiler, "OUTER_STEP",
                    (int64_t)ulna_shape_span(x, end < AXES ? 0 : end - AXES, x->rank));
    ulna_cl_read(compiler, "INPUT", input);
    ulna_cl_read(compiler, "TAPS", ulna_cl_table(compiler, ULNA_INT32, entries, 2 * starts[AXES]));
    ulna_cl_chain chain = ulna_cl_chain_begin(compiler, "finish", "RESULT",
                                              is_copy ? &input.encoding : y, node->outputs[0]);
    ulna_cl_chain_convert(compiler, &chain, y);
    ulna_cl_chain_store(compiler, &chain);
    ulna_cl_end_items(compiler, ulna_cl_resize_source,
                      (int64_t)ulna_shape_count(&y->shape) / compiler->width);
}

static ulna_lines lines_to_cumulate(const ulna_node *node) {
    const ulna_shape *shape = &ulna_input(node, 0)->shape;
    const int32_t axis = ulna_axis(ulna_list_of(node, 1).values[0], shape->rank);
    return ulna_lines_through(shape, axis, axis);
}

const char *ulna_cl_cumulate_refuses(const ulna_node *node) {
    return lines_to_cumulate(node).length <= ULNA_CL_MOST_TURNS
               ? nullptr
               : "opencl cumulates only lines of up to 2^16 elements";
}

void ulna_cl_compile_cumulate(ulna_cl_compiler *compiler) {
    const ulna_node *node = compiler->node;
    const ulna_tensor *x = ulna_input(node, 0);
    const ulna_lines lines = lines_to_cumulate(node);
    const bool is_whole = ulna_is_plain_integer(x) && ulna_is_plain_integer(ulna_output(node, 0));
    ulna_cl_begin(compiler, "cumulate", 1);
    ulna_cl_macro(compiler, "IS_WHOLE", is_whole);
    ulna_cl_macro_text(compiler, "NUMBER_TYPE", is_whole ? "long" : "float");
    ulna_cl_integer(compiler, "IS_PRODUCT", node->attributes.cumulate.product);
    ulna_cl_integer(compiler, "IS_EXCLUSIVE", node->attributes.cumulate.exclusive);
    ulna_cl_integer(compiler, "IS_REVERSE", node->attributes.cumulate.reverse);
    ulna_cl_integer(compiler, "LENGTH", (int64_t)lines.length);
    ulna_cl_integer(compiler, "INNER", (int64_t)lines.stride);
    ulna_cl_read(compiler, "INPUT", ulna_cl_input(compiler, node->inputs[0]));
    ulna_cl_finish(compiler, node->outputs[0]);
    ulna_cl_end_items(compiler, ulna_cl_cumulate_source, (int64_t)lines.count);
}

const char *ulna_cl_local_normalize_refuses(const ulna_node *node) {
    return node->attributes.local_normalize.spatial && ulna_input(node, 0)->shape.rank > AXES + 2
               ? "opencl normalises over up to three spatial axes"
               : nullptr;
}

void ulna_cl_compile_local_normalize(ulna_cl_compiler *compiler) {
    const ulna_node *node = compiler->node;
    const ulna_local_normalize_attributes *window = &node->attributes.local_normalize;
    const ulna_shape *shape = &ulna_input(node, 0)->shape;
    const int32_t end = shape->rank - window->spatial;
    ulna_cl_begin(compiler, "local_normalize", 1);
    for (int32_t index = 0; index < AXES; index++) {
        const int32_t axis = end - AXES + index;
        const bool is_summed = window->spatial ? axis > 0 : axis == end - 1;
        ulna_cl_integer(compiler, ulna_cl_join("SIZE", ENDINGS[index]).text,
                        is_summed ? shape->dims[axis] : 1);
    }
    ulna_cl_integer(compiler, "INNER", (int64_t)ulna_shape_span(shape, end, shape->rank));
    ulna_cl_integer(compiler, "BEFORE", window->before);
    ulna_cl_integer(compiler, "AFTER", window->after);
    ulna_cl_float(compiler, "OFFSET", window->bias);
    ulna_cl_float(compiler, "ALPHA", window->alpha);
    ulna_cl_float(compiler, "BETA", window->beta);
    ulna_cl_read(compiler, "INPUT", ulna_cl_input(compiler, node->inputs[0]));
    ulna_cl_finish(compiler, node->outputs[0]);
    ulna_cl_end_items(compiler, ulna_cl_local_normalize_source, (int64_t)ulna_shape_count(shape));
}

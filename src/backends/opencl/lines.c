/* Launching what folds the lines of a tensor: reductions, softmax and normalisations. */
#include "backends/opencl/compiler.h"
#include "ops/checks.h"
#include "ops/reduce.h"
#include "ops/walk.h"

/* As kernels/lines.cl names them. */
typedef enum fold {
    SUM,
    PRODUCT,
    MINIMUM,
    MAXIMUM,
    PLACE_OF_EXTREME,
    SOFTMAX,
    VARIANCE,
    SQUARES,
    RANGE
} fold;

enum {
    GROUP_SIZE = 256,
    MOST_FOLD_SIZE = 16,
    ITEMS_A_UNIT = 1024,
    MOST_STEPS = 64,
    STEPS_A_PART = 16,
    MOST_PARTS = 2048
};

typedef struct folding {
    const char *name;
    fold fold;
    ulna_cl_operand input;
    ulna_lines lines;
    bool is_whole; /* the stored integers are folded, less their zero point */
    float factor;
    /* Adds the rest to the last launch, and stores its result. */
    void (*finish)(ulna_cl_compiler *compiler, const struct folding *self);
    const void *job;
} folding;

/* One of the launches that a folding takes. */
typedef struct pass {
    int64_t width;
    size_t parts;
    const ulna_cl_operand *earlier;
    size_t earlier_count;
    const ulna_cl_operand *later;
} pass;

static const char *identity_of(const folding *self, const char *type) {
    const bool is_long = type[0] == 'l';
    if (self->fold == MINIMUM) {
        return !self->is_whole ? "INFINITY" : is_long ? "LONG_MAX" : "INT_MAX";
    }
    if (self->fold == MAXIMUM || self->fold == SOFTMAX) {
        return !self->is_whole ? "-INFINITY" : is_long ? "LONG_MIN" : "INT_MIN";
    }
    return self->fold == PRODUCT ? "1" : "0";
}

static size_t power_of_two_from(size_t count) {
    size_t power = 1;
    while (power < count) {
        power *= 2;
    }
    return power;
}

/* The work-items of a group that share a line, if it takes so many lines side by side. */
static size_t share_group(size_t group, size_t items, size_t most_lines) {
    return ulna_max_size(group / ulna_min_size(power_of_two_from(items), most_lines), 1);
}

/* Enough work-items share a line to fill the device, and to read whole stretches of memory. */
static size_t count_threads(const ulna_cl_compiler *compiler, size_t items, size_t steps,
                            bool is_along, size_t group) {
    const size_t wanted =
        ulna_divide_up(compiler->device->info->compute_units * ITEMS_A_UNIT, items);
    const size_t most = is_along ? group : share_group(group, items, 8);
    const size_t threads = ulna_max_size(power_of_two_from(wanted), is_along ? 32 : 1);
    return ulna_min_size(ulna_min_size(threads, most), power_of_two_from(ulna_divide_up(steps, 4)));
}

static void add_pass(ulna_cl_compiler *compiler, const folding *self, const pass *launch) {
    static const char *const NAMES[] = {"THREADS", nullptr};
    const ulna_lines *lines = &self->lines;
    const bool is_along = lines->stride == 1;
    const bool fits_int =
        ulna_is_quantized(&self->input.encoding) && lines->length <= (size_t)INT32_MAX >> 16;
    const char *type = !self->is_whole ? "float" : fits_int ? "int" : "long";
    const size_t step = is_along ? (size_t)launch->width : 1;
    const size_t part_length = ulna_round_up(ulna_divide_up(lines->length, launch->parts), step);
    ulna_cl_begin(compiler, self->name, launch->width);
    ulna_cl_macro(compiler, "FOLD", self->fold);
    ulna_cl_macro(compiler, "ALONG", is_along);
    ulna_cl_macro(compiler, "IS_WHOLE", self->is_whole);
    ulna_cl_macro(compiler, "IS_MERGED", launch->earlier_count == 1);
    ulna_cl_macro(compiler, "READS_FOLDS", launch->earlier != nullptr);
    ulna_cl_macro(compiler, "WRITES_FOLDS", launch->later != nullptr);
    ulna_cl_macro_text(compiler, "NUMBER_TYPE", type);
    ulna_cl_macro_text(compiler, "IDENTITY", identity_of(self, type));
    ulna_cl_integer(compiler, "LINES", (int64_t)lines->count);
    ulna_cl_integer(compiler, "LENGTH", (int64_t)lines->length);
    ulna_cl_integer(compiler, "PART_LENGTH", (int64_t)part_length);
    ulna_cl_divisor(compiler, "INNER", (int64_t)lines->stride);
    ulna_cl_float(compiler, "FACTOR", self->factor);
    ulna_cl_read(compiler, "INPUT", self->input);
    if (self->fold == PLACE_OF_EXTREME) {
        ulna_cl_macro(compiler, "SEEKS_SMALLEST", compiler->node->attributes.arg_reduce.smallest);
        ulna_cl_macro(compiler, "LAST_WINS", compiler->node->attributes.arg_reduce.last_wins);
    }
    if (launch->earlier != nullptr) {
        ulna_cl_read(compiler, "EARLIER", *launch->earlier);
        ulna_cl_integer(compiler, "FOLD_COUNT", (int64_t)launch->earlier_count);
    }
    if (launch->later != nullptr) {
        ulna_cl_write(compiler, "LATER", *launch->later);
    } else {
        self->finish(compiler, self);
    }
    compiler->launch.setting_names = NAMES;
    const size_t folds = is_along ? 1 : (size_t)launch->width;
    const size_t items = lines->count / folds;
    const size_t steps = launch->earlier_count > 1 ? launch->earlier_count : part_length / step;
    for (size_t group = GROUP_SIZE; group > 0; group /= 2) {
        const size_t sharing =
            launch->parts > 1 && !is_along
                ? share_group(group, items, 32)
                : count_threads(compiler, items * launch->parts, steps, is_along, group);
        ulna_cl_offer(compiler,
                      (ulna_cl_choice){{(int32_t)sharing},
                                       group,
                                       {ulna_divide_up(items * sharing, group), launch->parts},
                                       1 / (double)group},
                      sharing == 1 ? 0 : folds * group * MOST_FOLD_SIZE);
    }
    ulna_cl_end(compiler, (const char *[]){ulna_cl_lines_source, nullptr});
}

/* Lines that are long and few are folded in parts, which a second launch merges. */
static void fold_lines(ulna_cl_compiler *compiler, const folding *self) {
    const ulna_lines *lines = &self->lines;
    const bool is_along = lines->stride == 1;
    const bool applies = self->fold >= SOFTMAX;
    const size_t across = self->fold == RANGE ? 1 : lines->stride;
    const int64_t width = is_along
                              ? ulna_cl_width((int64_t)lines->length, self->input.encoding.type)
                              : ulna_cl_width((int64_t)across, ULNA_FLOAT32);
    const int64_t last_width = is_along && !applies ? 1 : width;
    const size_t vectors = lines->count * lines->length / (size_t)width;
    const size_t items = is_along ? lines->count : lines->count / (size_t)width;
    const size_t threads = count_threads(compiler, items, vectors / items, is_along, GROUP_SIZE);
    if (vectors / items / threads <= MOST_STEPS ||
        items * threads >= compiler->device->info->compute_units * ITEMS_A_UNIT) {
        add_pass(compiler, self, &(pass){last_width, .parts = 1});
        return;
    }
    const size_t sharing = is_along ? GROUP_SIZE : share_group(GROUP_SIZE, items, 32);
    const size_t parts =
        (size_t)ulna_clamp((int64_t)(vectors / items / sharing / STEPS_A_PART), 2, MOST_PARTS);
    const ulna_cl_operand partial =
        ulna_cl_scratch(compiler, ULNA_UINT8, parts * lines->count * MOST_FOLD_SIZE);
    add_pass(compiler, self, &(pass){width, .parts = parts, .later = &partial});
    if (!applies) {
        add_pass(compiler, self,
                 &(pass){1, .parts = 1, .earlier = &partial, .earlier_count = parts});
        return;
    }
    const ulna_cl_operand merged =
        ulna_cl_scratch(compiler, ULNA_UINT8, lines->count * MOST_FOLD_SIZE);
    add_pass(compiler, self,
             &(pass){1, .parts = 1, .earlier = &partial, .earlier_count = parts, .later = &merged});
    add_pass(compiler, self,
             &(pass){width, .parts = parts, .earlier = &merged, .earlier_count = 1});
}

static folding folding_of(ulna_cl_compiler *compiler, const char *name, fold kind, int32_t first,
                          int32_t last) {
    const ulna_shape *shape = &ulna_input(compiler->node, 0)->shape;
    return (folding){
        name, kind, ulna_cl_input(compiler, compiler->node->inputs[0]),
        ulna_lines_through(shape, ulna_axis(first, shape->rank), ulna_axis(last, shape->rank)),
        .factor = 1};
}

static void finish_reduction(ulna_cl_compiler *compiler, const folding *self) {
    const ulna_node *node = compiler->node;
    const bool is_mean =
        node->op == ULNA_OP_REDUCE && node->attributes.reduce.reduction == ULNA_REDUCE_MEAN;
    const int64_t divisor = is_mean ? (int64_t)self->lines.length : 1;
    ulna_cl_integer(compiler, "DIVISOR", divisor);
    ulna_cl_float(compiler, "SUM_SCALE",
                  ulna_sum_scale(ulna_input(node, 0), ulna_output(node, 0), divisor));
    ulna_cl_finish(compiler, node->outputs[0]);
}

/* Copies the input so that the reduced axes come last. */
static ulna_cl_operand gather_axes(ulna_cl_compiler *compiler, uint32_t mask) {
    const ulna_cl_view view =
        ulna_cl_view_of(compiler, compiler->node->inputs[0], (ulna_cl_view_rules){});
    ulna_cl_view sorted = {view.operand, view.offset};
    for (uint32_t is_reduced = 0; is_reduced <= 1; is_reduced++) {
        for (int32_t axis = 0; axis < view.rank; axis++) {
            if ((mask >> axis & 1) == is_reduced) {
                sorted.axes[sorted.rank++] = view.axes[axis];
            }
        }
    }
    ulna_cl_operand copy = ulna_cl_scratch(compiler, view.operand.encoding.type,
                                           ulna_shape_count(&ulna_input(compiler->node, 0)->shape));
    copy.encoding = view.operand.encoding;
    ulna_cl_copy_view(compiler, sorted, copy);
    return copy;
}

void ulna_cl_compile_reduce(ulna_cl_compiler *compiler) {
    static const fold FOLDS[] = {SUM, SUM, PRODUCT, MINIMUM, MAXIMUM};
    const ulna_node *node = compiler->node;
    const ulna_tensor *x = ulna_input(node, 0);
    const ulna_tensor *y = ulna_output(node, 0);
    const size_t count = ulna_shape_count(&y->shape);
    const uint32_t mask = ulna_reduced_axes(node);
    folding self = {"reduce",
                    FOLDS[node->attributes.reduce.reduction],
                    ulna_cl_input(compiler, node->inputs[0]),
                    {count, ulna_shape_count(&x->shape) / count, 1},
                    .factor = 1,
                    .finish = finish_reduction};
    self.is_whole = (ulna_is_plain_integer(x) && ulna_is_plain_integer(y)) ||
                    (self.fold == SUM && ulna_sums_exactly(x, y));
    size_t runs = 0;
    bool is_in_run = false;
    for (int32_t axis = x->shape.rank - 1; axis >= 0; axis--) {
        const bool is_reduced = (mask >> axis & 1) != 0;
        if (x->shape.dims[axis] > 1) {
            runs += is_reduced && !is_in_run;
            is_in_run = is_reduced;
            self.lines.stride *= runs == 0 ? (size_t)x->shape.dims[axis] : 1;
        }
    }
    if (runs > 1) {
        self.input = gather_axes(compiler, mask);
        self.lines.stride = 1;
    }
    fold_lines(compiler, &self);
}

void ulna_cl_compile_arg_reduce(ulna_cl_compiler *compiler) {
    const int32_t axis = compiler->node->attributes.arg_reduce.axis;
    folding self = folding_of(compiler, "arg_reduce", PLACE_OF_EXTREME, axis, axis);
    self.is_whole = !ulna_is_float(&self.input.encoding);
    self.finish = finish_reduction;
    fold_lines(compiler, &self);
}

static void finish_softmax(ulna_cl_compiler *compiler, const folding *self) {
    (void)self;
    ulna_cl_macro(compiler, "IS_LOGARITHM", compiler->node->attributes.softmax.logarithm);
    ulna_cl_finish(compiler, compiler->node->outputs[0]);
}

void ulna_cl_compile_softmax(ulna_cl_compiler *compiler) {
    const ulna_softmax_attributes *softmax = &compiler->node->attributes.softmax;
    folding self = folding_of(compiler, "softmax", SOFTMAX, softmax->axis, softmax->axis);
    self.factor = softmax->beta;
    self.finish = finish_softmax;
    fold_lines(compiler, &self);
}

static void finish_normalization(ulna_cl_compiler *compiler, const folding *self) {
    (void)self;
    static const ulna_tensor FLOATS = {.type = ULNA_FLOAT32};
    const ulna_node *node = compiler->node;
    const ulna_tensor *output = ulna_output(node, 0);
    ulna_cl_macro(compiler, "IS_LENGTH",
                  node->attributes.normalize.normalization == ULNA_NORMALIZE_LENGTH);
    ulna_cl_float(compiler, "EPSILON", node->attributes.normalize.epsilon);
    ulna_cl_chain chain =
        ulna_cl_chain_begin(compiler, "finish", "RESULT", &FLOATS, node->outputs[0]);
    for (size_t index = 1; index < node->input_count; index++) {
        if (node->inputs[index] != nullptr) {
            ulna_cl_chain_binary(compiler, &chain, index == 1 ? ULNA_MULTIPLY : ULNA_ADD,
                                 ulna_cl_broadcast(compiler, node->inputs[index], &output->shape),
                                 &FLOATS);
        }
    }
    ulna_cl_chain_convert(compiler, &chain, output);
    ulna_cl_chain_store(compiler, &chain);
}

void ulna_cl_compile_normalize(ulna_cl_compiler *compiler) {
    const ulna_normalize_attributes *normalize = &compiler->node->attributes.normalize;
    folding self =
        folding_of(compiler, "normalize",
                   normalize->normalization == ULNA_NORMALIZE_VARIANCE ? VARIANCE : SQUARES,
                   normalize->first_axis, normalize->last_axis);
    self.finish = finish_normalization;
    fold_lines(compiler, &self);
}

static void finish_ranges(ulna_cl_compiler *compiler, const folding *self) {
    const ulna_cl_operand *results = self->job;
    ulna_cl_write(compiler, "OUTPUT", results[0]);
    ulna_cl_write(compiler, "RANGES", results[1]);
}

ulna_cl_operand ulna_cl_quantize_lines(ulna_cl_compiler *compiler, ulna_cl_operand input,
                                       int64_t lines, int64_t length, int64_t inner,
                                       ulna_cl_operand *scales) {
    const ulna_cl_operand results[] = {
        ulna_cl_scratch(compiler, ULNA_INT16, (size_t)(lines * length)),
        ulna_cl_scratch(compiler, ULNA_FLOAT32, (size_t)lines)};
    fold_lines(compiler, &(folding){"quantize",
                                    RANGE,
                                    input,
                                    {(size_t)lines, (size_t)length, (size_t)inner},
                                    .factor = 1,
                                    .finish = finish_ranges,
                                    .job = results});
    *scales = results[1];
    return results[0];
}

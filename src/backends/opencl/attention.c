/* Launching attention as one kernel. */
#include "backends/opencl/compiler.h"
#include "ops/checks.h"
#include "ops/products.h"

enum {
    MOST_DEPTH = 128,
    MOST_BETWEEN = 4,
    MOST_OPERANDS = 3,
    KEYS = 64,
    STAGES = 3,
    TILE_GROUP = 128,
    ITEMS_A_UNIT = 256
};

static bool takes_product(const ulna_node *node) {
    return ulna_input(node, 0)->type == ULNA_FLOAT32 && ulna_input(node, 1)->type == ULNA_FLOAT32 &&
           ulna_output(node, 0)->type == ULNA_FLOAT32 &&
           ulna_input(node, ULNA_PRODUCT_BIAS) == nullptr;
}

/* Exports guard against rows that are all masked by turning their NaN weights into 0. */
static bool zeroes_nan(const ulna_node *node) {
    return node->op == ULNA_OP_UNARY && node->attributes.unary.function == ULNA_REPLACE_NAN &&
           node->attributes.unary.alpha == 0;
}

static const ulna_node *past_chain(const void *user, const ulna_value **value) {
    const ulna_cl_compiler *compiler = user;
    const bool is_after_softmax = (*value)->producer->op == ULNA_OP_SOFTMAX;
    size_t operands = 0;
    for (size_t step = 0; step <= MOST_BETWEEN; step++) {
        const ulna_node *reader =
            ulna_free_reader(compiler->compilation, compiler->is_claimed, *value);
        if (reader == nullptr || !ulna_cl_is_elementwise(reader)) {
            return reader;
        }
        operands += reader->input_count - 1;
        if (operands > MOST_OPERANDS || (is_after_softmax && !zeroes_nan(reader)) ||
            ulna_output(reader, 0)->type != ULNA_FLOAT32 ||
            !ulna_same_shape(&ulna_output(reader, 0)->shape, &(*value)->tensor.shape)) {
            break;
        }
        *value = reader->outputs[0];
    }
    return nullptr;
}

bool ulna_cl_defer_attention(ulna_cl_compiler *compiler) {
    const ulna_node *first = compiler->node;
    const ulna_node *last =
        ulna_find_attention(first, &(ulna_attention_rules){takes_product, past_chain, compiler});
    if (last == nullptr || last->attributes.matmul.transpose_b ||
        ulna_output(first, 0)->shape.rank > 4 ||
        ulna_output(last, 0)->shape.rank != ulna_output(first, 0)->shape.rank) {
        return false;
    }
    const size_t depth = ulna_matmul_geometry_of(first).depth;
    bool is_taken =
        depth % 4 == 0 && depth <= MOST_DEPTH && ulna_matmul_geometry_of(last).columns == depth;
    for (const ulna_node *node = first; node != last; node = ulna_sole_reader(node->outputs[0])) {
        is_taken &= node->op != ULNA_OP_SOFTMAX || !node->attributes.softmax.logarithm;
    }
    for (const ulna_node *node = first; is_taken && node != last;) {
        node = ulna_sole_reader(node->outputs[0]);
        compiler->is_claimed[ulna_position_of(compiler->compilation, node)] = true;
    }
    if (is_taken) {
        compiler->deferred[ulna_position_of(compiler->compilation, last)] = first;
    }
    return is_taken;
}

static void exchange_last_axes(ulna_cl_view *view) {
    const ulna_copy_axis last = view->axes[view->rank - 1];
    view->axes[view->rank - 1] = view->axes[view->rank - 2];
    view->axes[view->rank - 2] = last;
}

/* An operand whose rows are aligned vectors of that type, copied first if they are not. */
static ulna_cl_view operand_of(ulna_cl_compiler *compiler, ulna_value *value, bool is_transposed,
                               ulna_type type, float *factor) {
    ulna_cl_view view =
        ulna_cl_view_of(compiler, value, (ulna_cl_view_rules){is_transposed ? -2 : -1, factor});
    if (is_transposed) {
        exchange_last_axes(&view);
    }
    const int64_t depth = view.axes[view.rank - 1].size;
    if (view.axes[view.rank - 1].source_stride == 1 && view.operand.encoding.type == type &&
        ulna_cl_is_aligned(&view, view.rank - 1, ulna_cl_width(depth, type))) {
        return view;
    }
    const ulna_cl_operand copy =
        ulna_cl_scratch(compiler, type, ulna_shape_count(&value->tensor.shape));
    ulna_cl_copy_view(compiler, view, copy);
    view.operand = copy;
    view.offset = 0;
    for (int64_t axis = view.rank - 1, stride = 1; axis >= 0; stride *= view.axes[axis--].size) {
        view.axes[axis].source_stride = stride;
    }
    return view;
}

static void define_rows(ulna_cl_compiler *compiler, const char *name, const ulna_cl_view *view,
                        const ulna_shape *batches) {
    ulna_cl_integer(compiler, ulna_cl_join(name, "STEP").text,
                    view->axes[view->rank - 2].source_stride);
    ulna_cl_define_walk(compiler, ulna_cl_join(name, "set").text,
                        ulna_cl_leading_axes(view, view->rank - 2, batches));
}

/* Where the result goes: straight to the places that a transpose after it would move it to. */
static ulna_cl_view place_result(ulna_cl_compiler *compiler, const ulna_node *last) {
    ulna_value *value = last->outputs[0];
    const ulna_shape *shape = &value->tensor.shape;
    const ulna_copy whole = ulna_block_copy(shape, shape, shape);
    ulna_cl_view view = ulna_cl_view_of_copy(nullptr, nullptr, &whole);
    const ulna_node *next = ulna_free_reader(compiler->compilation, compiler->is_claimed, value);
    if (next != nullptr && next->op == ULNA_OP_TRANSPOSE) {
        const ulna_list order = ulna_list_of(next, 1);
        if (ulna_axis(order.values[shape->rank - 1], shape->rank) == shape->rank - 1) {
            ulna_cl_claim(compiler, next);
            value = next->outputs[0];
            for (int32_t axis = 0; axis < shape->rank; axis++) {
                view.axes[ulna_axis(order.values[axis], shape->rank)].source_stride =
                    (int64_t)ulna_shape_span(&value->tensor.shape, axis + 1, shape->rank);
            }
        }
    }
    view.operand = ulna_cl_output(compiler, value);
    return view;
}

/* Defines the chain before the softmax, and what follows that. */
static void define_scores(ulna_cl_compiler *compiler) {
    ulna_value *scores = compiler->node->outputs[0];
    ulna_cl_chain chain = ulna_cl_chain_begin(compiler, "scored", "SCORE", &scores->tensor, scores);
    const ulna_node *node = ulna_sole_reader(scores);
    for (; node->op != ULNA_OP_SOFTMAX; node = ulna_sole_reader(node->outputs[0])) {
        ulna_cl_chain_add(compiler, &chain, node);
    }
    ulna_cl_chain_end(compiler, &chain, &scores->tensor);
    ulna_cl_float(compiler, "BETA", node->attributes.softmax.beta);
    ulna_cl_macro(compiler, "ZEROES_MASKED_ROWS", zeroes_nan(ulna_sole_reader(node->outputs[0])));
}

/* The three kernels of kernels/attention.cl. */
typedef enum method { IN_FRAGMENTS, IN_TILES, IN_REGISTERS } method;

static size_t tiles_size(size_t queries, size_t chunks) {
    return ((queries + KEYS) * chunks + queries * (KEYS / 8 + 1)) * ULNA_CL_CHUNK_SIZE;
}

static size_t chunks_of_floats(size_t depth) {
    return depth <= 32 ? 8 : depth <= 64 ? 16 : 32;
}

static method choose_method(const ulna_cl_compiler *compiler, size_t depth) {
    const ulna_device *device = compiler->device;
    if (compiler->compilation->precision == ULNA_PRECISION_FP16 &&
        device->has[ULNA_CL_TENSOR_CORES] && depth % 16 == 0 && depth <= 64) {
        return IN_FRAGMENTS;
    }
    const bool fits =
        device->most_group_size >= TILE_GROUP &&
        device->local_memory_size >= tiles_size(TILE_GROUP / 8, chunks_of_floats(depth));
    return device->has[ULNA_CL_LOCAL_MEMORY] && fits ? IN_TILES : IN_REGISTERS;
}

static void offer_choices(ulna_cl_compiler *compiler, const ulna_matmul_geometry *geometry,
                          method way) {
    static const char *const NAMES[] = {"SLICES", "CHUNKS", "ITEM_ROWS", nullptr};
    compiler->launch.setting_names = NAMES;
    const size_t sets = ulna_shape_count(&geometry->batches);
    const size_t units = compiler->device->info->compute_units;
    for (size_t group = 64; way == IN_FRAGMENTS && group <= 256; group *= 2) {
        const int32_t chunks = geometry->depth <= 32 ? 4 : 8;
        const size_t groups = sets * ulna_divide_up(geometry->rows, group / 2);
        ulna_cl_offer(
            compiler,
            (ulna_cl_choice){{1, chunks}, group, {groups}, group != (groups <= units ? 64 : 128)},
            (size_t)chunks * STAGES * 2 * KEYS * ULNA_CL_CHUNK_SIZE);
    }
    for (size_t rows = 1; way == IN_TILES && rows <= 4; rows *= 2) {
        const size_t chunks = chunks_of_floats(geometry->depth);
        const size_t groups = sets * ulna_divide_up(geometry->rows, rows * TILE_GROUP / 8);
        ulna_cl_offer(compiler,
                      (ulna_cl_choice){{1, (int32_t)chunks, (int32_t)rows},
                                       TILE_GROUP,
                                       {groups},
                                       (double)((rows + 2) * ulna_max_size(groups, 2 * units))},
                      tiles_size(rows * TILE_GROUP / 8, chunks));
    }
    for (size_t group = 64; way == IN_REGISTERS && group > 0; group /= 2) {
        for (size_t slices = 1; slices <= 8 && slices <= group && slices <= geometry->columns;
             slices *= 2) {
            const size_t groups = sets * ulna_divide_up(geometry->rows, group / slices);
            const double each = (double)geometry->columns / (double)slices + (slices > 1 ? 4 : 0);
            ulna_cl_offer(compiler,
                          (ulna_cl_choice){
                              {(int32_t)slices},
                              group,
                              {groups},
                              each * (double)ulna_max_size(groups * group, units * ITEMS_A_UNIT) /
                                  (double)group},
                          slices == 1 ? 0 : group * ULNA_CL_CHUNK_SIZE);
        }
    }
}

void ulna_cl_compile_attention(ulna_cl_compiler *compiler) {
    static const char *const NAMES[] = {"QUERY", "KEY", "VALUE"};
    const ulna_node *first = compiler->node;
    const ulna_node *last = ulna_sole_reader(first->outputs[0]);
    while (last->op != ULNA_OP_MATMUL) {
        last = ulna_sole_reader(last->outputs[0]);
    }
    const ulna_matmul_geometry geometry = ulna_matmul_geometry_of(first);
    const method way = choose_method(compiler, geometry.depth);
    const bool is_halved =
        compiler->compilation->precision == ULNA_PRECISION_FP16 && way != IN_TILES;
    const ulna_type type = is_halved ? ULNA_FLOAT16 : ULNA_FLOAT32;
    float factor = 1;
    ulna_cl_view operands[ULNA_COUNT(NAMES)];
    operands[0] = operand_of(compiler, first->inputs[0], false, type, &factor);
    operands[1] = operand_of(compiler, first->inputs[1], !first->attributes.matmul.transpose_b,
                             type, &factor);
    operands[2] = operand_of(compiler, last->inputs[1], false, type, nullptr);
    ulna_cl_begin(compiler, "attention", 1);
    ulna_cl_claim(compiler, last);
    ulna_cl_macro(compiler, "IN_FRAGMENTS", way == IN_FRAGMENTS);
    ulna_cl_macro(compiler, "IN_TILES", way == IN_TILES);
    ulna_cl_macro(compiler, "STAGES", STAGES);
    ulna_cl_macro(compiler, "DEPTH", (int64_t)geometry.depth);
    ulna_cl_macro_text(compiler, "CORE", is_halved ? "HALVES" : "SINGLES");
    ulna_cl_macro_text(compiler, "SUM_TYPE", "float");
    ulna_cl_integer(compiler, "ROWS", (int64_t)geometry.rows);
    ulna_cl_integer(compiler, "LENGTH", (int64_t)geometry.columns);
    ulna_cl_float(compiler, "FACTOR", factor);
    for (size_t index = 0; index < ULNA_COUNT(NAMES); index++) {
        ulna_cl_read(compiler, NAMES[index], operands[index].operand);
        define_rows(compiler, NAMES[index], &operands[index], &geometry.batches);
    }
    const ulna_cl_view output = place_result(compiler, last);
    ulna_cl_write(compiler, "OUTPUT", output.operand);
    define_rows(compiler, "OUTPUT", &output, &geometry.batches);
    define_scores(compiler);
    offer_choices(compiler, &geometry, way);
    ulna_cl_end(compiler, (const char *[]){way == IN_REGISTERS ? "" : ulna_cl_fragments_source,
                                           ulna_cl_attention_source, nullptr});
}

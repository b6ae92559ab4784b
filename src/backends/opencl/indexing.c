/* Launching gathers and scatters. */
#include "backends/opencl/compiler.h"
#include "ops/checks.h"

enum { INPUT, INDICES, UPDATES };

/* The elements that are gathered or scattered, in order, as kernels/indexing.cl finds them. */
typedef struct addressing {
    ulna_cl_view starts;
    ulna_cl_view tuples;
    int32_t first_axis; /* of x, that a tuple names */
    int32_t tuple;
    int64_t run; /* of neighbours that share a tuple */
} addressing;

static int64_t span(const ulna_shape *shape, int32_t first, int32_t end) {
    return (int64_t)ulna_shape_span(shape, first, end);
}

static addressing address_elements(const ulna_shape *x, const ulna_shape *indices, int32_t axis) {
    addressing found = {.starts.rank = x->rank,
                        .tuples = {.rank = 1, .axes = {{span(indices, 0, indices->rank), 1}}},
                        .first_axis = axis,
                        .tuple = 1,
                        .run = 1};
    for (int32_t along = 0; along < x->rank; along++) {
        found.starts.axes[along] =
            (ulna_copy_axis){indices->dims[along], along == axis ? 0 : span(x, along + 1, x->rank)};
    }
    return found;
}

/* The result is [batches, blocks, picks, run], and each pick has a tuple in its batch. */
static addressing address_slices(const ulna_shape *x, int32_t batch_axes, int32_t axis,
                                 int32_t tuple, int64_t picks) {
    const int64_t batches = span(x, 0, batch_axes);
    const int64_t blocks = span(x, batch_axes, axis);
    const int64_t run = span(x, axis + tuple, x->rank);
    return (addressing){
        {.rank = 3, .axes = {{batches * blocks, span(x, axis, x->rank)}, {picks, 0}, {run, 1}}},
        {.rank = 4, .axes = {{batches, picks * tuple}, {blocks, 0}, {picks, tuple}, {run, 0}}},
        axis,
        tuple,
        run};
}

static addressing address(const ulna_node *node) {
    const ulna_shape *x = &ulna_input(node, INPUT)->shape;
    const ulna_shape *indices = &ulna_input(node, INDICES)->shape;
    const ulna_gather_attributes *gather = &node->attributes.gather;
    if (node->op == ULNA_OP_GATHER) {
        return address_slices(x, gather->batch_axes, ulna_axis(gather->axis, x->rank), 1,
                              span(indices, gather->batch_axes, indices->rank));
    }
    if (node->op == ULNA_OP_GATHER_ND || node->op == ULNA_OP_SCATTER_ND) {
        const int32_t batch_axes = node->op == ULNA_OP_GATHER_ND ? gather->batch_axes : 0;
        return address_slices(x, batch_axes, batch_axes, (int32_t)indices->dims[indices->rank - 1],
                              span(indices, batch_axes, indices->rank - 1));
    }
    return address_elements(x, indices,
                            ulna_axis(node->op == ULNA_OP_GATHER_ELEMENTS
                                          ? gather->axis
                                          : node->attributes.scatter.axis,
                                      x->rank));
}

static void define_addressing(ulna_cl_compiler *compiler, const addressing *found) {
    const ulna_shape *x = &ulna_input(compiler->node, INPUT)->shape;
    int32_t axes[ULNA_MAX_RANK][2];
    for (int32_t index = 0; index < found->tuple; index++) {
        axes[index][0] = (int32_t)x->dims[found->first_axis + index];
        axes[index][1] = (int32_t)span(x, found->first_axis + index + 1, x->rank);
    }
    ulna_cl_use_shared(compiler, "an index is outside its axis");
    ulna_cl_macro(compiler, "TUPLE", found->tuple);
    ulna_cl_read(compiler, "AXES",
                 ulna_cl_table(compiler, ULNA_INT32, axes, 2 * (size_t)found->tuple));
    ulna_cl_read(compiler, "INDICES", ulna_cl_input(compiler, compiler->node->inputs[INDICES]));
    ulna_cl_define_walk(compiler, "start_of", found->starts);
    ulna_cl_define_walk(compiler, "tuple_of", found->tuples);
}

void ulna_cl_compile_gather(ulna_cl_compiler *compiler) {
    const ulna_node *node = compiler->node;
    ulna_copy copy;
    if (ulna_cl_is_one_copy(node, &copy)) {
        ulna_cl_compile_movement(compiler);
        return;
    }
    const addressing found = address(node);
    const ulna_cl_operand input = ulna_cl_input(compiler, node->inputs[INPUT]);
    ulna_cl_begin(compiler, "gather", ulna_cl_width(found.run, input.encoding.type));
    define_addressing(compiler, &found);
    ulna_cl_read(compiler, "INPUT", input);
    ulna_cl_chain chain =
        ulna_cl_chain_begin(compiler, "finish", "RESULT", &input.encoding, node->outputs[0]);
    ulna_cl_chain_convert(compiler, &chain, ulna_output(node, 0));
    ulna_cl_chain_store(compiler, &chain);
    ulna_cl_end_items(compiler, ulna_cl_indexing_source,
                      (int64_t)ulna_shape_count(&ulna_output(node, 0)->shape) / compiler->width);
}

/* The updates that could meet, and which one work-item so makes in order. */
static int64_t count_turns(const ulna_node *node) {
    const ulna_shape *shape = &ulna_input(node, UPDATES)->shape;
    const addressing found = address(node);
    return node->op == ULNA_OP_SCATTER_ND ? span(shape, 0, shape->rank) / found.run
                                          : shape->dims[found.first_axis];
}

const char *ulna_cl_scatter_refuses(const ulna_node *node) {
    return count_turns(node) <= ULNA_CL_MOST_TURNS
               ? nullptr
               : "opencl scatters only up to 2^16 updates that could meet";
}

void ulna_cl_compile_scatter(ulna_cl_compiler *compiler) {
    const ulna_node *node = compiler->node;
    const ulna_scatter_attributes *scatter = &node->attributes.scatter;
    const ulna_shape *shape = &ulna_input(node, UPDATES)->shape;
    const ulna_cl_operand output = ulna_cl_output(compiler, node->outputs[0]);
    ulna_cl_copy_view(
        compiler, ulna_cl_view_of(compiler, node->inputs[INPUT], (ulna_cl_view_rules){}), output);
    const addressing found = address(node);
    const bool is_nd = node->op == ULNA_OP_SCATTER_ND;
    const int64_t count = span(shape, 0, shape->rank);
    const int64_t turns = count_turns(node);
    const ulna_cl_view updates =
        ulna_cl_view_of(compiler, node->inputs[UPDATES], (ulna_cl_view_rules){});
    ulna_cl_begin(compiler, "scatter", 1);
    define_addressing(compiler, &found);
    ulna_cl_macro(compiler, "SCATTERS", true);
    ulna_cl_macro(compiler, "COMBINES", scatter->combines);
    ulna_cl_integer(compiler, "TURNS", turns);
    ulna_cl_divisor(compiler, "INNER",
                    is_nd ? found.run : span(shape, found.first_axis + 1, shape->rank));
    ulna_cl_write(compiler, "OUTPUT", output);
    ulna_cl_chain chain = ulna_cl_chain_begin(
        compiler, "updated", "OLD",
        scatter->combines ? &output.encoding : &updates.operand.encoding, nullptr);
    if (scatter->combines) {
        ulna_cl_chain_binary(compiler, &chain, scatter->function, updates, &output.encoding);
    } else {
        ulna_cl_read_view(compiler, "UPDATES", updates);
    }
    ulna_cl_chain_end(compiler, &chain, &output.encoding);
    ulna_cl_end_items(compiler, ulna_cl_indexing_source, count / turns);
}

/* Turning a partition's nodes into launches.
 *
 * A kernel is some files of kernels/ after a preamble that is written here. Types, vector widths
 * and fused functions are macros, and so make a program of their own. Sizes and scales are
 * arguments, so other shapes and other layers share the program. No text from a model goes into
 * either.
 */
#ifndef ULNA_BACKENDS_OPENCL_COMPILER_H
#define ULNA_BACKENDS_OPENCL_COMPILER_H

#include "backends/fusion.h"
#include "backends/opencl/partition.h"
#include "base/arithmetic.h"
#include "base/byte_stream.h"
#include "ops/copies.h"

extern const char ulna_cl_attention_source[], ulna_cl_check_source[], ulna_cl_cumulate_source[],
    ulna_cl_direct_source[], ulna_cl_elementwise_source[], ulna_cl_expansion_source[],
    ulna_cl_fragments_source[], ulna_cl_functions_source[], ulna_cl_indexing_source[],
    ulna_cl_integer_lstm_source[], ulna_cl_lines_source[], ulna_cl_local_normalize_source[],
    ulna_cl_products_source[], ulna_cl_recurrence_source[], ulna_cl_resize_source[],
    ulna_cl_rows_source[], ulna_cl_sequences_source[], ulna_cl_tensors_source[],
    ulna_cl_tiled_source[], ulna_cl_window_source[];

enum {
    ULNA_CL_CHUNK_SIZE = 16, /* the widest load, in bytes */
    ULNA_CL_TEXEL_ELEMENTS = 4,
    /* Steps that one work-item may have to make in order. More could trip a driver's watchdog. */
    ULNA_CL_MOST_TURNS = 1 << 16,
};

/* It remembers its first failure, and goes on giving results that are safe to pass on. */
typedef struct ulna_cl_compiler {
    ulna_compilation *compilation;
    ulna_cl_partition *partition;
    const ulna_device *device;
    ulna_region workspace;
    ulna_status status;
    bool *is_claimed;             /* by position */
    const ulna_node **deferred;   /* by position: the node whose fused step runs there instead */
    ulna_cl_tensor **tensors;     /* by value id */
    ulna_cl_tensor *first_tensor; /* and all the others after it */
    ulna_cl_launch *last;
    ulna_cl_tensor spare;
    /* The node being compiled, and the launch being built for it. */
    const ulna_node *node;
    ulna_cl_launch launch;
    int64_t width;
    size_t name_count;
    ulna_byte_stream macros;
    ulna_byte_stream parameters;
    ulna_byte_stream arguments;
    ulna_byte_stream functions;
} ulna_cl_compiler;

/* Returns whether the status is no failure. */
bool ulna_cl_note(ulna_cl_compiler *compiler, ulna_status status);

/* Zeroed memory that lasts until the partition is linked, or null. */
void *ulna_cl_temporary(ulna_cl_compiler *compiler, size_t count, size_t size);

/* ---- Tensors (tensors.c) ---- */

/* A tensor on the device, as one kernel reads or writes it. */
typedef struct ulna_cl_operand {
    ulna_cl_tensor *tensor;
    ulna_tensor encoding; /* as stored, with no data */
} ulna_cl_operand;

/* Whether kernels can load and store its elements as they are. */
bool ulna_cl_can_store(const ulna_tensor *tensor);

/* Whether a kernel that is built now can read the value. */
bool ulna_cl_is_ready(const ulna_cl_compiler *compiler, const ulna_value *value);

/* A constant that kernels cannot store is converted to one that they can. */
ulna_cl_operand ulna_cl_input(ulna_cl_compiler *compiler, ulna_value *value);
ulna_cl_operand ulna_cl_output(ulna_cl_compiler *compiler, ulna_value *value);
ulna_cl_operand ulna_cl_scratch(ulna_cl_compiler *compiler, ulna_type type, size_t count);

/* Plain elements of a type, which the packing makes. The plan keeps them if the source is lasting.
 */
ulna_cl_operand ulna_cl_packed(ulna_cl_compiler *compiler, ulna_type type,
                               const ulna_packing *packing, bool as_image);

/* A copy of plain elements, which the partition keeps. null stands for a lack of memory. */
ulna_cl_operand ulna_cl_table(ulna_cl_compiler *compiler, ulna_type type, const void *elements,
                              size_t count);

/* ---- Views (views.c) ---- */

/* A tensor's elements in row-major order of the axes, which take their sizes and source strides. */
typedef struct ulna_cl_view {
    ulna_cl_operand operand;
    int64_t offset;
    int32_t rank;
    ulna_copy_axis axes[ULNA_MAX_COPY_RANK];
} ulna_cl_view;

typedef struct ulna_cl_view_rules {
    int32_t
        dense_axis; /* counted from the last, as -1 is: it must keep the stride 1; 0: none must */
    float *factor;  /* if not null, constant factors are seen through, and multiply it */
} ulna_cl_view_rules;

/* The value with its own axes, read from before any copies that can be left unmade. */
ulna_cl_view ulna_cl_view_of(ulna_cl_compiler *compiler, ulna_value *value,
                             ulna_cl_view_rules rules);

/* The same for what a copy reads, and for a value broadcast to a shape. */
ulna_cl_view ulna_cl_view_of_copy(ulna_cl_compiler *compiler, ulna_value *source,
                                  const ulna_copy *copy);
ulna_cl_view ulna_cl_broadcast(ulna_cl_compiler *compiler, ulna_value *value,
                               const ulna_shape *shape);

/* The view's axes before `end`, broadcast to a shape. */
ulna_cl_view ulna_cl_leading_axes(const ulna_cl_view *view, int32_t end, const ulna_shape *shape);

/* Whether the node is one strided copy of its first input. */
bool ulna_cl_is_one_copy(const ulna_node *node, ulna_copy *copy);

/* Drops and merges axes where that changes nothing. */
void ulna_cl_simplify(ulna_cl_view *view);

/* Whether the offset, and the strides of the axes before `end`, are multiples of `width`. */
bool ulna_cl_is_aligned(const ulna_cl_view *view, int32_t end, int64_t width);

/* Defines `int NAME(PARAMETERS, int index)`, which gives where the view has that element. */
void ulna_cl_define_walk(ulna_cl_compiler *compiler, const char *name, ulna_cl_view view);

/* Adds a tensor that the kernel can FETCH. */
void ulna_cl_read_view(ulna_cl_compiler *compiler, const char *name, ulna_cl_view view);

/* ---- Building a launch (launch.c) ---- */

/* The widest vector of 16 bytes and 8 elements at most that divides the count. */
int64_t ulna_cl_width(int64_t count, ulna_type type);

void ulna_cl_begin(ulna_cl_compiler *compiler, const char *name, int64_t width);

/* A name that the launch has not used yet. */
typedef struct ulna_cl_name {
    char text[32];
} ulna_cl_name;
ulna_cl_name ulna_cl_new_name(ulna_cl_compiler *compiler);
ulna_cl_name ulna_cl_join(const char *name, const char *ending);

void ulna_cl_macro(ulna_cl_compiler *compiler, const char *name, int64_t value);
void ulna_cl_macro_text(ulna_cl_compiler *compiler, const char *name, const char *text);

/* Arguments. A kernel can also DIVIDE by a divisor. */
void ulna_cl_integer(ulna_cl_compiler *compiler, const char *name, int64_t value);
void ulna_cl_float(ulna_cl_compiler *compiler, const char *name, float value);
void ulna_cl_divisor(ulna_cl_compiler *compiler, const char *name, int64_t value);

/* Defines an encoding, or a tensor with its encoding, as kernels/tensors.cl describes. */
void ulna_cl_encoding(ulna_cl_compiler *compiler, const char *name, const ulna_tensor *encoding);
void ulna_cl_read(ulna_cl_compiler *compiler, const char *name, ulna_cl_operand operand);
void ulna_cl_read_image(ulna_cl_compiler *compiler, const char *name, ulna_cl_operand operand);
void ulna_cl_write(ulna_cl_compiler *compiler, const char *name, ulna_cl_operand operand);

/* Adds the session's shared buffer as SHARED. With a message, the kernel may also RAISE_FAULT. */
void ulna_cl_use_shared(ulna_cl_compiler *compiler, const char *fault);

/* Whether the launch has room for so many more tensors, each a view of that rank. */
bool ulna_cl_has_room(const ulna_cl_compiler *compiler, size_t tensors, int32_t rank);

/* Adds a way to run it, if the device's limits allow. */
void ulna_cl_offer(ulna_cl_compiler *compiler, ulna_cl_choice choice, size_t local_memory_size);

/* Ends the launch with the files that it is made of, up to a null. */
void ulna_cl_end(ulna_cl_compiler *compiler, const char *const *files);

/* The same for one file that has ITEMS work-items, in groups of any size. */
void ulna_cl_end_items(ulna_cl_compiler *compiler, const char *file, int64_t items);

/* ---- Chains of element-wise nodes (chain.c) ---- */

/* A function from WIDTH stored elements and the index of the first, while it is being written. */
typedef struct ulna_cl_chain {
    const char *name;
    ulna_value *value;    /* that its last result is, if any */
    ulna_tensor encoding; /* of that result */
    ulna_cl_name first;   /* the names of the encodings of its argument and its last result */
    ulna_cl_name last;
    size_t step_count;
    ulna_byte_stream body;
} ulna_cl_chain;

bool ulna_cl_is_elementwise(const ulna_node *node);

/* null, or why a chain cannot compute such a node. */
const char *ulna_cl_chain_refuses(const ulna_node *node);

/* null, or why the tensor's elements cannot pass through float32. */
const char *ulna_cl_float_refuses(const ulna_tensor *tensor);

/* Starts a chain whose argument has that encoding, which it defines under the name `argument`. */
ulna_cl_chain ulna_cl_chain_begin(ulna_cl_compiler *compiler, const char *name,
                                  const char *argument, const ulna_tensor *encoding,
                                  ulna_value *value);

void ulna_cl_chain_add(ulna_cl_compiler *compiler, ulna_cl_chain *chain, const ulna_node *node);
void ulna_cl_chain_unary(ulna_cl_compiler *compiler, ulna_cl_chain *chain,
                         const ulna_unary_attributes *unary);

/* The last result and the view, as the function's two operands, give a result of that encoding. */
void ulna_cl_chain_binary(ulna_cl_compiler *compiler, ulna_cl_chain *chain,
                          ulna_binary_function function, ulna_cl_view operand,
                          const ulna_tensor *encoding);
void ulna_cl_chain_convert(ulna_cl_compiler *compiler, ulna_cl_chain *chain,
                           const ulna_tensor *encoding);

/* Moves the value past any views, and gives the node that may then be fused with its maker. */
ulna_node *ulna_cl_follower(const ulna_cl_compiler *compiler, ulna_value **value);
void ulna_cl_claim(ulna_cl_compiler *compiler, const ulna_node *node);

/* Takes over the element-wise nodes that follow the chain's value. */
void ulna_cl_chain_follow(ulna_cl_compiler *compiler, ulna_cl_chain *chain);

/* Ends the function, whose result is stored like that. */
void ulna_cl_chain_end(ulna_cl_compiler *compiler, ulna_cl_chain *chain, const ulna_tensor *stored);

/* Follows, ends, and adds the tensor OUTPUT for the result. */
void ulna_cl_chain_store(ulna_cl_compiler *compiler, ulna_cl_chain *chain);

/* All of that for a kernel that gives the value to FINISH, encoded as RESULT. */
void ulna_cl_finish(ulna_cl_compiler *compiler, ulna_value *value);

/* ---- Layers. Each compiles the compiler's node; each `refuses` is as a back end's. ---- */

void ulna_cl_compile_elementwise(ulna_cl_compiler *compiler);
void ulna_cl_compile_movement(ulna_cl_compiler *compiler);
void ulna_cl_compile_product(ulna_cl_compiler *compiler);
void ulna_cl_compile_pool(ulna_cl_compiler *compiler);
void ulna_cl_compile_reduce(ulna_cl_compiler *compiler);
void ulna_cl_compile_arg_reduce(ulna_cl_compiler *compiler);
void ulna_cl_compile_softmax(ulna_cl_compiler *compiler);
void ulna_cl_compile_normalize(ulna_cl_compiler *compiler);
void ulna_cl_compile_local_normalize(ulna_cl_compiler *compiler);
void ulna_cl_compile_cumulate(ulna_cl_compiler *compiler);
void ulna_cl_compile_resize(ulna_cl_compiler *compiler);
void ulna_cl_compile_gather(ulna_cl_compiler *compiler);
void ulna_cl_compile_scatter(ulna_cl_compiler *compiler);
void ulna_cl_compile_recurrence(ulna_cl_compiler *compiler);
void ulna_cl_compile_attention(ulna_cl_compiler *compiler);

const char *ulna_cl_product_refuses(const ulna_node *node);
const char *ulna_cl_resize_refuses(const ulna_node *node);
const char *ulna_cl_window_refuses(const ulna_node *node);
const char *ulna_cl_pool_refuses(const ulna_node *node);
const char *ulna_cl_cumulate_refuses(const ulna_node *node);
const char *ulna_cl_scatter_refuses(const ulna_node *node);
const char *ulna_cl_local_normalize_refuses(const ulna_node *node);
const char *ulna_cl_recurrence_refuses(const ulna_node *node);

/* If the node starts attention that one kernel can do, claims it all, to be compiled in the place
 * of its last node. */
bool ulna_cl_defer_attention(ulna_cl_compiler *compiler);

/* A launch that stores the view densely, in the target's encoding. */
void ulna_cl_copy_view(ulna_cl_compiler *compiler, ulna_cl_view view, ulna_cl_operand target);

/* Launches that quantise each of the lines of a dense operand over its own range. Gives int16 steps
 * less their zero point, and each line's scale. */
ulna_cl_operand ulna_cl_quantize_lines(ulna_cl_compiler *compiler, ulna_cl_operand input,
                                       int64_t lines, int64_t length, int64_t inner,
                                       ulna_cl_operand *scales);

/* ---- Linking (link.c) ---- */

/* Drops launches that nothing needs, plans the arena, and makes the kernels and the workload. */
ulna_status ulna_cl_link(ulna_cl_compiler *compiler);

#endif

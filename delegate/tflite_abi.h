/* The layout of what a TFLite interpreter shows to a delegate, as of releases 2.14 and later.
 *
 * A struct that only the interpreter makes stops at the last member that is used here. One that
 * the delegate makes ends in zeroed room, for the members that later releases add.
 */
#ifndef ULNA_DELEGATE_TFLITE_ABI_H
#define ULNA_DELEGATE_TFLITE_ABI_H

#include <stddef.h>
#include <stdint.h>

typedef enum lite_status { LITE_OK, LITE_ERROR } lite_status;

enum { LITE_ABSENT_TENSOR = -1, LITE_CUSTOM_CODE = 32, LITE_DELEGATE_CODE = 51 };
enum { LITE_ALLOWS_DYNAMIC_TENSORS = 1, LITE_ROOM_TO_GROW = 8 };

/* The interpreter takes over such a list with free(). */
typedef struct lite_integers {
    int count;
    int items[];
} lite_integers;

typedef struct lite_floats {
    int count;
    float items[];
} lite_floats;

enum { LITE_UNQUANTIZED, LITE_AFFINE };

typedef struct lite_affine {
    const lite_floats *scales;
    const lite_integers *zero_points;
    int32_t axis;
} lite_affine;

typedef struct lite_sparsity {
    const lite_integers *order;
    const lite_integers *blocked_axes;
    const struct lite_level {
        int is_sparse;
        int dense_size;
        const lite_integers *segments;
        const lite_integers *places;
    } *levels;
    int level_count;
} lite_sparsity;

typedef enum lite_storage {
    LITE_STORED_NOWHERE,
    LITE_CONSTANT,
    LITE_IN_ARENA,
    LITE_KEPT_IN_ARENA,
    LITE_DYNAMIC,       /* it is sized and allocated during a run */
    LITE_SET_BEFORE_RUN /* its readers may use its contents as they prepare */
} lite_storage;

/* These lie in an array, so this one is whole. */
typedef struct lite_tensor {
    int type;
    void *data;
    const lite_integers *dims;
    float first_scale;
    int32_t first_zero_point;
    lite_storage storage;
    size_t size;
    const void *allocation;
    const char *name;
    void *buffer_owner;
    int buffer_handle;
    bool is_stale;
    bool is_variable;
    struct {
        int kind;
        const void *parameters;
    } quantization;
    const lite_sparsity *sparsity;
    const lite_integers *open_dims; /* with -1 where a size may change; may be null or empty */
} lite_tensor;

typedef struct lite_node {
    const lite_integers *inputs;
    const lite_integers *outputs;
    const lite_integers *intermediates;
    const lite_integers *temporaries;
    void *state;
    void *parameters; /* from malloc(): a struct that depends on the operator */
    const void *custom_options;
    int custom_option_size;
} lite_node;

typedef struct lite_context lite_context;
typedef struct lite_delegate lite_delegate;

typedef struct lite_kernel {
    void *(*create)(lite_context *context, const char *parameters, size_t size);
    void (*destroy)(lite_context *context, void *state);
    lite_status (*prepare)(lite_context *context, lite_node *node);
    lite_status (*invoke)(lite_context *context, lite_node *node);
    const char *(*describe)(const lite_context *context, const lite_node *node);
    int32_t code;
    const char *custom_name;
    int version;
    void *room[LITE_ROOM_TO_GROW];
} lite_kernel;

/* What a delegate's kernel is created from. */
typedef struct lite_subset {
    lite_delegate *delegate;
    const lite_integers *nodes;
    const lite_integers *inputs;
    const lite_integers *outputs;
} lite_subset;

/* One sub-graph. Its nodes can be seen only while the delegate is being applied. */
struct lite_context {
    size_t tensor_count;
    lite_status (*get_plan)(lite_context *context, lite_integers **nodes);
    lite_tensor *tensors;
    void *implementation;
    lite_status (*resize)(lite_context *context, lite_tensor *tensor, lite_integers *dims);
    void (*report)(lite_context *context, const char *format, ...);
    lite_status (*add_tensors)(lite_context *context, int count, int *first);
    lite_status (*get_node)(lite_context *context, int index, lite_node **node,
                            lite_kernel **kernel);
    lite_status (*replace)(lite_context *context, lite_kernel kernel, const lite_integers *nodes,
                           lite_delegate *delegate);
};

struct lite_delegate {
    void *state;
    lite_status (*apply)(lite_context *context, lite_delegate *delegate);
    void *buffer_functions[3];
    int64_t flags;
    void *room[LITE_ROOM_TO_GROW];
};

/* The two functions of an external delegate. `report` may be null. */
__attribute__((visibility("default"))) lite_delegate *
tflite_plugin_create_delegate(const char *const *keys, const char *const *values, size_t count,
                              void (*report)(const char *message));
__attribute__((visibility("default"))) void tflite_plugin_destroy_delegate(lite_delegate *face);

#endif

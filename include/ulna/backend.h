/* The contract between the runtime and a back end.
 *
 * The runtime gives each node to the first back end that supports it, and has each back end compile
 * its runs of consecutive nodes to workloads. It plans memory from what the workloads read and
 * write, so a value that is fused away takes none. Back ends see only nodes that are fully known
 * and have some output to compute: never a view or control flow.
 *
 * A back end with memory of its own makes one workload of a whole partition. That lists only the
 * values that cross the partition's edges, and shows the layers inside to the run's watcher itself.
 *
 * Built-in and loaded back ends fill the same table. docs/backends.md is the guide.
 */
#ifndef ULNA_BACKEND_H
#define ULNA_BACKEND_H

#include <ulna/graph.h>

#ifdef __cplusplus
extern "C" {
#endif

/* It changes whenever a struct here or in <ulna/ops.h> does. */
enum { ULNA_BACKEND_VERSION = 1 };

/* A loaded back end sees into these only through its host. */
typedef struct ulna_node ulna_node;
struct ulna_region;
struct ulna_weight_cache;

/* The caller's layer callback, which `show` calls under the node's names. */
typedef struct ulna_watcher {
    ulna_status (*show)(const struct ulna_watcher *watcher, const ulna_node *node,
                        ulna_layer *layer);
} ulna_watcher;

/* One run of one workload. The tensors match its values, with data; an absent input has none. */
typedef struct ulna_frame {
    const ulna_context *context;
    const ulna_tensor *inputs;
    const ulna_tensor *outputs;
    void *scratch;     /* aligned to 64 bytes, and holding anything */
    ulna_error *error; /* the runtime adds the node's name */
    /* The rest are for a back end with memory of its own. A tensor that has a buffer has no data.
     */
    ulna_device_buffer *const *input_buffers;
    ulna_device_buffer *const *output_buffers;
    const ulna_watcher *watcher; /* NULL if nobody watches */
} ulna_frame;

/* One step of a run. It is immutable, and what it points at lives in the compilation's region. */
typedef struct ulna_workload {
    const ulna_node *node; /* the one that it is reported as */
    const char *kernel;
    size_t input_count;
    ulna_value *const *inputs; /* NULL where absent */
    size_t output_count;
    ulna_value *const *outputs;
    /* A bit for each input whose memory may be given to output 0, if that is its last use and their
     * sizes are equal. */
    uint32_t reusable_inputs;
    bool shows_own_layers;        /* to the frame's watcher */
    uint64_t fused_multiply_adds; /* of the other nodes that it covers */
    size_t scratch_size;
    ulna_status (*run)(const struct ulna_workload *workload, const ulna_frame *frame);
    const void *state;
    void (*release)(
        const struct ulna_workload *workload); /* what lies outside the region; or NULL */
} ulna_workload;

/* One partition being compiled. */
typedef struct ulna_compilation {
    const ulna_context *context;
    struct ulna_region *region;        /* lives as long as the workloads and the graph */
    struct ulna_weight_cache *weights; /* the plan's */
    bool may_fuse;                     /* false when the rewrite "fuse-layers" is off */
    ulna_precision precision;
    size_t node_count;
    ulna_node *const *nodes; /* in order; their ids rise by it */
    /* Room for one workload a node, which the back end appends in running order. */
    ulna_workload *workloads;
    size_t workload_count;
    ulna_error *error;
    void *session; /* from the back end's `begin_session` */
} ulna_compilation;

typedef struct ulna_backend {
    uint32_t version;
    const char *name;
    const char *alias; /* Arm NN's name for it; may be NULL */
    /* NULL if it can run the node, or else the reason, as static text. */
    const char *(*refuses)(const ulna_node *node);
    /* ULNA_UNSUPPORTED, with no workload appended, gives the nodes to the back ends that follow. */
    ulna_status (*compile)(ulna_compilation *compilation);

    /* The rest may be left out. It then keeps no state, and works in the host's memory. */
    bool has_own_memory; /* so it is also given the concatenations that the runtime would make */
    /* ULNA_DEVICE_ERROR says that the back end is not available, and the message says why. */
    ulna_status (*begin_plan)(const ulna_context *context, const ulna_plan_options *options,
                              void **plan, ulna_error *error);
    void (*end_plan)(void *plan);
    ulna_device *(*device_of)(const void *plan);
    /* A session compiles and runs on one thread at a time, and ends after its workloads. */
    ulna_status (*begin_session)(void *plan, void **session, ulna_error *error);
    void (*end_session)(void *session);
} ulna_backend;

/* ---- Loaded back ends ---- */

typedef struct ulna_node_view {
    ulna_op op;
    const ulna_attributes *attributes;
    const char *name;
    const char *operator_name;
    size_t input_count;
    ulna_value *const *inputs; /* NULL where absent */
    size_t output_count;
    ulna_value *const *outputs;
} ulna_node_view;

/* What a loaded back end may ask of the library. It calls these and no `ulna_` function, so that
 * it also serves a program that holds the library statically. */
typedef struct ulna_backend_host {
    uint32_t version;
    ulna_node_view (*view)(const ulna_node *node);
    /* Only a constant has data, which lasts as long as the workloads. */
    const ulna_tensor *(*tensor)(const ulna_value *value);
    /* The value whose bytes this one is, past any views; itself if it is no view. */
    ulna_value *(*origin)(const ulna_value *value);
    /* Zeroed memory that lasts as long as the workloads. NULL, with the error set, on failure. */
    void *(*allocate)(const ulna_compilation *compilation, size_t count, size_t size);
    /* Starts one workload for the whole partition, by setting its node, inputs and outputs. Those
     * are the origins that come from outside, constants too, and those that are read outside. */
    ulna_status (*enclose)(const ulna_compilation *compilation, ulna_workload *workload);
} ulna_backend_host;

/* The one function that a loaded back end exports. The host lasts as long as the library. The table
 * has this header's version, and works in the host's memory as far as the runtime knows. */
__attribute__((visibility("default"))) const ulna_backend *
ulna_backend_entry(const ulna_backend_host *host);

/* ---- For callers: layer support ---- */

/* Whether one back end takes all of a model, which is mostly one layer between its inputs and
 * outputs. ULNA_UNSUPPORTED says that it does not, and the message which node it refuses and why.
 * The options are those of a plan, whose list of back ends is not read. Shapes must be known. */
ULNA_API ulna_status ulna_backend_supports(const char *backend, const ulna_model *model,
                                           const ulna_plan_options *options, ulna_error *error);

#ifdef __cplusplus
}
#endif

#endif

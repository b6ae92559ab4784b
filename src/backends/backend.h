/* The contract between the runtime and a back end.
 *
 * The runtime gives each node to the first back end that supports it, and has each back end compile
 * its runs of consecutive nodes to workloads. It plans memory from what the workloads read and
 * write, so a value that is fused away takes none. Back ends see only nodes that are fully known
 * and have some output to compute: never a view or control flow.
 */
#ifndef ULNA_BACKENDS_BACKEND_H
#define ULNA_BACKENDS_BACKEND_H

#include "backends/weight_cache.h"
#include "base/context.h"
#include "graph/graph.h"

enum { ULNA_BACKEND_VERSION = 1 };

/* One run of one workload. The tensors match its values, with data; an absent input has none. */
typedef struct ulna_frame {
    const ulna_context *context;
    const ulna_tensor *inputs;
    const ulna_tensor *outputs;
    void *scratch;     /* aligned to ULNA_ALIGNMENT, and holding anything */
    ulna_error *error; /* the runtime adds the node's name */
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
    uint64_t fused_multiply_adds; /* of the other nodes that it covers */
    size_t scratch_size;
    ulna_status (*run)(const struct ulna_workload *workload, const ulna_frame *frame);
    const void *state;
} ulna_workload;

/* One partition being compiled. */
typedef struct ulna_compilation {
    const ulna_context *context;
    ulna_region *region;        /* lives as long as the workloads and the graph */
    ulna_weight_cache *weights; /* the plan's */
    bool may_fuse;              /* false when the rewrite "fuse-layers" is off */
    ulna_precision precision;
    size_t node_count;
    ulna_node *const *nodes; /* in order; their ids rise by it */
    /* Room for one workload a node, which the back end appends in running order. */
    ulna_workload *workloads;
    size_t workload_count;
    ulna_error *error;
} ulna_compilation;

typedef struct ulna_backend {
    uint32_t version;
    const char *name;
    const char *alias; /* Arm NN's name for it */
    /* NULL if it can run the node, or else the reason, as static text. */
    const char *(*refuses)(const ulna_node *node);
    ulna_status (*compile)(ulna_compilation *compilation);
} ulna_backend;

extern const ulna_backend ulna_reference_backend;
extern const ulna_backend ulna_cpu_backend;

#endif

/* The model: a graph for each signature, and the state that they share. */
#ifndef ULNA_GRAPH_MODEL_H
#define ULNA_GRAPH_MODEL_H

#include "base/context.h"
#include "base/mapped_file.h"
#include "graph/graph.h"

/* A signature and its graph. The graph's inputs are the signature's and then one for each of the
 * model's states; its outputs are the signature's and then each state's next value. */
typedef struct ulna_entry {
    ulna_signature signature;
    ulna_graph *graph;
} ulna_entry;

struct ulna_model {
    ulna_context *context;
    bool owns_context;
    ulna_region region;
    size_t file_count; /* mappings that constants borrow from */
    ulna_mapped_file *files;
    size_t entry_count;
    ulna_entry *entries;
    size_t state_count;
    ulna_tensor *states; /* with their first values */
    /* Tables may be shared and functions called many times, so a small file could describe a huge
     * graph. What loading costs, in bytes taken or read, is held to an allowance that grows with
     * the file. A model that a program builds has no such bound. */
    bool is_from_file;
    uint64_t source_size; /* bytes of its files or, if it has none, of its constants */
    uint64_t allowance;
    uint64_t cost;
    size_t node_count;
};

/* An empty model. With a null context it makes its own. */
ulna_status ulna_model_create(ulna_context *context, ulna_model **model, ulna_error *error);

/* Counts the bytes that a model is read from, or those of a further file that holds only weights.
 */
void ulna_model_count_file(ulna_model *model, size_t size);

/* Maps a file for as long as the model lives. */
ulna_status ulna_model_map_file(ulna_model *model, const char *path, ulna_mapped_file *file,
                                ulna_error *error);

#endif

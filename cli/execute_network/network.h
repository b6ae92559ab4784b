/* A model made ready as ExecuteNetwork's flags ask, with its inputs read. */
#ifndef ULNA_CLI_EXECUTE_NETWORK_NETWORK_H
#define ULNA_CLI_EXECUTE_NETWORK_NETWORK_H

#include "flags.h"

typedef struct network {
    engine engine;
    GStrv shapes;
    /* Places in the signature, in the order of the files. */
    GArray *input_order;
    GArray *output_order;
    size_t set_count;
    GArray *inputs; /* of ulna_tensor: set after set, each in the signature's order */
} network;

bool ulna_cli_network_load(network *self, const request *asked, GError **error);
bool ulna_cli_network_plan(network *self, const request *asked, GError **error);

/* Reads the inputs, and runs once unseen, so that no iteration pays for compiling. */
bool ulna_cli_network_warm(network *self, const request *asked, GError **error);

/* The set of inputs whose turn it is. */
const ulna_tensor *ulna_cli_network_inputs(const network *self, size_t iteration);

void ulna_cli_network_describe(const network *self);

void ulna_cli_network_clear(network *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(network, ulna_cli_network_clear)

#endif

/* ExecuteNetwork's command line, spelt as Arm NN's is. */
#ifndef ULNA_CLI_EXECUTE_NETWORK_FLAGS_H
#define ULNA_CLI_EXECUTE_NETWORK_FLAGS_H

#include "armnn/profile.h"
#include "engine.h"

typedef struct request {
    char *model_path;
    char *backends;
    char *backend_path;
    char *cache_folder;
    char *compared_backends;
    /* Each list ends with null, and is empty if it was not given. */
    GStrv input_names;
    GStrv input_shapes; /* each as 1x3x320x320 */
    GStrv input_files;
    GStrv output_names;
    GStrv output_files;
    GStrv compared_files;
    size_t signature;
    size_t iterations;
    size_t threads;
    size_t tuning;
    double threshold; /* in milliseconds; 0: none */
    ulna_precision precision;
    armnn_profile_detail profile_detail;
    bool quantizes_inputs;
    bool dequantizes_outputs;
    bool prints_outputs;
    bool prints_layers;
    bool saves_layers;
    bool draws;
    bool profiles;
} request;

/* On --help it prints the help and ends the program. It warns of each flag that has no effect. */
bool ulna_cli_request_read(request *self, const char *const *words, GError **error);

void ulna_cli_request_clear(request *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(request, ulna_cli_request_clear)

#endif

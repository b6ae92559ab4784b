/* ExecuteNetwork's runs: timing each, and printing, writing and comparing what it gives. */
#ifndef ULNA_CLI_EXECUTE_NETWORK_ITERATIONS_H
#define ULNA_CLI_EXECUTE_NETWORK_ITERATIONS_H

#include "network.h"

/* `peer`, which is compared with, and `profile` may be null. */
bool ulna_cli_iterate(const request *asked, const network *tested, const network *peer,
                      armnn_profile *profile, GError **error);

#endif

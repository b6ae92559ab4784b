/* An allocator that counts what the library holds. */
#ifndef ULNA_CLI_METER_H
#define ULNA_CLI_METER_H

#include <glib.h>
#include <ulna/ulna.h>

/* Start one zeroed. Read it only while the library is idle. */
typedef struct memory_meter {
    GMutex lock;
    size_t held;
    size_t peak;
} memory_meter;

ulna_allocator ulna_cli_metered_allocator(memory_meter *meter);

#endif

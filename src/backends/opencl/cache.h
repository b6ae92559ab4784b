/* Small files in the cache folder, each found by a hash. A failure here costs only time, so none is
 * reported. */
#ifndef ULNA_BACKENDS_OPENCL_CACHE_H
#define ULNA_BACKENDS_OPENCL_CACHE_H

#include "backends/opencl/device.h"

uint64_t ulna_cl_hash(uint64_t hash, const void *bytes, size_t size);
uint64_t ulna_cl_hash_text(uint64_t hash, const char *text);

/* Settles the device's folder, given ulna_device_options.cache_folder. False if memory runs out. */
bool ulna_cl_choose_cache(ulna_device *device, const char *folder);

/* The entry, to be released to the context's allocator. It has no data if it is absent or damaged.
 */
ulna_buffer ulna_cl_cache_read(const ulna_device *device, const char *kind, uint64_t key);

/* A device's first write also prunes the folder. */
void ulna_cl_cache_write(ulna_device *device, const char *kind, uint64_t key, ulna_buffer entry);

#endif

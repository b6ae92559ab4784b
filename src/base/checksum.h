/* A checksum that finds accidental damage. It is no defence against forgery. */
#ifndef ULNA_BASE_CHECKSUM_H
#define ULNA_BASE_CHECKSUM_H

#include <stddef.h>
#include <stdint.h>

/* XXH64 with the seed 0. Files hold it, so it can never change. */
uint64_t ulna_checksum(const void *data, size_t size);

#endif

/* What the parts of the fuzzer share. The environment variable ULNA_FUZZ_READER names its target.
 */
#ifndef ULNA_TESTS_FUZZ_FUZZ_H
#define ULNA_TESTS_FUZZ_FUZZ_H

#include "base/byte_stream.h"
#include "base/hash.h"

typedef struct fuzz_bytes {
    const uint8_t *data;
    size_t size;
} fuzz_bytes;

/* Every choice follows from a seed, so that a finding can be repeated. */
typedef struct fuzz_random {
    uint64_t state;
} fuzz_random;

static inline uint64_t random_bits(fuzz_random *random) {
    return ulna_hash(ulna_hash(0, ++random->state), 0);
}

static inline size_t random_below(fuzz_random *random, size_t bound) {
    return bound == 0 ? 0 : (size_t)(random_bits(random) % bound);
}

static inline bool one_in(fuzz_random *random, size_t count) {
    return random_below(random, count) == 0;
}

/* ---- readers.c ---- */

/* Ends the process, as a finding, unless the promise is kept. */
void require(bool is_kept, const char *promise);

/* Writes a file in the process's own folder. The path lasts until the next call. */
const char *scratch_file(const char *name, fuzz_bytes contents);

/* ---- Targets: models.c, tensors.c and cache.c ---- */

void try_model(fuzz_bytes file);
void try_tensor(fuzz_bytes file);
void try_cache_entry(fuzz_bytes file);

/* ---- Mutations, which write a changed file and may borrow parts of a donor ---- */

typedef struct mutation {
    fuzz_random random;
    ulna_byte_stream result;
} mutation;

typedef void mutator(mutation *self, fuzz_bytes file, fuzz_bytes donor);

mutator mutate_bytes;
mutator mutate_flatbuffer;
mutator mutate_protobuf;
mutator mutate_native;

/* A number near the old one, or at an edge. */
uint64_t changed_number(fuzz_random *random, uint64_t old);

/* Changes one aligned integer or float. */
void change_word(fuzz_random *random, uint8_t *bytes, size_t size);

/* ---- libFuzzer's interface, which repeatable.c also speaks ---- */

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed);
size_t LLVMFuzzerCustomCrossOver(const uint8_t *data, size_t size, const uint8_t *donor,
                                 size_t donor_size, uint8_t *result, size_t room, unsigned seed);

#endif

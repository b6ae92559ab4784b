/* XXH64, as Yann Collet's specification of xxHash defines it. It needs no table, and keeps up with
 * memory on any 64-bit processor, so a model's weights can be checked at every load. */
#include "base/checksum.h"

#include <endian.h>
#include <string.h>

enum { LANES = 4, WORD = sizeof(uint64_t), HALF_WORD = sizeof(uint32_t), STRIPE = LANES * WORD };

static const uint64_t PRIME_1 = UINT64_C(0x9e3779b185ebca87);
static const uint64_t PRIME_2 = UINT64_C(0xc2b2ae3d27d4eb4f);
static const uint64_t PRIME_3 = UINT64_C(0x165667b19e3779f9);
static const uint64_t PRIME_4 = UINT64_C(0x85ebca77c2b2ae63);
static const uint64_t PRIME_5 = UINT64_C(0x27d4eb2f165667c5);

static uint64_t rotate(uint64_t bits, unsigned places) {
    return bits << places | bits >> (64 - places);
}

static uint64_t load(const unsigned char *bytes, size_t size) {
    uint64_t word = 0;
    memcpy(&word, bytes, size);
    return le64toh(word);
}

static uint64_t absorb(uint64_t sum, uint64_t word) {
    return rotate(sum + word * PRIME_2, 31) * PRIME_1;
}

static uint64_t sum_stripes(const unsigned char *bytes, size_t count) {
    uint64_t lanes[LANES] = {PRIME_1 + PRIME_2, PRIME_2, 0, -PRIME_1};
    for (size_t stripe = 0; stripe < count; stripe++) {
        for (size_t lane = 0; lane < LANES; lane++) {
            lanes[lane] = absorb(lanes[lane], load(bytes + stripe * STRIPE + lane * WORD, WORD));
        }
    }
    uint64_t sum =
        rotate(lanes[0], 1) + rotate(lanes[1], 7) + rotate(lanes[2], 12) + rotate(lanes[3], 18);
    for (size_t lane = 0; lane < LANES; lane++) {
        sum = (sum ^ absorb(0, lanes[lane])) * PRIME_1 + PRIME_4;
    }
    return sum;
}

uint64_t ulna_checksum(const void *data, size_t size) {
    const unsigned char *bytes = data;
    uint64_t sum = (size < STRIPE ? PRIME_5 : sum_stripes(bytes, size / STRIPE)) + size;
    size_t place = size - size % STRIPE;
    for (; size - place >= WORD; place += WORD) {
        sum = rotate(sum ^ absorb(0, load(bytes + place, WORD)), 27) * PRIME_1 + PRIME_4;
    }
    for (; size - place >= HALF_WORD; place += HALF_WORD) {
        sum = rotate(sum ^ load(bytes + place, HALF_WORD) * PRIME_1, 23) * PRIME_2 + PRIME_3;
    }
    for (; place < size; place++) {
        sum = rotate(sum ^ bytes[place] * PRIME_5, 11) * PRIME_1;
    }
    sum = (sum ^ sum >> 33) * PRIME_2;
    sum = (sum ^ sum >> 29) * PRIME_3;
    return sum ^ sum >> 32;
}

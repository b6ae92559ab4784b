/* Mutations of plain bytes and of FlatBuffers, whose parts must stay where their offsets say. */
#include <float.h>
#include <math.h>
#include <string.h>

#include "base/arithmetic.h"
#include "fuzz.h"

enum { WORD = sizeof(uint32_t), SMALL = 10, MOST_GROWTH = 32, LONGEST_REMADE_VECTOR = 64 };

uint64_t changed_number(fuzz_random *random, uint64_t old) {
    static const unsigned EDGES[] = {7, 8, 15, 16, 20, 24, 27, 30, 31, 32, 40, 62, 63};
    const uint64_t step = random_below(random, 3) - UINT64_C(1);
    const uint64_t edge = (UINT64_C(1) << EDGES[random_below(random, ULNA_COUNT(EDGES))]) + step;
    const uint64_t small = random_below(random, SMALL);
    const uint64_t choices[] = {0,
                                1,
                                small,
                                small,
                                -small,
                                UINT64_MAX,
                                old + 1,
                                old - 1,
                                old * 2,
                                edge,
                                -edge,
                                edge,
                                random_below(random, UINT8_MAX)};
    return choices[random_below(random, ULNA_COUNT(choices))];
}

void change_word(fuzz_random *random, uint8_t *bytes, size_t size) {
    static const float REALS[] = {0,     -0.0F,   1,       -1,           0.5F,     3,         1e-9F,
                                  1e10F, FLT_MIN, FLT_MAX, FLT_TRUE_MIN, INFINITY, -INFINITY, NAN};
    static const size_t WIDTHS[] = {1, 2, WORD, WORD, WORD, WORD, sizeof(uint64_t)};
    const size_t width = WIDTHS[random_below(random, ULNA_COUNT(WIDTHS))];
    if (size < width) {
        return;
    }
    uint8_t *place = bytes + width * random_below(random, size / width);
    uint64_t number = 0;
    memcpy(&number, place, width);
    if (width == WORD && one_in(random, 5)) {
        memcpy(&number, &REALS[random_below(random, ULNA_COUNT(REALS))], WORD);
    } else if (one_in(random, 5)) {
        memcpy(&number, bytes + width * random_below(random, size / width), width);
    } else {
        number = changed_number(random, number);
    }
    memcpy(place, &number, width);
}

void mutate_bytes(mutation *self, fuzz_bytes file, fuzz_bytes donor) {
    static const uint8_t ROOM[MOST_GROWTH];
    ulna_byte_stream *result = &self->result;
    const size_t start = result->size;
    ulna_stream_append(result, file.data, file.size);
    if (one_in(&self->random, SMALL) && donor.size > 0) {
        const size_t from = random_below(&self->random, donor.size);
        ulna_stream_insert(result, start + random_below(&self->random, file.size + 1),
                           donor.data + from, random_below(&self->random, donor.size - from) + 1);
        return;
    }
    ulna_stream_append(result, ROOM, sizeof ROOM);
    result->size = start + LLVMFuzzerMutate((uint8_t *)result->buffer.data + start, file.size,
                                            file.size + sizeof ROOM);
}

static uint32_t word_at(fuzz_bytes file, size_t place) {
    uint32_t word = 0;
    memcpy(&word, file.data + place, WORD);
    return word;
}

static void set_word(mutation *self, size_t place, size_t word) {
    memcpy((uint8_t *)self->result.buffer.data + place, &(uint32_t){(uint32_t)word}, WORD);
}

/* The place of a word that could be an offset, or else 0. */
static size_t some_offset(fuzz_random *random, fuzz_bytes file) {
    for (size_t tries = 0; tries < SMALL && file.size >= WORD; tries++) {
        const size_t place = WORD * random_below(random, file.size / WORD);
        const uint32_t distance = word_at(file, place);
        if (distance > 0 && distance % WORD == 0 && distance <= file.size - WORD - place) {
            return place;
        }
    }
    return 0;
}

/* Puts a vector of words at the file's end, with one more or one fewer than the one it replaces. */
static void remake_vector(mutation *self, fuzz_bytes file, size_t offset) {
    const size_t vector = offset + word_at(file, offset);
    const size_t count = word_at(file, vector);
    if (count > LONGEST_REMADE_VECTOR || count >= (file.size - vector) / WORD) {
        return;
    }
    const size_t place = random_below(&self->random, count + 1);
    const bool shrinks = place < count && one_in(&self->random, 2);
    const uint8_t *elements = file.data + vector + WORD;
    const uint32_t added = (uint32_t)changed_number(&self->random, 1);
    ulna_stream_append(&self->result, file.data + vector, WORD + place * WORD);
    ulna_stream_append(&self->result, &added, shrinks ? 0 : WORD);
    ulna_stream_append(&self->result, elements + (place + shrinks) * WORD,
                       (count - place - shrinks) * WORD);
    set_word(self, file.size, shrinks ? count - 1 : count + 1);
    set_word(self, offset, file.size - offset);
}

void mutate_flatbuffer(mutation *self, fuzz_bytes file, fuzz_bytes donor) {
    (void)donor;
    ulna_stream_append(&self->result, file.data, file.size);
    const size_t offset = some_offset(&self->random, file);
    const size_t other = some_offset(&self->random, file);
    if (offset > 0 && one_in(&self->random, 4)) {
        remake_vector(self, file, offset);
    } else if (offset > 0 && other > 0 && one_in(&self->random, SMALL)) {
        set_word(self, offset, other + word_at(file, other) - offset);
    } else {
        change_word(&self->random, self->result.buffer.data, file.size);
    }
}

/* Mutations of Protocol Buffers, which change one field and keep the lengths round it right, and
 * of .ulna files, which then get their checksums anew. They need no schema: whatever parses as a
 * message may be taken for one. */
#include <string.h>

#include "base/arithmetic.h"
#include "base/checksum.h"
#include "formats/protobuf_writer.h"
#include "formats/ulna/layout.h"
#include "fuzz.h"

enum { MOST_DEPTH = 32, MOST_FIELD_NUMBER = 24, LEAST_WEIGHT = 8 };

typedef struct field {
    fuzz_bytes whole; /* empty if there is no such field */
    uint32_t number;
    ulna_wire_type wire_type;
    fuzz_bytes contents;
} field;

/* One field of that number, or of any for 0, with the longer ones more likely. */
static field some_field(fuzz_random *random, fuzz_bytes message, uint32_t number) {
    bool is_damaged = false;
    ulna_protobuf cursor = {message.data, message.size, &is_damaged};
    field chosen = {};
    size_t total = 0;
    const uint8_t *start = cursor.data;
    for (ulna_protobuf_field each; ulna_protobuf_next(&cursor, &each); start = cursor.data) {
        const size_t weight =
            number == 0 || each.number == number ? LEAST_WEIGHT + each.contents.size : 0;
        total += weight;
        if (random_below(random, total) < weight) {
            chosen = (field){{start, (size_t)(cursor.data - start)},
                             each.number,
                             each.wire_type,
                             {each.contents.data, each.contents.size}};
        }
    }
    return is_damaged ? (field){} : chosen;
}

static void append(mutation *self, fuzz_bytes bytes) {
    ulna_stream_append(&self->result, bytes.data, bytes.size);
}

/* Changes, drops or repeats one of some packed numbers. */
static void change_packed(mutation *self, fuzz_bytes numbers) {
    bool is_damaged = false;
    ulna_protobuf_field packed = {.contents = {numbers.data, numbers.size, &is_damaged}};
    const size_t chosen = random_below(&self->random, numbers.size);
    size_t index = 0;
    for (uint64_t number = 0; ulna_protobuf_take(&packed, ULNA_WIRE_VARINT, &number); index++) {
        if (index != chosen || one_in(&self->random, 4)) {
            ulna_protobuf_pack(&self->result, ULNA_WIRE_VARINT, number);
        }
        if (index == chosen && !one_in(&self->random, 4)) {
            ulna_protobuf_pack(&self->result, ULNA_WIRE_VARINT,
                               changed_number(&self->random, number));
        }
    }
}

static void change_words(mutation *self, fuzz_bytes bytes) {
    append(self, bytes);
    if (bytes.size > 0) {
        change_word(&self->random,
                    (uint8_t *)self->result.buffer.data + self->result.size - bytes.size,
                    bytes.size);
    }
}

static void change_message(mutation *self, fuzz_bytes message, fuzz_bytes donor, size_t depth);

static void change_value(mutation *self, field old, field donated, size_t depth) {
    if (old.wire_type == ULNA_WIRE_VARINT) {
        const ulna_protobuf_field number = {
            .contents = {old.contents.data, old.contents.size, &(bool){false}}};
        ulna_protobuf_put(&self->result, old.number, old.wire_type,
                          changed_number(&self->random, (uint64_t)ulna_protobuf_integer(number)));
    } else if (old.wire_type != ULNA_WIRE_BYTES) {
        append(self, (fuzz_bytes){old.whole.data, old.whole.size - old.contents.size});
        change_words(self, old.contents);
    } else {
        const size_t start = ulna_protobuf_begin(&self->result, old.number);
        change_message(self, old.contents, donated.contents, depth + 1);
        ulna_protobuf_end(&self->result, start);
    }
}

static void change_field(mutation *self, field old, fuzz_bytes donor, size_t depth) {
    enum { DROP, REPLACE, REPLACE_TOO, PRECEDE, ADD_OTHER, ADD_NUMBER, KINDS };
    enum { SHORT = 24, ODDS_OF_SHORT = 2, ODDS_OF_LONG = 6 };
    fuzz_random *random = &self->random;
    const field donated = some_field(random, donor, old.number);
    if (!one_in(random, old.whole.size < SHORT ? ODDS_OF_SHORT : ODDS_OF_LONG)) {
        change_value(self, old, donated, depth);
        return;
    }
    const size_t kind = random_below(random, KINDS);
    if (kind == REPLACE || kind == REPLACE_TOO || kind == PRECEDE) {
        append(self, donated.whole);
    }
    if (kind >= PRECEDE) {
        append(self, old.whole);
    }
    if (kind == ADD_OTHER) {
        append(self, some_field(random, donor, 0).whole);
    } else if (kind == ADD_NUMBER) {
        ulna_protobuf_put(&self->result, 1 + (uint32_t)random_below(random, MOST_FIELD_NUMBER),
                          ULNA_WIRE_VARINT, changed_number(random, 1));
    }
}

static void change_message(mutation *self, fuzz_bytes message, fuzz_bytes donor, size_t depth) {
    const field chosen = some_field(&self->random, message, 0);
    if (message.data != nullptr && chosen.whole.data != nullptr && depth < MOST_DEPTH) {
        const size_t start = (size_t)(chosen.whole.data - message.data);
        const size_t end = start + chosen.whole.size;
        append(self, (fuzz_bytes){message.data, start});
        change_field(self, chosen, donor, depth);
        append(self, (fuzz_bytes){message.data + end, message.size - end});
    } else if (one_in(&self->random, 4)) {
        mutate_bytes(self, message, donor);
    } else if (message.size % sizeof(uint32_t) != 0 || one_in(&self->random, 4)) {
        change_packed(self, message);
    } else {
        change_words(self, message);
    }
}

void mutate_protobuf(mutation *self, fuzz_bytes file, fuzz_bytes donor) {
    change_message(self, file, donor, 0);
}

/* ---- .ulna ---- */

static fuzz_bytes description_of(fuzz_bytes file) {
    ulna_native_header header;
    if (file.size < sizeof header) {
        return (fuzz_bytes){};
    }
    memcpy(&header, file.data, sizeof header);
    return (fuzz_bytes){file.data + sizeof header,
                        ulna_min_size((size_t)header.description_size, file.size - sizeof header)};
}

/* Adds each blob that the description lists, from what there is of the old ones. */
static void append_blobs(mutation *self, size_t description_size, fuzz_bytes blobs) {
    static const uint8_t ZEROS[BLOB_ALIGNMENT];
    ulna_byte_stream *result = &self->result;
    size_t place = sizeof(ulna_native_header);
    const size_t end = place + description_size;
    for (size_t taken = 0; place < end;) {
        const uint8_t *file = result->buffer.data;
        ulna_protobuf cursor = {file + place, end - place, &(bool){false}};
        ulna_protobuf_field blob;
        if (!ulna_protobuf_next(&cursor, &blob)) {
            return;
        }
        place = end - cursor.size;
        if (blob.number != MODEL_BLOB || taken > blobs.size) {
            continue;
        }
        size_t size = 0;
        const uint8_t *checksum = nullptr;
        for (ulna_protobuf_field each; ulna_protobuf_next(&blob.contents, &each);) {
            if (each.number == BLOB_SIZE) {
                size = ulna_min_size((size_t)ulna_protobuf_integer(each), blobs.size - taken);
            } else if (each.wire_type == ULNA_WIRE_FIXED64) {
                checksum = each.contents.data;
            }
        }
        if (checksum != nullptr) {
            memcpy((void *)checksum, &(uint64_t){ulna_checksum(blobs.data + taken, size)},
                   sizeof(uint64_t));
        }
        ulna_stream_append(result, ZEROS, -result->size % BLOB_ALIGNMENT);
        ulna_stream_append(result, blobs.data + taken, size);
        taken = ulna_round_up(taken + size, BLOB_ALIGNMENT);
    }
}

void mutate_native(mutation *self, fuzz_bytes file, fuzz_bytes donor) {
    ulna_native_header header = {.version = NATIVE_VERSION};
    memcpy(header.magic, ULNA_NATIVE_MAGIC, sizeof header.magic);
    const fuzz_bytes description = description_of(file);
    const size_t start =
        ulna_min_size(ulna_round_up(sizeof header + description.size, BLOB_ALIGNMENT), file.size);
    ulna_byte_stream blobs = {.allocator = self->result.allocator};
    ulna_stream_append(&blobs, file.data + start, file.size - start);
    ulna_stream_append(&blobs, "", 1); /* so that it has an address */
    ulna_stream_append(&self->result, &header, sizeof header);
    if (one_in(&self->random, 4)) {
        append(self, description);
        change_word(&self->random, blobs.buffer.data, blobs.size);
    } else {
        mutate_protobuf(self, description, description_of(donor));
    }
    const size_t size = self->result.size - sizeof header;
    append_blobs(self, size, (fuzz_bytes){blobs.buffer.data, blobs.size - 1});
    ulna_stream_clear(&blobs);
    uint8_t *result = self->result.buffer.data;
    header.description_size = size;
    header.description_checksum = ulna_checksum(result + sizeof header, size);
    memcpy(result, &header, sizeof header);
}

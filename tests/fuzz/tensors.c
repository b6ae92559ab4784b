/* The target for .npy and text tensors, which are read for an input of a type that they choose. */
#include <string.h>

#include "base/checksum.h"
#include "execute_network/tensor_files.h"
#include "files/npy.h"
#include "fuzz.h"

static void check_round_trip(const ulna_tensor *tensor) {
    g_autoptr(GString) file = ulna_cli_encode_npy(tensor);
    ulna_tensor copy = {};
    require(ulna_cli_decode_npy((const uint8_t *)file->str, file->len, &copy, nullptr) &&
                ulna_shape_count(&copy.shape) == ulna_shape_count(&tensor->shape) &&
                (copy.type != tensor->type ||
                 memcmp(copy.data, tensor->data, ulna_tensor_size(tensor)) == 0),
            "a tensor that was read can be written and read again");
    g_free(copy.data);
}

static void read_as(const char *path, bool are_real, ulna_tensor tensor) {
    g_autoptr(GError) error = nullptr;
    const bool is_read = ulna_cli_read_tensor(path, are_real, &tensor, &error);
    require(is_read == (error == nullptr), "a failure comes with its message");
    if (is_read) {
        check_round_trip(&tensor);
    }
    g_free(tensor.data);
}

void try_tensor(fuzz_bytes file) {
    enum { MOST_NUMBERS = 7 };
    static const float SCALE = 0.25F;
    static const int32_t ZERO_POINT = 3;
    fuzz_random random = {ulna_checksum(file.data, file.size)};
    const bool is_npy = ulna_cli_is_npy(file.data, file.size);
    ulna_tensor input = {.name = "x", .type = (ulna_type)random_below(&random, ULNA_TYPE_COUNT)};
    if (input.type == ULNA_INT8 || input.type == ULNA_INT16) {
        input.quantization = (ulna_quantization){1, &SCALE, &ZERO_POINT};
    }
    input.shape =
        is_npy && one_in(&random, 2)
            ? (ulna_shape){ULNA_UNKNOWN}
            : (ulna_shape){2, {ULNA_UNKNOWN, (int64_t)random_below(&random, MOST_NUMBERS)}};
    read_as(scratch_file("tensor", file), one_in(&random, 2), input);
    /* In place, where the sanitizer knows the file's end. */
    ulna_tensor tensor = {};
    if (is_npy && ulna_cli_decode_npy(file.data, file.size, &tensor, nullptr)) {
        check_round_trip(&tensor);
    }
    g_free(tensor.data);
}

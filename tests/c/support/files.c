/* Running a model of which a test knows only its file. */
#include "support/files.h"

#include "base/checksum.h"
#include "base/hash.h"
#include "support/trial.h"

const ulna_tensor *inputs_for(const ulna_model *model, ulna_region *region) {
    const ulna_signature *signature = ulna_model_signature(model, 0);
    ulna_tensor *inputs =
        ulna_region_copy(region, signature->inputs, signature->input_count * sizeof *inputs);
    assert_non_null(inputs);
    for (ulna_tensor *input = inputs; input < inputs + signature->input_count; input++) {
        input->shape.rank = (int32_t)ulna_max(input->shape.rank, 0);
        for (int32_t axis = 0; axis < input->shape.rank; axis++) {
            input->shape.dims[axis] = input->shape.dims[axis] < 0 ? 1 : input->shape.dims[axis];
        }
        input->data = ulna_region_array(region, ulna_tensor_size(input), 1);
        assert_non_null(input->data);
        for (size_t index = 0, count = ulna_shape_count(&input->shape); index < count; index++) {
            ulna_tensor_set(input, index, index % 3 != 2);
        }
    }
    return inputs;
}

uint64_t output_digest(const ulna_session *session) {
    uint64_t digest = 0;
    for (size_t index = 0; ulna_session_output(session, index) != nullptr; index++) {
        const ulna_tensor *output = ulna_session_output(session, index);
        digest = ulna_hash(digest, ulna_checksum(output->data, ulna_tensor_size(output)));
        for (int32_t axis = 0; axis < output->shape.rank; axis++) {
            digest = ulna_hash(digest, (uint64_t)output->shape.dims[axis]);
        }
    }
    return digest;
}

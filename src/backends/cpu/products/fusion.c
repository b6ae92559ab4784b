/* Fusing the element-wise nodes after a convolution: into its kernel's epilogue as far as they fit
 * it, and the rest as a chain over each tile while that is still in the cache. */
#include <math.h>

#include "backends/cpu/products/convolution.h"
#include "graph/elements.h"

/* The next node, if it is of that kind and leaves the shape and encoding as they are. */
static ulna_node *like_follower(const ulna_compiler *compiler, ulna_op op) {
    ulna_node *follower = ulna_cpu_follower(compiler);
    const ulna_tensor *result = &compiler->workload.outputs[0]->tensor;
    const bool is_like = follower != nullptr && follower->op == op &&
                         ulna_same_encoding(ulna_output(follower, 0), result) &&
                         ulna_same_shape(&ulna_output(follower, 0)->shape, &result->shape);
    return is_like ? follower : nullptr;
}

static void absorb_residual(ulna_compiler *compiler, ulna_convolution *convolution) {
    ulna_node *add = like_follower(compiler, ULNA_OP_BINARY);
    if (add == nullptr || add->attributes.binary.function != ULNA_ADD) {
        return;
    }
    ulna_value *other = add->inputs[add->inputs[0] == compiler->workload.outputs[0] ? 1 : 0];
    if (other->tensor.type == ULNA_FLOAT32 &&
        ulna_shape_count(&other->tensor.shape) == ulna_shape_count(&ulna_output(add, 0)->shape)) {
        convolution->residual = ulna_cpu_read(compiler, other);
        ulna_cpu_absorb(compiler, add);
    }
}

static bool is_by_channel(const ulna_convolution *convolution, const ulna_value *value) {
    const ulna_shape *shape = &value->tensor.shape;
    const int64_t count = (int64_t)ulna_shape_count(shape);
    /* A matrix times a vector has one channel, but no axis for it. */
    return ulna_is_constant(value) &&
           (count == 1 || (count == convolution->geometry.output_channels &&
                           count == shape->dims[shape->rank - 1]));
}

static void absorb_slopes(ulna_compiler *compiler, ulna_convolution *convolution) {
    ulna_node *leaky = like_follower(compiler, ULNA_OP_UNARY);
    ulna_node *prelu = like_follower(compiler, ULNA_OP_BINARY);
    if (leaky != nullptr && leaky->attributes.unary.function == ULNA_LEAKY_RELU) {
        convolution->slopes =
            (ulna_slot){.tensor = {.type = ULNA_FLOAT32, .data = &leaky->attributes.unary.alpha}};
        ulna_cpu_absorb(compiler, leaky);
    } else if (prelu != nullptr && prelu->attributes.binary.function == ULNA_PRELU &&
               is_by_channel(convolution, prelu->inputs[1])) {
        convolution->slopes = ulna_cpu_read(compiler, prelu->inputs[1]);
        ulna_cpu_absorb(compiler, prelu);
    }
}

/* A bound as the output stores it. */
static float stored_bound(const ulna_convolution *convolution, float bound) {
    if (convolution->finish == ULNA_FINISH_FLOATS) {
        return bound;
    }
    uint8_t byte = 0;
    const ulna_tensor *output = &convolution->output.tensor;
    const ulna_tensor scalar = {
        .type = output->type, .quantization = output->quantization, .data = &byte};
    ulna_tensor_set(&scalar, 0, bound);
    return (float)ulna_get_integer(&scalar, 0);
}

static void absorb_clamp(ulna_compiler *compiler, ulna_convolution *convolution) {
    ulna_node *clamp = like_follower(compiler, ULNA_OP_UNARY);
    if (clamp != nullptr && clamp->attributes.unary.function == ULNA_CLAMP &&
        clamp->attributes.unary.alpha <= clamp->attributes.unary.beta) {
        convolution->lowest = stored_bound(convolution, clamp->attributes.unary.alpha);
        convolution->highest = stored_bound(convolution, clamp->attributes.unary.beta);
        ulna_cpu_absorb(compiler, clamp);
    }
}

void ulna_convolution_absorb_followers(ulna_compiler *compiler, ulna_convolution *convolution) {
    if (convolution->finish == ULNA_FINISH_FLOATS) {
        absorb_residual(compiler, convolution);
        absorb_slopes(compiler, convolution);
    }
    if (convolution->finish == ULNA_FINISH_FLOATS || convolution->finish == ULNA_FINISH_BYTES) {
        absorb_clamp(compiler, convolution);
    }
    convolution->chain = ulna_chain_in_place(compiler);
}

/* A float depthwise convolution and the pointwise one after it, tile by tile, so that the image
 * between them never leaves the first-level cache. */
#include "backends/cpu/products/fused.h"
#include "backends/cpu/products/part.h"

enum { LEAST_PIXELS = 512 };

static bool is_pointwise(const ulna_node *node) {
    if (node == nullptr || node->op != ULNA_OP_CONVOLUTION || !ulna_is_float_product(node)) {
        return false;
    }
    const ulna_geometry geometry = ulna_node_geometry(node);
    return geometry.groups == 1 && ulna_keeps_pixels(&geometry);
}

bool ulna_emit_separable(ulna_compiler *compiler, const ulna_convolution *depthwise) {
    ulna_node *follower = ulna_cpu_follower(compiler);
    const ulna_slot between = ulna_cpu_output(compiler);
    /* Only a chain with no other operand can run on a tile that has been moved. */
    const bool is_self_contained =
        ulna_slot_is_absent(&depthwise->residual) &&
        (depthwise->chain == nullptr || depthwise->chain->operand_count == 1);
    /* A small image stays in the cache anyway, and its layers are better shared out by channels. */
    if (depthwise->finish != ULNA_FINISH_FLOATS || !ulna_is_depthwise(depthwise) ||
        !is_self_contained || !is_pointwise(follower) ||
        follower->inputs[0] != compiler->workload.outputs[0] ||
        ulna_shape_count(&between.tensor.shape) / (size_t)depthwise->geometry.output_channels <
            LEAST_PIXELS) {
        return false;
    }
    const ulna_part *producer = ulna_convolution_as_part(compiler, depthwise);
    ulna_cpu_absorb(compiler, follower);
    ulna_convolution pointwise = ulna_describe_product(compiler, follower, between);
    pointwise.producer = producer;
    ulna_convolution_absorb_followers(compiler, &pointwise);
    ulna_convolution_emit(compiler, &pointwise);
    return true;
}

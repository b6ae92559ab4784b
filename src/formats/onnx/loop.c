/* Building a LOOP, for ONNX's own loops and for operators that are lowered to one. */
#include "formats/onnx/lowering.h"

void ulna_onnx_loop_open(ulna_onnx_loop *loop, ulna_onnx_call *call) {
    ulna_builder *body = ulna_add_body(call->builder);
    *loop = (ulna_onnx_loop){.outer = call, .inner = *call, .bodies.builders = {body}};
    loop->scope = ulna_onnx_inner_scope(call->scope, &loop->bodies, 0);
    loop->inner.scope = &loop->scope;
    loop->inner.builder = body;
    loop->turn = ulna_add_input(body, &(ulna_tensor){.type = ULNA_INT64});
}

ulna_value *ulna_onnx_loop_carry(ulna_onnx_loop *loop, ulna_value *initial) {
    loop->carried_count++;
    return ulna_onnx_hand_over(&loop->scope, initial);
}

ulna_value *ulna_onnx_loop_scan(ulna_onnx_loop *loop, ulna_value *x, int32_t axis) {
    return gather(&loop->inner, ulna_onnx_capture(&loop->scope, x), axis, loop->turn);
}

void ulna_onnx_loop_proceed(ulna_onnx_loop *loop, ulna_value *condition) {
    ulna_onnx_call *inner = &loop->inner;
    ulna_onnx_loop_yield(loop, condition == nullptr ? truth(inner) : as_scalar(inner, condition));
}

void ulna_onnx_loop_yield(ulna_onnx_loop *loop, ulna_value *result) {
    ulna_add_output(loop->inner.builder, result, nullptr);
}

ulna_value *ulna_onnx_loop_close(ulna_onnx_loop *loop, ulna_value *limit, ulna_value *condition) {
    ulna_onnx_call *call = loop->outer;
    ulna_value *const controls[] = {limit == nullptr ? nullptr : as_scalar(call, limit),
                                    condition == nullptr ? nullptr : as_scalar(call, condition)};
    return ulna_onnx_add_control(call->scope, &loop->bodies,
                                 (ulna_node_description){.op = ULNA_OP_LOOP,
                                                         .attributes.loop = {loop->carried_count},
                                                         .inputs = controls,
                                                         .input_count = ULNA_COUNT(controls)});
}

/* Runs IF and LOOP. A loop's body writes each carried value to one of two buffers in turn, and each
 * stacked one to the end of its stack, so that once those have grown a turn copies nothing. */
#include "runtime/control_flow.h"

#include <string.h>

#include "base/arithmetic.h"
#include "graph/elements.h"
#include "ops/primitive.h"

enum { LOOP_LIMIT, LOOP_CONDITION, LOOP_FIRST_ARGUMENT };
enum { BUFFERS_PER_OUTPUT = 2 };

struct ulna_control_flow {
    const ulna_node *node;
    ulna_executor bodies[ULNA_MAX_BODIES];
    ulna_tensor *outputs;
    /* The rest serve a loop. Its body has one input before the carried, and one output. */
    int64_t turn;
    ulna_tensor *body_inputs;
    ulna_buffer *targets;
    ulna_buffer (*buffers)[BUFFERS_PER_OUTPUT];
};

ulna_control_flow *ulna_control_flow_create(const ulna_node *node, size_t depth,
                                            ulna_region *region) {
    const size_t count = node->output_count;
    ulna_control_flow flow = {
        .node = node,
        .outputs = ulna_region_array(region, count, sizeof *flow.outputs),
        .body_inputs = ulna_region_array(region, 1 + node->input_count, sizeof *flow.body_inputs),
        .targets = ulna_region_array(region, 1 + count, sizeof *flow.targets),
        .buffers = ulna_region_array(region, count, sizeof *flow.buffers)};
    if (flow.outputs == nullptr || flow.body_inputs == nullptr || flow.targets == nullptr ||
        flow.buffers == nullptr) {
        return nullptr;
    }
    for (size_t index = 0; index < ULNA_MAX_BODIES; index++) {
        flow.bodies[index] = (ulna_executor){.graph = node->bodies[index], .depth = depth};
    }
    for (size_t index = 0; index < count; index++) {
        flow.outputs[index] = *ulna_output(node, index);
    }
    return ulna_region_copy(region, &flow, sizeof flow);
}

void ulna_control_flow_clear(ulna_control_flow *flow, const ulna_allocator *allocator) {
    if (flow == nullptr) {
        return;
    }
    for (size_t index = 0; index < ULNA_MAX_BODIES; index++) {
        ulna_executor_clear(&flow->bodies[index], allocator);
    }
    for (size_t index = 0; index < flow->node->output_count; index++) {
        for (size_t side = 0; side < BUFFERS_PER_OUTPUT; side++) {
            const ulna_buffer *buffer = &flow->buffers[index][side];
            ulna_release_for_good(allocator, buffer->data, buffer->size);
        }
    }
}

/* Leaves `number` as it is if the tensor is absent. */
static ulna_status read_scalar(const ulna_tensor *tensor, int64_t *number, ulna_error *error) {
    if (tensor->data == nullptr) {
        return ULNA_OK;
    }
    if (ulna_shape_count(&tensor->shape) != 1) {
        return ulna_fail(error, ULNA_INVALID_ARGUMENT,
                         "'%.200s' steers control flow, so it must hold one element, not %s",
                         tensor->name, ulna_shape_format(&tensor->shape).text);
    }
    *number = ulna_get_integer(tensor, 0);
    return ULNA_OK;
}

static ulna_status run_if(ulna_control_flow *flow, const ulna_tensor *inputs,
                          const ulna_run_scope *run) {
    int64_t condition = 0;
    ULNA_TRY(read_scalar(&inputs[0], &condition, run->error));
    ulna_arguments arguments = {.inputs = &inputs[1]};
    ULNA_TRY(ulna_executor_run(&flow->bodies[condition != 0 ? 0 : 1], &arguments, run));
    for (size_t index = 0; index < flow->node->output_count; index++) {
        flow->outputs[index].shape = arguments.outputs[index].shape;
        flow->outputs[index].data = arguments.outputs[index].data;
    }
    return ULNA_OK;
}

/* Sees that a buffer holds the tensor at `offset`, keeping what lies before. */
static ulna_status store(ulna_buffer *buffer, size_t offset, const ulna_tensor *tensor,
                         const ulna_run_scope *run) {
    if (buffer->data != nullptr && tensor->data == (unsigned char *)buffer->data + offset) {
        return ULNA_OK;
    }
    const size_t size = ulna_tensor_size(tensor);
    if (!ulna_buffer_reserve(&run->plan->context->allocator, buffer, offset + size, offset)) {
        return ulna_fail_memory(run->error);
    }
    if (size > 0) {
        memcpy((unsigned char *)buffer->data + offset, tensor->data, size);
    }
    return ULNA_OK;
}

static ulna_buffer *carrying_buffer(const ulna_control_flow *flow, size_t index) {
    return &flow->buffers[index][flow->turn % BUFFERS_PER_OUTPUT];
}

static ulna_status carry(ulna_control_flow *flow, size_t index, const ulna_tensor *value,
                         const ulna_run_scope *run) {
    ulna_buffer *buffer = carrying_buffer(flow, index);
    ULNA_TRY(store(buffer, 0, value, run));
    flow->outputs[index].shape = value->shape;
    flow->outputs[index].data = buffer->data;
    flow->body_inputs[1 + index] = flow->outputs[index];
    return ULNA_OK;
}

static ulna_status stack(ulna_control_flow *flow, size_t index, const ulna_tensor *value,
                         const ulna_run_scope *run) {
    ulna_tensor *output = &flow->outputs[index];
    if (value->shape.rank == ULNA_MAX_RANK || ulna_type_size(value->type) == 0) {
        return ulna_fail(run->error, ULNA_UNSUPPORTED, "a loop cannot stack %s%s",
                         ulna_type_name(value->type), ulna_shape_format(&value->shape).text);
    }
    ulna_shape before = {.rank = 1 + value->shape.rank, .dims = {flow->turn}};
    memcpy(&before.dims[1], value->shape.dims, (size_t)value->shape.rank * sizeof(int64_t));
    if (flow->turn > 0 && !ulna_same_shape(&before, &output->shape)) {
        return ulna_fail(run->error, ULNA_INVALID_ARGUMENT,
                         "'%.200s' is %s at this turn, and does not stack on %s", value->name,
                         ulna_shape_format(&value->shape).text,
                         ulna_shape_format(&output->shape).text);
    }
    ULNA_TRY(store(&flow->buffers[index][0], ulna_tensor_size(output), value, run));
    output->shape = before;
    output->shape.dims[0]++;
    output->data = flow->buffers[index][0].data;
    return ULNA_OK;
}

/* Stacks of no turns, shaped as far as the body tells. */
static ulna_status start_stacks(ulna_control_flow *flow, const ulna_graph *body,
                                const ulna_run_scope *run) {
    for (size_t index = flow->node->attributes.loop.carried_count; index < flow->node->output_count;
         index++) {
        const ulna_shape *item = &ulna_input(&body->results, 1 + index)->shape;
        ulna_tensor *output = &flow->outputs[index];
        output->shape = (ulna_shape){.rank = 1};
        for (int32_t axis = 0; item->rank < ULNA_MAX_RANK && axis < item->rank; axis++) {
            output->shape.dims[output->shape.rank++] = ulna_max(item->dims[axis], 0);
        }
        ULNA_TRY(store(&flow->buffers[index][0], 0, output, run));
        output->data = flow->buffers[index][0].data;
    }
    return ULNA_OK;
}

/* A body that never runs need not suit its arguments; its stacks then keep the shapes that they
 * have. */
static ulna_status take_no_turns(ulna_control_flow *flow, const ulna_run_scope *run) {
    const size_t carried_count = flow->node->attributes.loop.carried_count;
    for (size_t index = 0; index < carried_count; index++) {
        ULNA_TRY(carry(flow, index, &flow->body_inputs[1 + index], run));
    }
    if (carried_count == flow->node->output_count) {
        return ULNA_OK;
    }
    ulna_run_scope quiet = *run;
    quiet.error = nullptr;
    const ulna_graph *body = flow->node->bodies[0];
    if (ulna_executor_foresee(&flow->bodies[0], flow->body_inputs, &body, &quiet) ==
        ULNA_OUT_OF_MEMORY) {
        return ulna_fail_memory(run->error);
    }
    return start_stacks(flow, body, run);
}

static ulna_buffer room_on_stack(const ulna_control_flow *flow, size_t index) {
    const ulna_buffer *buffer = &flow->buffers[index][0];
    const size_t used = ulna_tensor_size(&flow->outputs[index]);
    return (ulna_buffer){(unsigned char *)buffer->data + used, buffer->size - used};
}

static ulna_status run_turn(ulna_control_flow *flow, int64_t *condition,
                            const ulna_run_scope *run) {
    const size_t carried_count = flow->node->attributes.loop.carried_count;
    const size_t count = flow->node->output_count;
    for (size_t index = 0; index < count; index++) {
        flow->targets[1 + index] =
            index < carried_count ? *carrying_buffer(flow, index) : room_on_stack(flow, index);
    }
    ulna_arguments arguments = {.inputs = flow->body_inputs, .targets = flow->targets};
    ULNA_TRY(ulna_executor_run(&flow->bodies[0], &arguments, run));
    for (size_t index = 0; index < count; index++) {
        const ulna_tensor *value = &arguments.outputs[1 + index];
        ULNA_TRY(index < carried_count ? carry(flow, index, value, run)
                                       : stack(flow, index, value, run));
    }
    return read_scalar(&arguments.outputs[0], condition, run->error);
}

static ulna_status run_loop(ulna_control_flow *flow, const ulna_tensor *inputs,
                            const ulna_run_scope *run) {
    const ulna_node *node = flow->node;
    int64_t limit = INT64_MAX;
    int64_t condition = 1;
    int64_t *const controls[] = {[LOOP_LIMIT] = &limit, [LOOP_CONDITION] = &condition};
    flow->body_inputs[0] = (ulna_tensor){.name = "", .type = ULNA_INT64, .data = &flow->turn};
    for (size_t index = 0; index < node->input_count; index++) {
        if (index < LOOP_FIRST_ARGUMENT) {
            ULNA_TRY(read_scalar(&inputs[index], controls[index], run->error));
        } else {
            flow->body_inputs[1 + index - LOOP_FIRST_ARGUMENT] = inputs[index];
        }
    }
    ULNA_TRY(start_stacks(flow, node->bodies[0], run));
    ulna_run_scope inside = *run;
    inside.is_in_loop = true;
    for (flow->turn = 0; condition != 0 && flow->turn < limit; flow->turn++) {
        ULNA_TRY(ulna_check_stop(run));
        ULNA_TRY(run_turn(flow, &condition, &inside));
    }
    return flow->turn == 0 ? take_no_turns(flow, &inside) : ULNA_OK;
}

ulna_status ulna_control_flow_run(ulna_control_flow *flow, ulna_arguments *arguments,
                                  const ulna_run_scope *run) {
    const ulna_node *node = flow->node;
    const ulna_status status = node->op == ULNA_OP_IF ? run_if(flow, arguments->inputs, run)
                                                      : run_loop(flow, arguments->inputs, run);
    if (status != ULNA_OK) {
        ulna_error_prefix(run->error, "in node '%.100s' (%.60s)", node->name, node->operator_name);
        return status;
    }
    arguments->outputs = flow->outputs;
    if (run->on_layer == nullptr) {
        return ULNA_OK;
    }
    /* It is shown with no time of its own, since its bodies' steps were shown with theirs. */
    ulna_layer layer = {.backend = ULNA_RUNTIME_NAME,
                        .kernel = ulna_primitive_of(node->op)->name,
                        .input_count = node->input_count,
                        .inputs = arguments->inputs,
                        .output_count = node->output_count,
                        .outputs = flow->outputs};
    return ulna_report_layer(run, node, &layer);
}

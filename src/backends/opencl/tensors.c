/* Giving values their tensors on the device, and uploading constants. */
#include <string.h>

#include "backends/opencl/compiler.h"
#include "ops/elementwise.h"

static bool is_inside(const ulna_cl_compiler *compiler, const ulna_node *node) {
    return node != nullptr &&
           ulna_position_of(compiler->compilation, node) < compiler->compilation->node_count;
}

bool ulna_cl_is_ready(const ulna_cl_compiler *compiler, const ulna_value *value) {
    const ulna_value *root = ulna_origin_of(value);
    return compiler->tensors[root->id] != nullptr || !is_inside(compiler, root->producer);
}

static ulna_cl_operand add_tensor(ulna_cl_compiler *compiler, ulna_cl_tensor tensor,
                                  ulna_tensor encoding) {
    tensor.type = encoding.type;
    tensor.next = compiler->first_tensor;
    encoding.data = nullptr;
    ulna_cl_tensor *added = ulna_region_copy(compiler->compilation->region, &tensor, sizeof tensor);
    if (added == nullptr) {
        ulna_cl_note(compiler, ulna_fail_memory(compiler->compilation->error));
        return (ulna_cl_operand){&compiler->spare, encoding};
    }
    compiler->first_tensor = added;
    return (ulna_cl_operand){added, encoding};
}

ulna_cl_operand ulna_cl_scratch(ulna_cl_compiler *compiler, ulna_type type, size_t count) {
    return add_tensor(compiler,
                      (ulna_cl_tensor){ULNA_CL_IN_ARENA, .size = count * ulna_type_size(type)},
                      (ulna_tensor){.type = type});
}

static ulna_status upload(const ulna_device *device, const ulna_packing *packing, cl_mem *memory,
                          ulna_error *error) {
    if (packing->pack == nullptr) {
        return ulna_cl_allocate(device, packing->size, packing->job, memory, error);
    }
    void *packed = ulna_allocate_zeroed(&device->context->allocator, packing->size, 1);
    if (packed == nullptr) {
        return ulna_fail_memory(error);
    }
    packing->pack(packing->job, packed);
    const ulna_status status = ulna_cl_allocate(device, packing->size, packed, memory, error);
    ulna_release(&device->context->allocator, packed);
    return status;
}

static ulna_status make_image(const ulna_device *device, ulna_cl_constant *constant, ulna_type type,
                              size_t size, ulna_error *error) {
    static const uint32_t TYPES[] = {
        [1] = CL_UNSIGNED_INT8, [2] = CL_UNSIGNED_INT16, [4] = CL_UNSIGNED_INT32};
    const cl_image_format format = {CL_RGBA, TYPES[ulna_type_size(type)]};
    const cl_image_desc description = {CL_MEM_OBJECT_IMAGE1D_BUFFER,
                                       size / ulna_type_size(type) / ULNA_CL_TEXEL_ELEMENTS,
                                       .buffer = constant->memory};
    int32_t code = CL_SUCCESS;
    constant->image = device->api->create_image(device->handle, CL_MEM_READ_ONLY, &format,
                                                &description, nullptr, &code);
    return ulna_cl_check(code, "making an image of weights", error);
}

static void leave_blank(const void *job, void *constant) {
    (void)job;
    *(ulna_cl_constant *)constant = (ulna_cl_constant){};
}

/* The plan's cache holds only the record of a constant, under the key of its packing. */
static ulna_cl_constant *find_record(const ulna_cl_compiler *compiler, ulna_type type,
                                     const ulna_packing *packing) {
    const ulna_compilation *compilation = compiler->compilation;
    if (packing->source == nullptr) {
        return ulna_region_array(compilation->region, 1, sizeof(ulna_cl_constant));
    }
    ulna_packing key = {packing->source,
                        {(int64_t)(uintptr_t)packing->pack, (int64_t)packing->size, type,
                         (int64_t)(uintptr_t)packing->source->tensor.quantization.scales,
                         packing->source->tensor.type},
                        sizeof(ulna_cl_constant),
                        leave_blank};
    enum { OWN = 5 };
    memcpy(key.parameters + OWN, packing->parameters,
           sizeof key.parameters - OWN * sizeof(int64_t));
    return (ulna_cl_constant *)ulna_weight_cache_get(compilation->weights, &key,
                                                     compilation->region);
}

/* With no `pack`, the packing's job is the bytes themselves. */
ulna_cl_operand ulna_cl_packed(ulna_cl_compiler *compiler, ulna_type type,
                               const ulna_packing *packing, bool as_image) {
    ulna_error *error = compiler->compilation->error;
    ulna_cl_plan *plan = compiler->partition->session->plan;
    ulna_cl_constant *constant =
        packing->job == nullptr ? nullptr : find_record(compiler, type, packing);
    if (constant == nullptr) {
        ulna_cl_note(compiler, ulna_fail_memory(error));
    }
    if (constant != nullptr && compiler->status == ULNA_OK) {
        const bool is_plans = packing->source != nullptr && packing->source->is_lasting;
        ulna_cl_constant **first = is_plans ? &plan->constants : &compiler->partition->constants;
        pthread_mutex_lock(&plan->lock);
        if (constant->memory == nullptr &&
            ulna_cl_note(compiler, upload(plan->device, packing, &constant->memory, error))) {
            constant->next = *first;
            *first = constant;
        }
        if (as_image && constant->memory != nullptr && constant->image == nullptr) {
            ulna_cl_note(compiler, make_image(plan->device, constant, type, packing->size, error));
        }
        pthread_mutex_unlock(&plan->lock);
    }
    return add_tensor(
        compiler, (ulna_cl_tensor){ULNA_CL_CONSTANT, .size = packing->size, .constant = constant},
        (ulna_tensor){.type = type});
}

ulna_cl_operand ulna_cl_table(ulna_cl_compiler *compiler, ulna_type type, const void *elements,
                              size_t count) {
    return ulna_cl_packed(compiler, type,
                          &(ulna_packing){.size = count * ulna_type_size(type), .job = elements},
                          false);
}

static ulna_type wider_type(const ulna_tensor *tensor) {
    return ulna_is_plain_integer(tensor) ? ULNA_INT64 : ULNA_FLOAT32;
}

static void pack_wider(const void *job, void *packed) {
    const ulna_tensor *source = job;
    const ulna_tensor target = {.type = wider_type(source), .shape = source->shape, .data = packed};
    ulna_convert_elements((ulna_element){source, 0}, (ulna_element){&target, 0},
                          ulna_shape_count(&source->shape));
}

static ulna_cl_operand constant_of(ulna_cl_compiler *compiler, const ulna_value *value,
                                   const ulna_value *root) {
    ulna_tensor tensor = value->tensor;
    tensor.data = root->tensor.data;
    const bool is_kept = ulna_cl_can_store(&tensor);
    const ulna_type type = is_kept ? tensor.type : wider_type(&tensor);
    const ulna_packing packing = {root,
                                  {tensor.type},
                                  ulna_shape_count(&tensor.shape) * ulna_type_size(type),
                                  is_kept ? nullptr : pack_wider,
                                  is_kept ? tensor.data : &tensor};
    ulna_cl_operand operand = ulna_cl_packed(compiler, type, &packing, false);
    operand.encoding.quantization = is_kept ? tensor.quantization : (ulna_quantization){};
    return operand;
}

ulna_cl_operand ulna_cl_input(ulna_cl_compiler *compiler, ulna_value *value) {
    ulna_value *root = ulna_origin_of(value);
    if (ulna_is_constant(root)) {
        return constant_of(compiler, value, root);
    }
    ulna_cl_tensor **tensor = &compiler->tensors[root->id];
    if (*tensor == nullptr) {
        *tensor = add_tensor(compiler,
                             (ulna_cl_tensor){ULNA_CL_INPUT, root,
                                              .size = ulna_tensor_size(&root->tensor)},
                             root->tensor)
                      .tensor;
    }
    ulna_cl_operand operand = {*tensor, value->tensor};
    operand.encoding.type =
        (*tensor)->type == root->tensor.type ? value->tensor.type : (*tensor)->type;
    return operand;
}

typedef struct readers {
    bool are_outside;
    bool reinterpret;
} readers;

static void find_readers(const ulna_cl_compiler *compiler, const ulna_value *value,
                         readers *found) {
    for (const ulna_use *use = value->uses; use != nullptr; use = use->next) {
        const ulna_node *node = use->node;
        if (node != &value->graph->results && ulna_is_alias(node)) {
            found->reinterpret |= node->op == ULNA_OP_REINTERPRET;
            find_readers(compiler, node->outputs[0], found);
        } else {
            found->are_outside |= !is_inside(compiler, node);
        }
    }
}

ulna_cl_operand ulna_cl_output(ulna_cl_compiler *compiler, ulna_value *value) {
    readers found = {};
    find_readers(compiler, value, &found);
    ulna_tensor stored = value->tensor;
    if (stored.type == ULNA_FLOAT32 && compiler->compilation->precision == ULNA_PRECISION_FP16 &&
        !found.are_outside && !found.reinterpret) {
        stored.type = ULNA_FLOAT16;
    }
    const ulna_cl_operand operand =
        add_tensor(compiler,
                   (ulna_cl_tensor){found.are_outside ? ULNA_CL_OUTPUT : ULNA_CL_IN_ARENA, value,
                                    .size = ulna_tensor_size(&stored)},
                   stored);
    compiler->tensors[value->id] = operand.tensor;
    return operand;
}

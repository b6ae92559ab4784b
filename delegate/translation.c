/* Turning an interpreter's tensors and nodes into values and primitives. */
#include "translation.h"

#include <string.h>

#include "parameters.h"

enum { TYPE_COMPLEX64 = 8 };

#define NO_TYPE ULNA_TYPE_COUNT

/* In the order of the interpreter's types, which is not the schema's. Those that have none here are
 * strings, complex128, resources, variants and int2. */
static const ulna_type TYPES[] = {
    NO_TYPE,      ULNA_FLOAT32, ULNA_INT32,  ULNA_UINT8,          ULNA_INT64,
    NO_TYPE,      ULNA_BOOL,    ULNA_INT16,  ULNA_TFLITE_COMPLEX, ULNA_INT8,
    ULNA_FLOAT16, ULNA_FLOAT64, NO_TYPE,     ULNA_UINT64,         NO_TYPE,
    NO_TYPE,      ULNA_UINT32,  ULNA_UINT16, ULNA_INT4,           ULNA_BFLOAT16,
    NO_TYPE,      ULNA_UINT4};

operation ulna_delegate_operation(const lite_node *node, const lite_kernel *kernel) {
    return (operation){*node, kernel->code, kernel->version, kernel->custom_name};
}

const char *ulna_delegate_operation_name(const operation *which) {
    const char *name = which->code == LITE_CUSTOM_CODE ? which->custom_name
                                                       : ulna_tflite_builtin_name(which->code);
    return name == nullptr ? "an unknown operator" : name;
}

/* ---- Tensors ---- */

static ulna_flat_vector as_vector(const lite_integers *list) {
    return list == nullptr
               ? (ulna_flat_vector){}
               : (ulna_flat_vector){(const uint8_t *)list->items, (size_t)list->count, sizeof(int)};
}

ulna_shape ulna_delegate_shape(const lite_tensor *tensor) {
    ulna_shape shape = {.rank = tensor->dims == nullptr ? 0 : tensor->dims->count};
    for (int32_t axis = 0; axis < shape.rank && axis < ULNA_MAX_RANK; axis++) {
        shape.dims[axis] = tensor->dims->items[axis];
    }
    return shape;
}

ulna_shape ulna_delegate_open_shape(const lite_tensor *tensor) {
    ulna_shape shape = ulna_delegate_shape(tensor);
    const ulna_flat_vector open = as_vector(tensor->open_dims);
    for (size_t axis = 0;
         open.count == (size_t)shape.rank && axis < open.count && axis < ULNA_MAX_RANK; axis++) {
        if (ulna_flat_integer_at(open, axis) == -1) {
            shape.dims[axis] = ULNA_UNKNOWN;
        }
    }
    return shape;
}

static void read_quantization(const translation *self, const lite_tensor *tensor,
                              ulna_tensor *description) {
    const lite_affine *affine = tensor->quantization.parameters;
    if (tensor->quantization.kind > LITE_AFFINE) {
        ulna_builder_fail(self->builder, ULNA_UNSUPPORTED, "tensor '%.200s' is quantised in blocks",
                          description->name);
    } else if (tensor->quantization.kind == LITE_AFFINE && affine != nullptr &&
               affine->scales != nullptr && tensor->type != TYPE_COMPLEX64) {
        const ulna_tflite_quantization stored = {
            {(const uint8_t *)affine->scales->items, (size_t)affine->scales->count, sizeof(float)},
            as_vector(affine->zero_points),
            affine->axis};
        ulna_tflite_quantize(self->builder, self->scratch, stored, description);
    }
}

static ulna_tensor describe(const translation *self, int index) {
    if (index < 0) {
        ulna_builder_fail(self->builder, ULNA_UNSUPPORTED, "one of its outputs is left out");
        return (ulna_tensor){.name = ""};
    }
    const lite_tensor *tensor = &self->context->tensors[index];
    ulna_tensor description = {.name = tensor->name == nullptr ? "" : tensor->name,
                               .shape = ulna_delegate_shape(tensor)};
    if ((size_t)tensor->type >= ULNA_COUNT(TYPES) || TYPES[tensor->type] == NO_TYPE ||
        description.shape.rank > ULNA_MAX_RANK) {
        ulna_builder_fail(self->builder, ULNA_UNSUPPORTED,
                          "tensor '%.200s' has an unsupported type or rank", description.name);
        return (ulna_tensor){.name = ""};
    }
    description.type = TYPES[tensor->type];
    read_quantization(self, tensor, &description);
    return description;
}

static ulna_value *add_sparse_constant(ulna_builder *builder, const lite_tensor *tensor,
                                       const ulna_tensor *description) {
    const lite_sparsity *stated = tensor->sparsity;
    ulna_tflite_sparsity sparsity = {as_vector(stated->order), as_vector(stated->blocked_axes),
                                     (size_t)stated->level_count};
    for (size_t depth = 0; depth < ulna_min_size(sparsity.level_count, ULNA_TFLITE_MOST_LEVELS);
         depth++) {
        const struct lite_level *level = &stated->levels[depth];
        sparsity.levels[depth] =
            level->is_sparse
                ? (struct ulna_tflite_level){true, level->dense_size, as_vector(level->segments),
                                             as_vector(level->places)}
                : (struct ulna_tflite_level){false, level->dense_size};
    }
    return ulna_tflite_densify(builder, description, &sparsity,
                               (ulna_flat_vector){tensor->data, tensor->size, 1});
}

static ulna_value *add_constant(ulna_builder *builder, const lite_tensor *tensor,
                                ulna_tensor description) {
    if (tensor->sparsity != nullptr) {
        return add_sparse_constant(builder, tensor, &description);
    }
    description.data = tensor->data;
    if (ulna_tensor_validate(&description, nullptr) != ULNA_OK ||
        ulna_tensor_size(&description) > tensor->size) {
        return ulna_builder_fail(builder, ULNA_INVALID_MODEL, "constant '%.200s' is malformed",
                                 description.name);
    }
    return ulna_add_borrowed_constant(builder, &description);
}

static ulna_value *add_input(translation *self, int index, ulna_tensor description) {
    int *inputs = ulna_region_grow(self->scratch, self->inputs, self->input_count, sizeof *inputs);
    if (inputs == nullptr) {
        return ulna_builder_fail(self->builder, ULNA_OUT_OF_MEMORY, "out of memory");
    }
    if (ulna_type_size(description.type) == 0) {
        return ulna_builder_fail(self->builder, ULNA_UNSUPPORTED,
                                 "only a constant may have four-bit elements");
    }
    inputs[self->input_count++] = index;
    self->inputs = inputs;
    description.shape = self->shape_of(self->user, index);
    return ulna_add_input(self->builder, &description);
}

static ulna_value *read_tensor(translation *self, int index) {
    if (self->values[index] == nullptr) {
        const lite_tensor *tensor = &self->context->tensors[index];
        const ulna_tensor description = describe(self, index);
        self->values[index] = tensor->storage == LITE_CONSTANT
                                  ? add_constant(self->builder, tensor, description)
                                  : add_input(self, index, description);
    }
    return self->values[index];
}

/* ---- Nodes ---- */

static void *scratch(const translation *self, size_t count, size_t size) {
    void *memory = ulna_region_array(self->scratch, count, size);
    if (memory == nullptr) {
        ulna_builder_fail(self->builder, ULNA_OUT_OF_MEMORY, "out of memory");
    }
    return memory;
}

static const ulna_tensor *describe_all(const translation *self, const lite_integers *list) {
    const size_t count = as_vector(list).count;
    ulna_tensor *descriptions = scratch(self, count, sizeof *descriptions);
    for (size_t place = 0; descriptions != nullptr && place < count; place++) {
        descriptions[place] = describe(self, list->items[place]);
    }
    return descriptions;
}

static bool any_complex(const translation *self, const lite_integers *list) {
    for (int place = 0; place < list->count; place++) {
        const int index = list->items[place];
        if (index >= 0 && self->context->tensors[index].type == TYPE_COMPLEX64) {
            return true;
        }
    }
    return false;
}

static void store_results(translation *self, const lite_node *node,
                          const ulna_tflite_operator *op) {
    for (size_t place = 0; place < op->input_count; place++) {
        const int index = node->inputs->items[place];
        if (op->assigned[place] == nullptr || index == LITE_ABSENT_TENSOR) {
            continue;
        }
        if (!self->context->tensors[index].is_variable) {
            ulna_builder_fail(self->builder, ULNA_UNSUPPORTED, "its state is no variable tensor");
        }
        self->values[index] =
            ulna_tflite_reinterpret(self->builder, op->assigned[place], &op->inputs[place]->tensor);
    }
    for (size_t place = 0; place < op->output_count; place++) {
        self->values[node->outputs->items[place]] = op->outputs[place];
    }
}

void ulna_delegate_translate(translation *self, const operation *which) {
    const lite_node *node = &which->node;
    const char *name = ulna_delegate_operation_name(which);
    const parameter_source source = {self->builder, name, which->version, node->parameters};
    const size_t input_count = (size_t)node->inputs->count;
    const size_t output_count = (size_t)node->outputs->count;
    const bool is_custom = which->code == LITE_CUSTOM_CODE;
    const int first = output_count == 0 ? LITE_ABSENT_TENSOR : node->outputs->items[0];
    ulna_builder_label(self->builder, first < 0 ? nullptr : self->context->tensors[first].name,
                       name);
    ulna_tflite_operator op = {
        .builder = self->builder,
        .row = ulna_tflite_find_row((ulna_flat_vector){(const uint8_t *)name, strlen(name), 1},
                                    is_custom),
        .input_count = input_count,
        .inputs = scratch(self, input_count, sizeof(ulna_value *)),
        .assigned = scratch(self, input_count, sizeof(ulna_value *)),
        .output_count = output_count,
        .results = describe_all(self, node->outputs),
        .outputs = scratch(self, output_count, sizeof(ulna_value *)),
        .intermediate_count = as_vector(node->intermediates).count,
        .intermediates = describe_all(self, node->intermediates),
        .options = ulna_delegate_options(&source),
        .custom_options = {node->custom_options, is_custom ? (size_t)node->custom_option_size : 0,
                           1},
        .reads_complex = any_complex(self, node->inputs),
        .writes_complex = any_complex(self, node->outputs),
    };
    if (op.row == nullptr) {
        ulna_builder_fail(self->builder, ULNA_UNSUPPORTED, "Ulna has no such operator");
    }
    for (size_t place = 0; place < input_count && !ulna_builder_failed(self->builder); place++) {
        const int index = node->inputs->items[place];
        op.inputs[place] = index == LITE_ABSENT_TENSOR ? nullptr : read_tensor(self, index);
    }
    if (!ulna_builder_failed(self->builder)) {
        ulna_tflite_lower(&op);
    }
    if (!ulna_builder_failed(self->builder)) {
        store_results(self, node, &op);
    }
}

/* Reading a node's attributes, and what is known of its inputs. */
#include <string.h>

#include "formats/onnx/lowering.h"

int64_t ulna_onnx_known_size(const ulna_value *value, int32_t axis) {
    const int32_t place = axis < 0 ? axis + rank_of(value) : axis;
    return place >= 0 && place < rank_of(value) ? value->tensor.shape.dims[place] : ULNA_UNKNOWN;
}

bool ulna_onnx_known_number(const ulna_value *value, double *number) {
    if (!ulna_is_constant(value) || ulna_shape_count(&value->tensor.shape) != 1) {
        return false;
    }
    *number = ulna_tensor_get(&value->tensor, 0);
    return true;
}

bool ulna_onnx_is_at_least(const ulna_value *value, double least) {
    const size_t count = ulna_is_constant(value) ? ulna_shape_count(&value->tensor.shape) : 0;
    size_t index = 0;
    while (index < ulna_min_size(count, ULNA_MAX_RANK) &&
           ulna_tensor_get(&value->tensor, index) >= least) {
        index++;
    }
    return count > 0 && index == count;
}

int32_t ulna_onnx_needed_rank(ulna_onnx_call *call, const ulna_value *value) {
    if (rank_of(value) == ULNA_UNKNOWN) {
        unsupported(call, "the rank of '%.200s' must be known when the model is loaded",
                    value->tensor.name);
        return 0;
    }
    return rank_of(value);
}

static const ulna_onnx_attribute *find_among(const ulna_onnx_attributes *attributes,
                                             const char *name) {
    for (size_t index = 0; index < attributes->count; index++) {
        if (strcmp(attributes->items[index].name, name) == 0) {
            return &attributes->items[index];
        }
    }
    return nullptr;
}

const ulna_onnx_attribute *ulna_onnx_find(const ulna_onnx_call *call, const char *name) {
    const ulna_onnx_attribute *attribute = find_among(&call->node->attributes, name);
    if (attribute == nullptr || attribute->reference[0] == '\0') {
        return attribute;
    }
    const ulna_onnx_call *caller = call->scope->caller;
    if (caller == nullptr) {
        return nullptr;
    }
    const ulna_onnx_attribute *given = ulna_onnx_find(caller, attribute->reference);
    return given != nullptr ? given
                            : find_among(&caller->node->function->defaults, attribute->reference);
}

static bool is_single(ulna_onnx_call *call, const char *name, size_t count, const char *kind) {
    if (count != 1) {
        invalid(call, "attribute '%s' must be %s", name, kind);
    }
    return count == 1;
}

int64_t ulna_onnx_long(ulna_onnx_call *call, const char *name, int64_t absent) {
    const ulna_onnx_attribute *attribute = ulna_onnx_find(call, name);
    return attribute != nullptr && is_single(call, name, attribute->integers.count, "an integer")
               ? attribute->integers.items[0]
               : absent;
}

float ulna_onnx_real(ulna_onnx_call *call, const char *name, float absent) {
    const ulna_onnx_attribute *attribute = ulna_onnx_find(call, name);
    return attribute != nullptr && is_single(call, name, attribute->reals.count, "a float")
               ? attribute->reals.items[0]
               : absent;
}

const char *ulna_onnx_text(ulna_onnx_call *call, const char *name, const char *absent) {
    const ulna_onnx_attribute *attribute = ulna_onnx_find(call, name);
    return attribute != nullptr && is_single(call, name, attribute->texts.count, "a string")
               ? attribute->texts.items[0]
               : absent;
}

ulna_onnx_integers ulna_onnx_list(ulna_onnx_call *call, const char *name) {
    const ulna_onnx_attribute *attribute = ulna_onnx_find(call, name);
    if (attribute == nullptr) {
        return (ulna_onnx_integers){};
    }
    if (attribute->reals.count > 0 || attribute->texts.count > 0) {
        invalid(call, "attribute '%s' must be a list of integers", name);
    }
    ulna_onnx_spend(call->scope, attribute->integers.count / ULNA_MAX_RANK);
    return attribute->integers;
}

int32_t ulna_onnx_integer(ulna_onnx_call *call, const char *name, int32_t absent) {
    return (int32_t)ulna_clamp(ulna_onnx_long(call, name, absent), INT32_MIN / 2, INT32_MAX / 2);
}

bool ulna_onnx_flag(ulna_onnx_call *call, const char *name, bool absent) {
    return ulna_onnx_long(call, name, absent) != 0;
}

int32_t ulna_onnx_positive(ulna_onnx_call *call, const char *name) {
    const int32_t value = ulna_onnx_integer(call, name, 0);
    if (value <= 0) {
        invalid(call, "attribute '%s' must be given, and above 0", name);
        return 1;
    }
    return value;
}

ulna_type ulna_onnx_named_type(ulna_onnx_call *call, const char *name, ulna_type absent) {
    const int64_t code = ulna_onnx_long(call, name, 0);
    return code == 0 ? absent : ulna_onnx_type(call->builder, code);
}

const ulna_onnx_graph *ulna_onnx_subgraph(ulna_onnx_call *call, const char *name) {
    static const ulna_onnx_graph empty = {};
    const ulna_onnx_attribute *attribute = ulna_onnx_find(call, name);
    if (attribute == nullptr || attribute->graph == nullptr) {
        invalid(call, "attribute '%s' must be a graph", name);
        return &empty;
    }
    return attribute->graph;
}

ulna_value *ulna_onnx_listed(ulna_onnx_call *call, const char *name) {
    if (ulna_onnx_find(call, name) == nullptr) {
        return nullptr;
    }
    const ulna_onnx_integers integers = ulna_onnx_list(call, name);
    return ulna_emit_integers(call->builder, integers.items, integers.count);
}

ulna_value *ulna_onnx_argument(ulna_onnx_call *call, size_t index, const char *name) {
    return input(call, index) != nullptr ? input(call, index) : ulna_onnx_listed(call, name);
}

int ulna_onnx_choose(ulna_onnx_call *call, const char *name, const ulna_onnx_choice *choices) {
    const char *text = ulna_onnx_text(call, name, choices->text);
    for (const ulna_onnx_choice *choice = choices; choice->text != nullptr; choice++) {
        if (strcmp(choice->text, text) == 0) {
            return choice->meaning;
        }
    }
    invalid(call, "attribute '%s' cannot be '%.60s'", name, text);
    return choices->meaning;
}

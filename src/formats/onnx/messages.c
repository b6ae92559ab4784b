/* Reading the messages of onnx.proto. Fields that running a model does not need are skipped. */
#include "formats/onnx/messages.h"

#include <string.h>

#include "base/error.h"
#include "base/limits.h"
#include "formats/onnx/onnx.h"

enum {
    MODEL_IR_VERSION = 1,
    MODEL_GRAPH = 7,
    MODEL_OPSET = 8,
    MODEL_METADATA = 14,
    MODEL_FUNCTION = 25
};
enum { OPSET_DOMAIN = 1, OPSET_VERSION = 2 };
enum {
    FUNCTION_NAME = 1,
    FUNCTION_INPUT = 4,
    FUNCTION_OUTPUT = 5,
    FUNCTION_NODE = 7,
    FUNCTION_OPSET = 9,
    FUNCTION_DOMAIN = 10,
    FUNCTION_DEFAULT = 11,
    FUNCTION_OVERLOAD = 13,
};
enum {
    GRAPH_NODE = 1,
    GRAPH_INITIALIZER = 5,
    GRAPH_INPUT = 11,
    GRAPH_OUTPUT = 12,
    GRAPH_SPARSE_INITIALIZER = 15,
};
enum {
    NODE_INPUT = 1,
    NODE_OUTPUT = 2,
    NODE_NAME = 3,
    NODE_OPERATOR = 4,
    NODE_ATTRIBUTE = 5,
    NODE_DOMAIN = 7,
    NODE_OVERLOAD = 8,
};
enum {
    ATTRIBUTE_NAME = 1,
    ATTRIBUTE_FLOAT = 2,
    ATTRIBUTE_INTEGER = 3,
    ATTRIBUTE_TEXT = 4,
    ATTRIBUTE_TENSOR = 5,
    ATTRIBUTE_GRAPH = 6,
    ATTRIBUTE_FLOATS = 7,
    ATTRIBUTE_INTEGERS = 8,
    ATTRIBUTE_TEXTS = 9,
    ATTRIBUTE_TYPE = 20,
    ATTRIBUTE_REFERENCE = 21,
    ATTRIBUTE_SPARSE_TENSOR = 22,
};
enum { ATTRIBUTE_IS_FLOAT = 1, ATTRIBUTE_IS_INTEGER = 2 };
enum {
    TENSOR_DIMS = 1,
    TENSOR_TYPE = 2,
    TENSOR_NAME = 8,
    TENSOR_RAW_DATA = 9,
    TENSOR_EXTERNAL_DATA = 13,
    TENSOR_IS_EXTERNAL = 14,
};
enum { SPARSE_VALUES = 1, SPARSE_INDICES = 2, SPARSE_DIMS = 3 };
enum { ENTRY_KEY = 1, ENTRY_VALUE = 2 };
enum { VALUE_NAME = 1, VALUE_TYPE = 2 };
enum { TYPE_TENSOR = 1, TYPE_SEQUENCE = 4, TYPE_MAP = 5, TYPE_SPARSE = 8, TYPE_OPTIONAL = 9 };
enum { TENSOR_TYPE_ELEMENT = 1, TENSOR_TYPE_SHAPE = 2, SHAPE_DIMENSION = 1, DIMENSION_VALUE = 1 };

/* Each failure also counts as damage, which ends every loop over fields. */
typedef struct reader {
    ulna_region *region;
    bool *is_damaged;
    bool is_out_of_memory;
    ulna_error excess; /* over one of the limits */
    size_t depth;
    size_t node_count;
} reader;

/* Adds a copy of `*item` to an array that has `count` elements. */
#define APPEND(source, array, count, item)                                                         \
    ((array) = append(source, array, &(count), item, sizeof *(array)))

static void *allocated(reader *source, void *memory) {
    if (memory == nullptr) {
        source->is_out_of_memory = true;
        *source->is_damaged = true;
    }
    return memory;
}

static void *append(reader *source, void *array, size_t *count, const void *item, size_t size) {
    unsigned char *grown = allocated(source, ulna_region_grow(source->region, array, *count, size));
    if (grown == nullptr) {
        return array;
    }
    memcpy(grown + (*count)++ * size, item, size);
    return grown;
}

static const char *read_text(reader *source, ulna_protobuf_field field) {
    const ulna_protobuf bytes = ulna_protobuf_bytes(field);
    const char *text =
        allocated(source, ulna_region_text(source->region, (const char *)bytes.data, bytes.size));
    return text == nullptr ? "" : text;
}

static const char *read_domain(reader *source, ulna_protobuf_field field) {
    const char *domain = read_text(source, field);
    return strcmp(domain, "ai.onnx") == 0 ? "" : domain;
}

/* Finds a field of the message that `parent` holds. The last of several counts. */
static bool find(ulna_protobuf_field parent, uint32_t number, ulna_protobuf_field *found) {
    ulna_protobuf message = ulna_protobuf_bytes(parent);
    bool is_found = false;
    for (ulna_protobuf_field field; ulna_protobuf_next(&message, &field);) {
        if (field.number == number) {
            *found = field;
            is_found = true;
        }
    }
    return is_found;
}

static const char *find_text(reader *source, ulna_protobuf_field parent, uint32_t number) {
    ulna_protobuf_field field;
    return find(parent, number, &field) ? read_text(source, field) : "";
}

static int64_t find_integer(ulna_protobuf_field parent, uint32_t number, int64_t absent) {
    ulna_protobuf_field field;
    return find(parent, number, &field) ? ulna_protobuf_integer(field) : absent;
}

static void add_text(reader *source, ulna_onnx_texts *list, const char *text) {
    APPEND(source, list->items, list->count, &text);
}

static void read_integers(reader *source, ulna_protobuf_field field, ulna_onnx_integers *list) {
    for (uint64_t bits = 0; ulna_protobuf_take(&field, ULNA_WIRE_VARINT, &bits);) {
        APPEND(source, list->items, list->count, &bits);
    }
}

static void read_reals(reader *source, ulna_protobuf_field field, ulna_onnx_reals *list) {
    for (uint64_t bits = 0; ulna_protobuf_take(&field, ULNA_WIRE_FIXED32, &bits);) {
        APPEND(source, list->items, list->count, &(uint32_t){(uint32_t)bits});
    }
}

static void read_external_entry(reader *source, ulna_protobuf_field entry,
                                ulna_onnx_tensor *tensor) {
    const char *key = find_text(source, entry, ENTRY_KEY);
    const char *value = find_text(source, entry, ENTRY_VALUE);
    if (strcmp(key, "location") == 0) {
        tensor->location = value;
    } else if (strcmp(key, "offset") == 0) {
        tensor->offset = value;
    } else if (strcmp(key, "length") == 0) {
        tensor->length = value;
    }
}

static ulna_onnx_tensor read_tensor(reader *source, ulna_protobuf_field parent) {
    ulna_protobuf message = ulna_protobuf_bytes(parent);
    ulna_onnx_tensor tensor = {
        .name = "", .message = message, .location = "", .offset = "", .length = ""};
    for (ulna_protobuf_field field; ulna_protobuf_next(&message, &field);) {
        if (field.number == TENSOR_DIMS) {
            read_integers(source, field, &tensor.dims);
        } else if (field.number == TENSOR_TYPE) {
            tensor.element_type = ulna_protobuf_integer(field);
        } else if (field.number == TENSOR_NAME) {
            tensor.name = read_text(source, field);
        } else if (field.number == TENSOR_RAW_DATA) {
            tensor.raw = ulna_protobuf_bytes(field);
        } else if (field.number == TENSOR_EXTERNAL_DATA) {
            read_external_entry(source, field, &tensor);
        } else if (field.number == TENSOR_IS_EXTERNAL) {
            tensor.is_external = ulna_protobuf_integer(field) != 0;
        }
    }
    return tensor;
}

static ulna_onnx_tensor *keep_tensor(reader *source, ulna_onnx_tensor tensor) {
    return allocated(source, ulna_region_copy(source->region, &tensor, sizeof tensor));
}

static ulna_onnx_tensor read_sparse_tensor(reader *source, ulna_protobuf_field parent) {
    ulna_protobuf message = ulna_protobuf_bytes(parent);
    ulna_onnx_tensor tensor = {.name = ""};
    for (ulna_protobuf_field field; ulna_protobuf_next(&message, &field);) {
        if (field.number == SPARSE_VALUES) {
            tensor.values = keep_tensor(source, read_tensor(source, field));
        } else if (field.number == SPARSE_INDICES) {
            tensor.indices = keep_tensor(source, read_tensor(source, field));
        } else if (field.number == SPARSE_DIMS) {
            read_integers(source, field, &tensor.dims);
        }
    }
    if (tensor.values == nullptr || tensor.indices == nullptr) {
        *source->is_damaged = true;
        return tensor;
    }
    tensor.name = tensor.values->name;
    tensor.element_type = tensor.values->element_type;
    return tensor;
}

static void read_tensor_type(reader *source, ulna_protobuf_field type, ulna_onnx_input *input) {
    input->element_type = find_integer(type, TENSOR_TYPE_ELEMENT, 0);
    ulna_protobuf_field shape;
    input->has_shape = find(type, TENSOR_TYPE_SHAPE, &shape);
    if (!input->has_shape) {
        return;
    }
    ulna_protobuf message = ulna_protobuf_bytes(shape);
    for (ulna_protobuf_field field; ulna_protobuf_next(&message, &field);) {
        if (field.number == SHAPE_DIMENSION) {
            const int64_t size = find_integer(field, DIMENSION_VALUE, ULNA_UNKNOWN);
            APPEND(source, input->dims.items, input->dims.count, &size);
        }
    }
}

static ulna_onnx_input read_input(reader *source, ulna_protobuf_field parent) {
    ulna_onnx_input input = {.name = find_text(source, parent, VALUE_NAME)};
    ulna_protobuf_field type;
    ulna_protobuf_field field;
    if (!find(parent, VALUE_TYPE, &type)) {
        return input;
    }
    if (find(type, TYPE_TENSOR, &field)) {
        read_tensor_type(source, field, &input);
    } else {
        input.kind = find(type, TYPE_SEQUENCE, &field)   ? "a sequence"
                     : find(type, TYPE_MAP, &field)      ? "a map"
                     : find(type, TYPE_OPTIONAL, &field) ? "an optional value"
                     : find(type, TYPE_SPARSE, &field)   ? "a sparse tensor"
                                                         : "of an unknown kind";
    }
    return input;
}

static ulna_onnx_graph *read_graph(reader *source, ulna_protobuf_field parent);

static void read_attribute_field(reader *source, ulna_protobuf_field field,
                                 ulna_onnx_attribute *attribute) {
    if (field.number == ATTRIBUTE_NAME) {
        attribute->name = read_text(source, field);
    } else if (field.number == ATTRIBUTE_REFERENCE) {
        attribute->reference = read_text(source, field);
    } else if (field.number == ATTRIBUTE_INTEGER || field.number == ATTRIBUTE_INTEGERS) {
        read_integers(source, field, &attribute->integers);
    } else if (field.number == ATTRIBUTE_FLOAT || field.number == ATTRIBUTE_FLOATS) {
        read_reals(source, field, &attribute->reals);
    } else if (field.number == ATTRIBUTE_TEXT || field.number == ATTRIBUTE_TEXTS) {
        add_text(source, &attribute->texts, read_text(source, field));
    } else if (field.number == ATTRIBUTE_TENSOR) {
        attribute->tensor = keep_tensor(source, read_tensor(source, field));
    } else if (field.number == ATTRIBUTE_SPARSE_TENSOR) {
        attribute->tensor = keep_tensor(source, read_sparse_tensor(source, field));
    } else if (field.number == ATTRIBUTE_GRAPH) {
        attribute->graph = read_graph(source, field);
    }
}

static void read_attribute(reader *source, ulna_protobuf_field parent, ulna_onnx_attributes *list) {
    ulna_protobuf message = ulna_protobuf_bytes(parent);
    ulna_onnx_attribute attribute = {.name = "", .reference = ""};
    for (ulna_protobuf_field field; ulna_protobuf_next(&message, &field);) {
        read_attribute_field(source, field, &attribute);
    }
    /* Writers that follow proto3 leave out a number that is zero. */
    const int64_t type = find_integer(parent, ATTRIBUTE_TYPE, 0);
    if (type == ATTRIBUTE_IS_INTEGER && attribute.integers.count == 0) {
        APPEND(source, attribute.integers.items, attribute.integers.count, &(int64_t){});
    } else if (type == ATTRIBUTE_IS_FLOAT && attribute.reals.count == 0) {
        APPEND(source, attribute.reals.items, attribute.reals.count, &(float){});
    }
    APPEND(source, list->items, list->count, &attribute);
}

static void read_node(reader *source, ulna_protobuf_field parent, ulna_onnx_graph *graph) {
    ulna_protobuf message = ulna_protobuf_bytes(parent);
    ulna_onnx_node node = {.name = "", .operator_name = "", .domain = "", .overload = ""};
    for (ulna_protobuf_field field; ulna_protobuf_next(&message, &field);) {
        if (field.number == NODE_INPUT) {
            add_text(source, &node.inputs, read_text(source, field));
        } else if (field.number == NODE_OUTPUT) {
            add_text(source, &node.outputs, read_text(source, field));
        } else if (field.number == NODE_NAME) {
            node.name = read_text(source, field);
        } else if (field.number == NODE_OPERATOR) {
            node.operator_name = read_text(source, field);
        } else if (field.number == NODE_ATTRIBUTE) {
            read_attribute(source, field, &node.attributes);
        } else if (field.number == NODE_DOMAIN) {
            node.domain = read_domain(source, field);
        } else if (field.number == NODE_OVERLOAD) {
            node.overload = read_text(source, field);
        }
    }
    if (node.name[0] == '\0' && node.outputs.count > 0) {
        node.name = node.outputs.items[0];
    }
    APPEND(source, graph->nodes, graph->node_count, &node);
}

static void read_graph_field(reader *source, ulna_protobuf_field field, ulna_onnx_graph *graph) {
    if (field.number == GRAPH_NODE) {
        read_node(source, field, graph);
    } else if (field.number == GRAPH_INITIALIZER || field.number == GRAPH_SPARSE_INITIALIZER) {
        const ulna_onnx_tensor tensor = field.number == GRAPH_INITIALIZER
                                            ? read_tensor(source, field)
                                            : read_sparse_tensor(source, field);
        APPEND(source, graph->initializers, graph->initializer_count, &tensor);
    } else if (field.number == GRAPH_INPUT) {
        const ulna_onnx_input input = read_input(source, field);
        APPEND(source, graph->inputs, graph->input_count, &input);
    } else if (field.number == GRAPH_OUTPUT) {
        const ulna_onnx_input output = read_input(source, field);
        add_text(source, &graph->outputs, output.name);
        APPEND(source, graph->declarations, graph->declaration_count, &output);
    }
}

/* Counting a graph's nodes takes far less than reading them. */
static void check_limits(reader *source, ulna_protobuf graph, uint32_t node_field) {
    const ulna_limits *limits = ulna_limits_of(source->region->allocator);
    for (ulna_protobuf_field field;
         source->node_count <= limits->nodes && ulna_protobuf_next(&graph, &field);) {
        source->node_count += field.number == node_field;
    }
    if (source->depth > limits->nesting) {
        ulna_error_set(&source->excess, ULNA_UNSUPPORTED,
                       "graphs nest too deeply: the limit on nesting is %zu", limits->nesting);
    } else if (source->node_count > limits->nodes) {
        ulna_error_set(&source->excess, ULNA_UNSUPPORTED,
                       "the model is past the limit of %zu nodes", limits->nodes);
    }
    *source->is_damaged |= source->excess.status != ULNA_OK;
}

static ulna_onnx_graph *read_graph(reader *source, ulna_protobuf_field parent) {
    ulna_protobuf message = ulna_protobuf_bytes(parent);
    ulna_onnx_graph *graph = allocated(source, ulna_region_array(source->region, 1, sizeof *graph));
    check_limits(source, message, GRAPH_NODE);
    source->depth++;
    for (ulna_protobuf_field field; graph != nullptr && ulna_protobuf_next(&message, &field);) {
        read_graph_field(source, field, graph);
    }
    source->depth--;
    return graph;
}

static void read_opset(reader *source, ulna_protobuf_field parent, int64_t *opset) {
    ulna_protobuf_field domain;
    if (!find(parent, OPSET_DOMAIN, &domain) || read_domain(source, domain)[0] == '\0') {
        *opset = find_integer(parent, OPSET_VERSION, 0);
    }
}

static void read_function(reader *source, ulna_protobuf_field parent, ulna_onnx_file *file) {
    ulna_protobuf message = ulna_protobuf_bytes(parent);
    ulna_onnx_function function = {.name = "", .domain = "", .overload = ""};
    check_limits(source, message, FUNCTION_NODE);
    for (ulna_protobuf_field field; ulna_protobuf_next(&message, &field);) {
        if (field.number == FUNCTION_NAME) {
            function.name = read_text(source, field);
        } else if (field.number == FUNCTION_DOMAIN) {
            function.domain = read_domain(source, field);
        } else if (field.number == FUNCTION_OVERLOAD) {
            function.overload = read_text(source, field);
        } else if (field.number == FUNCTION_INPUT) {
            const ulna_onnx_input input = {.name = read_text(source, field)};
            APPEND(source, function.body.inputs, function.body.input_count, &input);
        } else if (field.number == FUNCTION_OUTPUT) {
            add_text(source, &function.body.outputs, read_text(source, field));
        } else if (field.number == FUNCTION_NODE) {
            read_node(source, field, &function.body);
        } else if (field.number == FUNCTION_OPSET) {
            read_opset(source, field, &function.opset);
        } else if (field.number == FUNCTION_DEFAULT) {
            read_attribute(source, field, &function.defaults);
        }
    }
    APPEND(source, file->functions, file->function_count, &function);
}

ulna_status ulna_onnx_read(ulna_protobuf message, ulna_region *region, ulna_onnx_file *file,
                           ulna_error *error) {
    reader source = {.region = region, .is_damaged = message.is_damaged};
    *file = (ulna_onnx_file){};
    for (ulna_protobuf_field field; ulna_protobuf_next(&message, &field);) {
        if (field.number == MODEL_GRAPH) {
            file->graph = read_graph(&source, field);
        } else if (field.number == MODEL_OPSET) {
            read_opset(&source, field, &file->opset);
        } else if (field.number == MODEL_FUNCTION) {
            read_function(&source, field, file);
        } else if (field.number == MODEL_METADATA) {
            add_text(&source, &file->metadata, find_text(&source, field, ENTRY_KEY));
            add_text(&source, &file->metadata, find_text(&source, field, ENTRY_VALUE));
        }
    }
    if (source.is_out_of_memory) {
        return ulna_fail_memory(error);
    }
    if (source.excess.status != ULNA_OK) {
        return ulna_fail(error, source.excess.status, "%s", source.excess.message);
    }
    if (*message.is_damaged || file->graph == nullptr) {
        return ulna_fail(error, ULNA_INVALID_MODEL, "the ONNX file is truncated or damaged");
    }
    return ULNA_OK;
}

bool ulna_onnx_recognize(const void *bytes, size_t size) {
    enum { LARGEST_LIKELY_IR_VERSION = 31 };
    bool is_damaged = false;
    ulna_protobuf message = {bytes, size, &is_damaged};
    for (ulna_protobuf_field field; ulna_protobuf_next(&message, &field);) {
        if (field.number == MODEL_IR_VERSION) {
            const int64_t version = ulna_protobuf_integer(field);
            return version > 0 && version <= LARGEST_LIKELY_IR_VERSION;
        }
    }
    return false;
}

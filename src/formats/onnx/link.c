/* Finding the operator or function that each node calls, and listing those that are missing. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "formats/onnx/lowering.h"

static const ulna_onnx_operator *const tables[] = {
    ULNA_ONNX_ATTENTION,  ULNA_ONNX_CONTROL,   ULNA_ONNX_EINSUM,    ULNA_ONNX_ELEMENTWISE,
    ULNA_ONNX_GENERATORS, ULNA_ONNX_INDEXING,  ULNA_ONNX_MATRICES,  ULNA_ONNX_NORMALIZATION,
    ULNA_ONNX_PACKING,    ULNA_ONNX_QUANTIZED, ULNA_ONNX_RECURRENT, ULNA_ONNX_REDUCTION,
    ULNA_ONNX_SAMPLING,   ULNA_ONNX_SEQUENCES, ULNA_ONNX_SHAPES,    ULNA_ONNX_SIGNAL,
    ULNA_ONNX_WINDOWS,
};

/* Families that Ulna leaves out on purpose, by how their names start. */
static const struct {
    const char *prefix;
    const char *note;
} out_of_scope[] = {
    {"ai.onnx.ml.", " (classical ML is out of scope)"},
    {"ai.onnx.preview.training.", " (training is out of scope)"},
    {"ImageDecoder", " (image decoding is out of scope)"},
    {"Optional", " (optional values are out of scope)"},
    {"RegexFullMatch", " (strings are out of scope)"},
    {"String", " (strings are out of scope)"},
    {"TfIdfVectorizer", " (strings are out of scope)"},
};

typedef struct linker {
    ulna_onnx_scope *scope;
    ulna_names operators;
    ulna_names functions;
    ulna_names missing;
    ulna_onnx_function **reached;
    size_t reached_count;
    char listing[ULNA_MESSAGE_SIZE];
} linker;

/* "domain.name:overload", without the parts that are empty. */
static const char *full_name(linker *state, const char *domain, const char *name,
                             const char *overload) {
    const size_t size = strlen(domain) + strlen(name) + strlen(overload) + sizeof ".:";
    char *text = ulna_onnx_array(state->scope, size, 1);
    if (text == nullptr) {
        return "";
    }
    (void)snprintf(text, size, "%s%s%s%s%s", domain, domain[0] == '\0' ? "" : ".", name,
                   overload[0] == '\0' ? "" : ":", overload);
    return text;
}

static const char *note_on(const char *name) {
    for (size_t index = 0; index < ULNA_COUNT(out_of_scope); index++) {
        if (strncmp(name, out_of_scope[index].prefix, strlen(out_of_scope[index].prefix)) == 0) {
            return out_of_scope[index].note;
        }
    }
    return "";
}

static void list_missing(linker *state, const char *name) {
    if (ulna_names_find(&state->missing, name) != nullptr) {
        return;
    }
    ulna_onnx_remember(state->scope, &state->missing, name, state);
    const size_t length = strlen(state->listing);
    (void)snprintf(state->listing + length, sizeof state->listing - length, "%s%.100s%s",
                   length == 0 ? "" : ", ", name, note_on(name));
}

static void check_opset(linker *state, int64_t opset) {
    if (opset == 0) {
        ulna_builder_fail(state->scope->builder, ULNA_INVALID_MODEL,
                          "the ONNX file names no opset; it may be truncated");
    } else if (opset < ULNA_ONNX_OLDEST_OPSET || opset > ULNA_ONNX_NEWEST_OPSET) {
        ulna_builder_fail(state->scope->builder, ULNA_UNSUPPORTED,
                          "the model is of ONNX opset %" PRId64
                          "; export or convert it to one from %d to %d",
                          opset, ULNA_ONNX_OLDEST_OPSET, ULNA_ONNX_NEWEST_OPSET);
    }
}

static void link_graph(linker *state, const ulna_onnx_graph *graph, int64_t opset);

static void link_attributes(linker *state, const ulna_onnx_attributes *attributes, int64_t opset) {
    /* Attributes are searched one by one, at each call. */
    enum { MOST_ATTRIBUTES = 256 };
    if (attributes->count > MOST_ATTRIBUTES) {
        ulna_builder_fail(state->scope->builder, ULNA_UNSUPPORTED,
                          "a node or function has more than %d attributes", MOST_ATTRIBUTES);
    }
    for (size_t index = 0; index < attributes->count; index++) {
        if (attributes->items[index].graph != nullptr) {
            link_graph(state, attributes->items[index].graph, opset);
        }
    }
}

static void link_node(linker *state, ulna_onnx_node *node, int64_t opset) {
    const char *name = full_name(state, node->domain, node->operator_name, node->overload);
    node->function = ulna_names_find(&state->functions, name);
    node->row = ulna_names_find(&state->operators, name);
    if (state->scope->importer->surveyor != nullptr) {
        ulna_onnx_survey_node(state->scope->importer->surveyor, node, name);
    }
    if (node->function != nullptr && !node->function->is_linked) {
        node->function->is_linked = true;
        state->reached[state->reached_count++] = node->function;
    } else if (node->function == nullptr && node->row == nullptr) {
        list_missing(state, name);
    } else if (node->function == nullptr && node->domain[0] == '\0') {
        check_opset(state, opset);
    }
    link_attributes(state, &node->attributes, opset);
}

static void link_graph(linker *state, const ulna_onnx_graph *graph, int64_t opset) {
    for (size_t index = 0; index < graph->node_count; index++) {
        link_node(state, &graph->nodes[index], opset);
    }
}

static void enter_callees(linker *state, ulna_onnx_file *file) {
    for (size_t table = 0; table < ULNA_COUNT(tables); table++) {
        for (const ulna_onnx_operator *row = tables[table]; row->name != nullptr; row++) {
            ulna_onnx_remember(state->scope, &state->operators, row->name, (void *)row);
        }
    }
    for (size_t index = 0; index < file->function_count; index++) {
        ulna_onnx_function *function = &file->functions[index];
        function->opset = function->opset == 0 ? file->opset : function->opset;
        const char *name = full_name(state, function->domain, function->name, function->overload);
        ulna_onnx_remember(state->scope, &state->functions, name, function);
    }
}

void ulna_onnx_link(ulna_onnx_scope *scope, ulna_onnx_file *file) {
    linker state = {.scope = scope};
    state.reached = ulna_onnx_array(scope, file->function_count, sizeof(ulna_onnx_function *));
    if (state.reached == nullptr) {
        return;
    }
    enter_callees(&state, file);
    link_graph(&state, file->graph, file->opset);
    for (size_t index = 0; index < state.reached_count; index++) {
        const ulna_onnx_function *function = state.reached[index];
        link_graph(&state, &function->body, function->opset);
        link_attributes(&state, &function->defaults, function->opset);
    }
    if (state.missing.count > 0) {
        ulna_builder_fail(scope->builder, ULNA_UNSUPPORTED, "%zu unsupported ONNX operator%s: %s",
                          state.missing.count, state.missing.count == 1 ? "" : "s", state.listing);
    }
}

/* Element-wise nodes and strided copies, which share one kernel. */
#include "backends/opencl/compiler.h"
#include "graph/elements.h"

/* Copies that one launch makes side by side. */
enum { MOST_COPIES = 8 };

static int64_t count_of(const ulna_cl_view *view) {
    int64_t count = 1;
    for (int32_t axis = 0; axis < view->rank; axis++) {
        count *= view->axes[axis].size;
    }
    return count;
}

/* Starts a launch that passes the view through a chain. Its vectors suit the view if they can. */
static ulna_cl_chain begin_chain(ulna_cl_compiler *compiler, const char *name, ulna_cl_view view,
                                 ulna_value *value) {
    ulna_cl_simplify(&view);
    const ulna_type type = view.operand.encoding.type;
    ulna_cl_begin(compiler, name, ulna_cl_width(count_of(&view), type));
    ulna_cl_read_view(compiler, "INPUT", view);
    return ulna_cl_chain_begin(compiler, "finish", "RESULT", &view.operand.encoding, value);
}

static void end_chain(ulna_cl_compiler *compiler, const ulna_cl_view *view) {
    ulna_stream_print(&compiler->functions, "INLINE void work_on(PARAMETERS, int index) {\n    "
                                            "FINISH(FETCH(INPUT, index), index);\n}\n");
    ulna_cl_end_items(compiler, ulna_cl_elementwise_source, count_of(view) / compiler->width);
}

void ulna_cl_compile_elementwise(ulna_cl_compiler *compiler) {
    const ulna_node *node = compiler->node;
    size_t varying = 0;
    while (varying + 1 < node->input_count && ulna_is_constant(node->inputs[varying])) {
        varying++;
    }
    const ulna_cl_view view =
        ulna_cl_broadcast(compiler, node->inputs[varying], &ulna_output(node, 0)->shape);
    ulna_cl_chain chain = begin_chain(compiler, "elementwise", view, node->inputs[varying]);
    ulna_cl_chain_add(compiler, &chain, node);
    ulna_cl_chain_store(compiler, &chain);
    end_chain(compiler, &view);
}

void ulna_cl_copy_view(ulna_cl_compiler *compiler, ulna_cl_view view, ulna_cl_operand target) {
    ulna_cl_chain chain = begin_chain(compiler, "copy", view, nullptr);
    ulna_cl_chain_end(compiler, &chain, &target.encoding);
    ulna_cl_write(compiler, "OUTPUT", target);
    end_chain(compiler, &view);
}

/* A node's copies, gathered into launches. */
typedef struct batcher {
    ulna_copy_sink sink;
    ulna_cl_compiler *compiler;
    ulna_cl_operand output;
    size_t count;
    int32_t axis_count;
    ulna_copy copies[MOST_COPIES];
} batcher;

static ulna_cl_view target_of(ulna_copy copy) {
    ulna_reverse_copy(&copy);
    copy.source_offset = copy.target_offset;
    return ulna_cl_view_of_copy(nullptr, nullptr, &copy);
}

static ulna_cl_view source_of(const batcher *self, const ulna_copy *copy) {
    ulna_cl_compiler *compiler = self->compiler;
    ulna_cl_view view = ulna_cl_view_of_copy(
        compiler, copy->source < 0 ? nullptr : compiler->node->inputs[copy->source], copy);
    if (copy->source == ULNA_COPY_FROM_ZERO) {
        int64_t zero = 0;
        const ulna_tensor *encoding = &self->output.encoding;
        ulna_set_integer(&(ulna_tensor){.type = encoding->type, .data = &zero}, 0,
                         ulna_zero_point(encoding, 0));
        view.operand =
            (ulna_cl_operand){ulna_cl_table(compiler, encoding->type, &zero, 1).tensor, *encoding};
    }
    return view;
}

/* The widest vector that every copy can store, and that those from the output can load. */
static int64_t common_width(const batcher *self) {
    int64_t width = ulna_cl_width(0, self->output.encoding.type);
    for (const ulna_copy *copy = self->copies; copy < self->copies + self->count; copy++) {
        const ulna_cl_view target = target_of(*copy);
        const ulna_copy_axis inner = copy->axes[copy->rank - 1];
        while (width > 1 && (inner.size % width != 0 || inner.target_stride != 1 ||
                             !ulna_cl_is_aligned(&target, target.rank - 1, width))) {
            width /= 2;
        }
    }
    return width;
}

static void add_copy(const batcher *self, const ulna_copy *copy, int64_t count,
                     ulna_byte_stream *body) {
    ulna_cl_compiler *compiler = self->compiler;
    const ulna_cl_name source = ulna_cl_new_name(compiler);
    const ulna_cl_name target = ulna_cl_new_name(compiler);
    const ulna_cl_name size = ulna_cl_new_name(compiler);
    const ulna_cl_view view = source_of(self, copy);
    ulna_cl_integer(compiler, size.text, count);
    ulna_cl_define_walk(compiler, target.text, target_of(*copy));
    ulna_stream_print(body,
                      "    if (index < %s) {\n        PUT(OUTPUT, WIDTH, %s(ARGUMENTS, index), ",
                      size.text, target.text);
    if (copy->source == ULNA_COPY_FROM_OUTPUT) {
        /* One pointer both reads and writes, since each is promised to be its tensor's only one. */
        ulna_cl_define_walk(compiler, ulna_cl_join(source.text, "index").text, view);
        ulna_stream_print(body, "BUILD(OUTPUT_TYPE, WIDTH, OUTPUT_LANE, %s_index, index)",
                          source.text);
    } else if (view.operand.encoding.type == self->output.encoding.type) {
        ulna_cl_read_view(compiler, source.text, view);
        ulna_stream_print(body, "FETCH(%s, index)", source.text);
    } else {
        ulna_cl_read_view(compiler, source.text, view);
        ulna_stream_print(body, "ENCODE(OUTPUT, WIDTH, DECODE(%s, WIDTH, FETCH(%s, index)))",
                          source.text, source.text);
    }
    ulna_stream_print(body, ");\n        return;\n    }\n    index -= %s;\n", size.text);
}

static void flush(batcher *self) {
    ulna_cl_compiler *compiler = self->compiler;
    if (self->count == 0) {
        return;
    }
    ulna_cl_begin(compiler, "copies", common_width(self));
    ulna_cl_write(compiler, "OUTPUT", self->output);
    ulna_byte_stream body = {.allocator = compiler->workspace.allocator};
    int64_t total = 0;
    for (const ulna_copy *copy = self->copies; copy < self->copies + self->count; copy++) {
        const ulna_cl_view target = target_of(*copy);
        add_copy(self, copy, count_of(&target), &body);
        total += count_of(&target);
    }
    const char *text = ulna_stream_take_text(&body, &compiler->workspace);
    compiler->functions.has_failed |= text == nullptr;
    ulna_stream_print(&compiler->functions, "INLINE void work_on(PARAMETERS, int index) {\n%s}\n",
                      text == nullptr ? "" : text);
    ulna_cl_end_items(compiler, ulna_cl_elementwise_source, total / compiler->width);
    self->count = 0;
    self->axis_count = 0;
}

static void accept(ulna_copy_sink *sink, const ulna_copy *copy) {
    enum { MOST_AXES = 16 }; /* of all a launch's copies, so that their words fit */
    batcher *self = (batcher *)sink;
    if (self->count == MOST_COPIES || copy->source == ULNA_COPY_FROM_OUTPUT ||
        self->axis_count + copy->rank > MOST_AXES) {
        flush(self);
    }
    self->copies[self->count++] = *copy;
    self->axis_count += copy->rank;
}

void ulna_cl_compile_movement(ulna_cl_compiler *compiler) {
    const ulna_node *node = compiler->node;
    ulna_copy copy;
    if (ulna_cl_is_one_copy(node, &copy)) {
        const ulna_cl_view view = ulna_cl_view_of_copy(compiler, node->inputs[0], &copy);
        ulna_cl_chain chain = begin_chain(compiler, "copy", view, node->outputs[0]);
        ulna_cl_chain_store(compiler, &chain);
        end_chain(compiler, &view);
        return;
    }
    batcher self = {{accept}, compiler, ulna_cl_output(compiler, node->outputs[0])};
    ulna_primitive_of(node->op)->list_copies(node, &self.sink);
    flush(&self);
}

/* Building one launch: its preamble, its arguments and its choices. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "backends/opencl/compiler.h"

enum { MOST_LANES = 8, WORDS_AN_AXIS = 4, WORDS_A_TENSOR = 6, SPARE_WORDS = 16 };

static const struct {
    const char *type;
    const char *kind; /* unless it is quantised */
} STORAGE[ULNA_TYPE_COUNT] = {
    [ULNA_FLOAT32] = {"float", "single"}, [ULNA_FLOAT16] = {"ushort", "halved"},
    [ULNA_INT8] = {"char", "integer"},    [ULNA_UINT8] = {"uchar", "integer"},
    [ULNA_INT16] = {"short", "integer"},  [ULNA_UINT16] = {"ushort", "integer"},
    [ULNA_INT32] = {"int", "integer"},    [ULNA_UINT32] = {"uint", "integer"},
    [ULNA_INT64] = {"long", "integer"},   [ULNA_BOOL] = {"uchar", "boolean"},
};

bool ulna_cl_can_store(const ulna_tensor *tensor) {
    return STORAGE[tensor->type].type != nullptr &&
           (!ulna_is_quantized(tensor) ||
            (tensor->quantization.count == 1 && ulna_traits(tensor->type)->bits <= 16));
}

bool ulna_cl_note(ulna_cl_compiler *compiler, ulna_status status) {
    compiler->status = compiler->status == ULNA_OK ? status : compiler->status;
    return status == ULNA_OK;
}

void *ulna_cl_temporary(ulna_cl_compiler *compiler, size_t count, size_t size) {
    void *memory = ulna_region_array(&compiler->workspace, count, size);
    ulna_cl_note(compiler,
                 memory == nullptr ? ulna_fail_memory(compiler->compilation->error) : ULNA_OK);
    return memory;
}

static void overflow(ulna_cl_compiler *compiler) {
    ulna_cl_note(compiler, ulna_fail(compiler->compilation->error, ULNA_UNSUPPORTED,
                                     "its OpenCL kernel would need too many arguments"));
}

int64_t ulna_cl_width(int64_t count, ulna_type type) {
    int64_t width = ulna_min(MOST_LANES, ULNA_CL_CHUNK_SIZE / (int64_t)ulna_type_size(type));
    while (count % width != 0) {
        width /= 2;
    }
    return width;
}

void ulna_cl_begin(ulna_cl_compiler *compiler, const char *name, int64_t width) {
    compiler->launch = (ulna_cl_launch){.name = name, .node = compiler->node};
    compiler->width = width;
    compiler->name_count = 0;
    ulna_cl_macro(compiler, "WIDTH", width);
    ulna_cl_macro(compiler, "HAS_PTX", compiler->device->has[ULNA_CL_TENSOR_CORES]);
}

ulna_cl_name ulna_cl_new_name(ulna_cl_compiler *compiler) {
    ulna_cl_name name;
    (void)snprintf(name.text, sizeof name.text, "N%zu", compiler->name_count++);
    return name;
}

ulna_cl_name ulna_cl_join(const char *name, const char *ending) {
    ulna_cl_name joined;
    (void)snprintf(joined.text, sizeof joined.text, "%.20s_%.10s", name, ending);
    return joined;
}

void ulna_cl_macro(ulna_cl_compiler *compiler, const char *name, int64_t value) {
    ulna_stream_print(&compiler->macros, "#define %s %" PRId64 "\n", name, value);
}

void ulna_cl_macro_text(ulna_cl_compiler *compiler, const char *name, const char *text) {
    ulna_stream_print(&compiler->macros, "#define %s %s\n", name, text);
}

static size_t add_word(ulna_cl_compiler *compiler, const char *name, const char *type,
                       uint32_t bits) {
    ulna_cl_launch *launch = &compiler->launch;
    const size_t word = launch->word_count;
    if (word == ULNA_CL_MOST_WORDS) {
        overflow(compiler);
        return 0;
    }
    launch->words[launch->word_count++] = bits;
    ulna_stream_print(&compiler->macros, "#define %s as_%s(words%zu.s%zx)\n", name, type,
                      word / ULNA_CL_WORDS_AN_ARGUMENT, word % ULNA_CL_WORDS_AN_ARGUMENT);
    return word;
}

void ulna_cl_integer(ulna_cl_compiler *compiler, const char *name, int64_t value) {
    add_word(compiler, name, "int", (uint32_t)value);
}

void ulna_cl_float(ulna_cl_compiler *compiler, const char *name, float value) {
    uint32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    add_word(compiler, name, "float", bits);
}

/* Granlund and Montgomery's multiplier, rounded up and less its 33rd bit. */
void ulna_cl_divisor(ulna_cl_compiler *compiler, const char *name, int64_t value) {
    int32_t shift = 0;
    while (INT64_C(1) << shift < value) {
        shift++;
    }
    ulna_cl_integer(compiler, name, value);
    ulna_cl_integer(compiler, ulna_cl_join(name, "MAGIC").text,
                    (((INT64_C(1) << shift) - value) << 32) / value + 1);
    ulna_cl_integer(compiler, ulna_cl_join(name, "SHIFT").text, shift);
}

void ulna_cl_encoding(ulna_cl_compiler *compiler, const char *name, const ulna_tensor *encoding) {
    const bool is_quantized = ulna_is_quantized(encoding);
    ulna_cl_macro_text(compiler, ulna_cl_join(name, "TYPE").text, STORAGE[encoding->type].type);
    ulna_cl_macro_text(compiler, ulna_cl_join(name, "KIND").text,
                       is_quantized ? "quantized" : STORAGE[encoding->type].kind);
    if (!is_quantized) {
        ulna_cl_macro(compiler, ulna_cl_join(name, "ZERO").text, 0);
        return;
    }
    ulna_cl_macro(compiler, ulna_cl_join(name, "LOWEST").text, ulna_traits(encoding->type)->lowest);
    ulna_cl_macro(compiler, ulna_cl_join(name, "HIGHEST").text,
                  ulna_traits(encoding->type)->highest);
    ulna_cl_integer(compiler, ulna_cl_join(name, "ZERO").text, ulna_zero_point(encoding, 0));
    ulna_cl_float(compiler, ulna_cl_join(name, "SCALE").text, ulna_scale(encoding, 0));
    ulna_cl_float(compiler, ulna_cl_join(name, "INVERSE").text, 1.0F / ulna_scale(encoding, 0));
}

static void add_use(ulna_cl_compiler *compiler, const char *name, const ulna_tensor *encoding,
                    ulna_cl_use use) {
    ulna_cl_launch *launch = &compiler->launch;
    if (launch->use_count == ULNA_CL_MOST_TENSORS) {
        overflow(compiler);
        return;
    }
    const char *access = use.is_written ? "" : "const ";
    ulna_cl_encoding(compiler, name, encoding);
    ulna_cl_macro_text(compiler, ulna_cl_join(name, "ACCESS").text,
                       use.is_image ? "image" : "buffer");
    use.offset_word = add_word(compiler, ulna_cl_join(name, "START").text, "uint", 0);
    launch->uses[launch->use_count++] = use;
    ulna_stream_print(&compiler->arguments, "%s_base, ", name);
    if (use.is_image) {
        static const char *const BITS[] = {[1] = "uchar", [2] = "ushort", [4] = "uint"};
        ulna_cl_macro_text(compiler, ulna_cl_join(name, "BITS").text,
                           BITS[ulna_type_size(encoding->type)]);
        ulna_stream_print(&compiler->parameters, "__read_only image1d_buffer_t %s_base, ", name);
        return;
    }
    ulna_stream_print(&compiler->parameters, "__global %suint16 *ONLY %s_base, ", access, name);
    ulna_stream_print(&compiler->macros,
                      "#define %s_DATA ((__global %s%s_TYPE *)(%s_base + %s_START))\n", name,
                      access, name, name, name);
}

void ulna_cl_read(ulna_cl_compiler *compiler, const char *name, ulna_cl_operand operand) {
    add_use(compiler, name, &operand.encoding, (ulna_cl_use){operand.tensor});
}

void ulna_cl_read_image(ulna_cl_compiler *compiler, const char *name, ulna_cl_operand operand) {
    add_use(compiler, name, &operand.encoding, (ulna_cl_use){operand.tensor, .is_image = true});
}

void ulna_cl_write(ulna_cl_compiler *compiler, const char *name, ulna_cl_operand operand) {
    add_use(compiler, name, &operand.encoding, (ulna_cl_use){operand.tensor, .is_written = true});
}

void ulna_cl_use_shared(ulna_cl_compiler *compiler, const char *fault) {
    static const ulna_cl_tensor SHARED = {.place = ULNA_CL_SHARED};
    ulna_cl_launch *launch = &compiler->launch;
    bool has_it = false;
    for (size_t index = 0; index < launch->use_count; index++) {
        has_it |= launch->uses[index].tensor == &SHARED;
    }
    if (!has_it) {
        ulna_cl_write(compiler, "SHARED",
                      (ulna_cl_operand){(ulna_cl_tensor *)&SHARED, {.type = ULNA_INT32}});
    }
    if (fault != nullptr && launch->fault == nullptr) {
        launch->fault = fault;
        launch->fault_code = (int32_t)compiler->node->id;
        ulna_cl_integer(compiler, "FAULT_CODE", launch->fault_code);
    }
}

bool ulna_cl_has_room(const ulna_cl_compiler *compiler, size_t tensors, int32_t rank) {
    const size_t words = tensors * (WORDS_A_TENSOR + WORDS_AN_AXIS * (size_t)rank) + SPARE_WORDS;
    /* The output and the shared buffer come last. */
    return compiler->launch.use_count + tensors + 2 <= ULNA_CL_MOST_TENSORS &&
           compiler->launch.word_count + words <= ULNA_CL_MOST_WORDS;
}

void ulna_cl_offer(ulna_cl_compiler *compiler, ulna_cl_choice choice, size_t local_memory_size) {
    ulna_cl_launch *launch = &compiler->launch;
    if (choice.group_size > compiler->device->most_group_size ||
        local_memory_size > compiler->device->local_memory_size) {
        return;
    }
    ulna_cl_choice *choices = ulna_region_grow(&compiler->workspace, launch->choices,
                                               launch->choice_count, sizeof choice);
    if (ulna_cl_note(compiler, choices == nullptr ? ulna_fail_memory(compiler->compilation->error)
                                                  : ULNA_OK)) {
        choice.groups[1] = ulna_max_size(choice.groups[1], 1);
        launch->choices = choices;
        launch->choices[launch->choice_count++] = choice;
    }
}

static void end_preamble(ulna_cl_compiler *compiler) {
    for (size_t index = 0; index * ULNA_CL_WORDS_AN_ARGUMENT < compiler->launch.word_count;
         index++) {
        ulna_stream_print(&compiler->parameters, "%sconst uint16 words%zu", index == 0 ? "" : ", ",
                          index);
        ulna_stream_print(&compiler->arguments, "%swords%zu", index == 0 ? "" : ", ", index);
    }
    const char *parameters = ulna_stream_take_text(&compiler->parameters, &compiler->workspace);
    const char *arguments = ulna_stream_take_text(&compiler->arguments, &compiler->workspace);
    compiler->macros.has_failed |= parameters == nullptr || arguments == nullptr;
    if (parameters != nullptr && arguments != nullptr) {
        ulna_cl_macro_text(compiler, "PARAMETERS_AS(ONLY)", parameters);
        ulna_cl_macro_text(compiler, "ARGUMENTS", arguments);
    }
}

void ulna_cl_end(ulna_cl_compiler *compiler, const char *const *files) {
    ulna_error *error = compiler->compilation->error;
    end_preamble(compiler);
    const char *macros = ulna_stream_take_text(&compiler->macros, &compiler->workspace);
    const char *functions = ulna_stream_take_text(&compiler->functions, &compiler->workspace);
    ulna_cl_launch *launch =
        ulna_region_copy(compiler->compilation->region, &compiler->launch, sizeof *launch);
    if (macros == nullptr || functions == nullptr || launch == nullptr) {
        ulna_cl_note(compiler, ulna_fail_memory(error));
        return;
    }
    if (launch->choice_count == 0 && compiler->status == ULNA_OK) {
        compiler->status =
            ulna_fail(error, ULNA_DEVICE_ERROR, "no kernel for it fits the limits of '%.200s'",
                      compiler->device->info->name);
    }
    launch->source =
        (ulna_cl_source){{"", macros, ulna_cl_tensors_source, ulna_cl_functions_source, functions}};
    for (size_t piece = 5; *files != nullptr; piece++, files++) {
        launch->source.pieces[piece] = *files;
    }
    launch->previous = compiler->last;
    compiler->last = launch;
}

void ulna_cl_end_items(ulna_cl_compiler *compiler, const char *file, int64_t items) {
    ulna_cl_integer(compiler, "ITEMS", items);
    ulna_cl_offer(compiler, (ulna_cl_choice){.groups = {(size_t)items}}, 0);
    ulna_cl_end(compiler, (const char *[]){file, nullptr});
}

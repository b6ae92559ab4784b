/* Runs a model on `cpu` where there is no Python, and records what it computes.
 *
 * Usage: replay PRECISION MODEL INPUTS GIVEN LAYERS OUTPUTS
 *
 * The last four are files of records. The run reads INPUTS, in the model's order, and writes
 * LAYERS and OUTPUTS. A layer's output that GIVEN has under the same name and shape is recorded,
 * then replaced by that. Prints the instruction set that it used.
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/arithmetic.h"
#include "base/mapped_file.h"

enum { PRECISION = 1, MODEL, INPUTS, GIVEN, LAYERS, OUTPUTS, ARGUMENT_COUNT };
enum { THREADS = 2, MOST_INPUTS = 16, RECORD_ALIGNMENT = 8 };

/* The name follows, with its terminator, and then the data; each is padded to the alignment. */
typedef struct record {
    int64_t name_size;
    int64_t data_size;
    int64_t rank;
    int64_t dims[ULNA_MAX_RANK];
} record;

static void require(ulna_status status, const ulna_error *error) {
    if (status != ULNA_OK) {
        errx(EXIT_FAILURE, "%s", error->message);
    }
}

/* Reads the record at `*offset`, and moves that past it. The type is left to the caller. */
static ulna_tensor read_tensor(const ulna_mapped_file *file, size_t *offset) {
    record *head = (record *)((char *)file->data + *offset);
    char *name = (char *)(head + 1);
    char *data = name + ulna_round_up((size_t)head->name_size, RECORD_ALIGNMENT);
    *offset = (size_t)(data - (char *)file->data) +
              ulna_round_up((size_t)head->data_size, RECORD_ALIGNMENT);
    ulna_tensor tensor = {.name = name, .shape.rank = (int32_t)head->rank, .data = data};
    memcpy(tensor.shape.dims, head->dims, sizeof head->dims);
    return tensor;
}

static void write_padded(FILE *file, const void *bytes, size_t size) {
    static const char ZEROS[RECORD_ALIGNMENT];
    const size_t padding = ulna_round_up(size, RECORD_ALIGNMENT) - size;
    if (fwrite(bytes, 1, size, file) != size || fwrite(ZEROS, 1, padding, file) != padding) {
        err(EXIT_FAILURE, "cannot write a record");
    }
}

static void write_tensor(FILE *file, const ulna_tensor *tensor) {
    const char *name = tensor->name == nullptr ? "" : tensor->name;
    record head = {(int64_t)strlen(name) + 1, (int64_t)ulna_tensor_size(tensor),
                   tensor->shape.rank};
    memcpy(head.dims, tensor->shape.dims, sizeof head.dims);
    write_padded(file, &head, sizeof head);
    write_padded(file, name, (size_t)head.name_size);
    write_padded(file, tensor->data, (size_t)head.data_size);
}

static FILE *create(const char *path) {
    FILE *file = fopen(path, "wb");
    if (file == nullptr) {
        err(EXIT_FAILURE, "%s", path);
    }
    return file;
}

typedef struct tracer {
    ulna_mapped_file given;
    FILE *layers;
} tracer;

static void trace_output(const tracer *self, const ulna_tensor *output) {
    for (size_t offset = 0; output->name != nullptr && offset < self->given.size;) {
        const ulna_tensor given = read_tensor(&self->given, &offset);
        if (strcmp(given.name, output->name) == 0 &&
            strcmp(ulna_shape_format(&given.shape).text, ulna_shape_format(&output->shape).text) ==
                0) {
            write_tensor(self->layers, output);
            memcpy(output->data, given.data, ulna_tensor_size(output));
        }
    }
}

static bool trace(void *user, const ulna_layer *layer) {
    for (size_t index = 0; index < layer->output_count; index++) {
        trace_output(user, &layer->outputs[index]);
    }
    return true;
}

static void run(ulna_session *session, const ulna_signature *signature, char **arguments) {
    ulna_error error;
    ulna_mapped_file file;
    tracer tracing = {.layers = create(arguments[LAYERS])};
    require(ulna_map_file(arguments[INPUTS], &file, &error), &error);
    require(ulna_map_file(arguments[GIVEN], &tracing.given, &error), &error);
    ulna_tensor inputs[MOST_INPUTS];
    size_t count = 0;
    for (size_t offset = 0; offset < file.size && count < MOST_INPUTS; count++) {
        inputs[count] = read_tensor(&file, &offset);
        inputs[count].type = signature->inputs[count].type;
    }
    const ulna_run_options options = {sizeof options, .on_layer = trace, .user = &tracing};
    require(ulna_session_run(session, inputs, count, &options, &error), &error);
    FILE *outputs = create(arguments[OUTPUTS]);
    for (size_t index = 0; index < signature->output_count; index++) {
        write_tensor(outputs, ulna_session_output(session, index));
    }
    if (fclose(outputs) != 0 || fclose(tracing.layers) != 0) {
        err(EXIT_FAILURE, "cannot write a record");
    }
    ulna_unmap_file(&file);
    ulna_unmap_file(&tracing.given);
}

static ulna_precision precision_named(const char *name) {
    ulna_precision precision = 0;
    while (precision < ULNA_PRECISION_COUNT && strcmp(ulna_precision_name(precision), name) != 0) {
        precision++;
    }
    return precision;
}

int main(int count, char **arguments) {
    if (count != ARGUMENT_COUNT) {
        errx(2, "usage: replay PRECISION MODEL INPUTS GIVEN LAYERS OUTPUTS");
    }
    ulna_error error;
    ulna_context *context = nullptr;
    ulna_model *model = nullptr;
    ulna_plan *plan = nullptr;
    ulna_session *session = nullptr;
    const ulna_context_options options = {sizeof options, .threads = THREADS};
    require(ulna_context_create(&options, &context, &error), &error);
    require(ulna_model_load(context, arguments[MODEL], &model, &error), &error);
    const ulna_plan_options planning = {sizeof planning,
                                        .precision = precision_named(arguments[PRECISION])};
    require(ulna_plan_create(model, &planning, &plan, &error), &error);
    require(ulna_session_create(plan, &session, &error), &error);
    run(session, ulna_plan_signature(plan, 0), arguments);
    puts(ulna_context_instruction_set(context));
    ulna_session_free(session);
    ulna_plan_free(plan);
    ulna_model_free(model);
    ulna_context_free(context);
    return EXIT_SUCCESS;
}

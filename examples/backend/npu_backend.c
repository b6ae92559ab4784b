/* A back end for an imaginary accelerator, which runs a short program of element-wise instructions
 * in one pass over memory. It claims whole sub-graphs, and makes one workload of each.
 *
 *   cc -shared -fPIC npu_backend.c -o npu_backend.so $(pkg-config --cflags ulna)
 */
#include <stdio.h>
#include <ulna/backend.h>

enum { MOST_INSTRUCTIONS = 16, MOST_REGISTERS = 3 * MOST_INSTRUCTIONS };

typedef enum opcode { ADD, MULTIPLY, CLAMP } opcode;

/* The registers are the workload's inputs, and then each instruction's result. */
typedef struct instruction {
    opcode code;
    size_t operands[2];
    float low;
    float high;
} instruction;

typedef struct program {
    size_t element_count;
    size_t instruction_count;
    instruction instructions[MOST_INSTRUCTIONS];
    size_t output_registers[MOST_INSTRUCTIONS];
} program;

static const ulna_backend_host *library;

static size_t count_elements(const ulna_value *value) {
    const ulna_shape *shape = &library->tensor(value)->shape;
    size_t count = 1;
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        count *= (size_t)shape->dims[axis];
    }
    return count;
}

/* ---- Which nodes it takes ---- */

static bool decode(const ulna_node_view *node, instruction *result) {
    if (node->op == ULNA_OP_UNARY) {
        const ulna_unary_attributes *unary = &node->attributes->unary;
        *result = (instruction){CLAMP, .low = unary->alpha, .high = unary->beta};
        return unary->function == ULNA_CLAMP;
    }
    const ulna_binary_function function = node->attributes->binary.function;
    *result = (instruction){function == ULNA_ADD ? ADD : MULTIPLY};
    return node->op == ULNA_OP_BINARY && (function == ULNA_ADD || function == ULNA_MULTIPLY);
}

static const char *refuses(const ulna_node *opaque) {
    const ulna_node_view node = library->view(opaque);
    if (!decode(&node, &(instruction){0})) {
        return "the NPU only adds, multiplies and clamps";
    }
    for (size_t index = 0; index < node.input_count; index++) {
        if (library->tensor(node.inputs[index])->type != ULNA_FLOAT32 ||
            library->tensor(node.outputs[0])->type != ULNA_FLOAT32) {
            return "the NPU computes in float32 alone";
        }
        if (count_elements(node.inputs[index]) != count_elements(node.outputs[0])) {
            return "the NPU does not broadcast";
        }
    }
    return NULL;
}

/* ---- Running. A real back end would hand the program and the tensors to its driver. ---- */

static float execute(const instruction *step, const float *registers) {
    const float a = registers[step->operands[0]];
    const float b = registers[step->operands[1]];
    if (step->code != CLAMP) {
        return step->code == ADD ? a + b : a * b;
    }
    const float raised = a < step->low ? step->low : a;
    return raised > step->high ? step->high : raised;
}

static ulna_status run(const ulna_workload *workload, const ulna_frame *frame) {
    const program *code = workload->state;
    float registers[MOST_REGISTERS] = {0};
    for (size_t element = 0; element < code->element_count; element++) {
        for (size_t index = 0; index < workload->input_count; index++) {
            registers[index] = ((const float *)frame->inputs[index].data)[element];
        }
        for (size_t index = 0; index < code->instruction_count; index++) {
            registers[workload->input_count + index] =
                execute(&code->instructions[index], registers);
        }
        for (size_t index = 0; index < workload->output_count; index++) {
            ((float *)frame->outputs[index].data)[element] =
                registers[code->output_registers[index]];
        }
    }
    return ULNA_OK;
}

/* ---- Compiling ---- */

/* A reshape between two nodes is never shown as a node, so a value is known by its origin. */
static size_t register_of(const ulna_compilation *compilation, const ulna_workload *workload,
                          const ulna_value *value) {
    const ulna_value *origin = library->origin(value);
    for (size_t index = 0; index < workload->input_count; index++) {
        if (workload->inputs[index] == origin) {
            return index;
        }
    }
    size_t maker = 0;
    while (library->view(compilation->nodes[maker]).outputs[0] != origin) {
        maker++;
    }
    return workload->input_count + maker;
}

/* The next back end then gets the nodes. */
static ulna_status decline(const ulna_compilation *compilation, const char *reason) {
    if (compilation->error != NULL) {
        compilation->error->status = ULNA_UNSUPPORTED;
        (void)snprintf(compilation->error->message, ULNA_MESSAGE_SIZE, "%s", reason);
    }
    return ULNA_UNSUPPORTED;
}

static ulna_status compile(ulna_compilation *compilation) {
    if (compilation->node_count > MOST_INSTRUCTIONS) {
        return decline(compilation, "the program is too long for the NPU");
    }
    ulna_workload workload;
    program *code = library->allocate(compilation, 1, sizeof *code);
    if (code == NULL || library->enclose(compilation, &workload) != ULNA_OK) {
        return ULNA_OUT_OF_MEMORY;
    }
    code->element_count = count_elements(workload.outputs[0]);
    code->instruction_count = compilation->node_count;
    for (size_t index = 0; index < compilation->node_count; index++) {
        const ulna_node_view node = library->view(compilation->nodes[index]);
        if (count_elements(node.outputs[0]) != code->element_count) {
            return decline(compilation, "the NPU's tensors must all be of one size");
        }
        decode(&node, &code->instructions[index]);
        for (size_t operand = 0; operand < node.input_count; operand++) {
            code->instructions[index].operands[operand] =
                register_of(compilation, &workload, node.inputs[operand]);
        }
    }
    for (size_t index = 0; index < workload.output_count; index++) {
        code->output_registers[index] =
            register_of(compilation, &workload, workload.outputs[index]);
    }
    workload.run = run;
    workload.state = code;
    compilation->workloads[compilation->workload_count++] = workload;
    return ULNA_OK;
}

const ulna_backend *ulna_backend_entry(const ulna_backend_host *host) {
    static const ulna_backend TABLE = {
        .version = ULNA_BACKEND_VERSION, .name = "npu", .refuses = refuses, .compile = compile};
    library = host;
    return &TABLE;
}

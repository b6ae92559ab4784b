/* Specialises a graph for the shapes that it meets, and remembers the latest results. */
#include "runtime/executor.h"

#include <string.h>

#include "base/arithmetic.h"
#include "runtime/stages.h"

/* Bounds the stack that a run needs. */
enum { MOST_DEPTH = 256 };

/* A count that comes from data takes many values, so a small graph with baked inputs
 * keeps more specialisations: up to this many, or this many nodes in all. */
enum { MOST_BAKED_CACHED = 256, MOST_CACHED_NODES = 8192 };

/* It lives in its own region, and is either a program or a series of stages. */
typedef struct ulna_specialization {
    ulna_region region;
    struct ulna_specialization *older;
    ulna_graph *graph; /* whose inputs are the key: their shapes, and the data of the baked */
    ulna_program *program;
    ulna_stages *stages;
} specialization;

static void free_specialization(specialization *freed, const ulna_allocator *allocator) {
    ulna_stages_clear(freed->stages, allocator);
    ulna_program_clear(freed->program);
    ulna_region_clear(&freed->region);
    ulna_release(allocator, freed);
}

static void free_from(specialization **link, const ulna_allocator *allocator) {
    while (*link != nullptr) {
        specialization *freed = *link;
        *link = freed->older;
        free_specialization(freed, allocator);
    }
}

void ulna_executor_clear(ulna_executor *executor, const ulna_allocator *allocator) {
    free_from(&executor->latest, allocator);
    ulna_release_for_good(allocator, executor->arena.data, executor->arena.size);
    executor->arena = (ulna_buffer){};
}

static bool matches(const specialization *known, const ulna_tensor *inputs) {
    for (size_t index = 0; index < known->graph->input_count; index++) {
        const ulna_tensor *key = &known->graph->inputs[index]->tensor;
        if (!ulna_same_shape(&key->shape, &inputs[index].shape) ||
            (key->data != nullptr &&
             memcmp(key->data, inputs[index].data, ulna_tensor_size(key)) != 0)) {
            return false;
        }
    }
    return true;
}

static ulna_status settle_shape(ulna_tensor *input, const ulna_shape *shape, ulna_error *error) {
    if (!ulna_shapes_compatible(&input->shape, shape)) {
        return ulna_fail(error, ULNA_INVALID_MODEL, "'%.200s' was declared as %s, but is %s",
                         input->name, ulna_shape_format(&input->shape).text,
                         ulna_shape_format(shape).text);
    }
    input->shape = *shape;
    return ulna_tensor_validate(input, error);
}

/* Tells a copy of the executor's graph its inputs, and rewrites it if that was news. */
static ulna_status settle(const ulna_executor *executor, ulna_graph *graph,
                          const ulna_tensor *inputs, const ulna_run_scope *run) {
    bool has_learned = false;
    for (size_t index = 0; index < graph->input_count; index++) {
        ulna_tensor *input = &graph->inputs[index]->tensor;
        has_learned |= !ulna_shape_is_known(&input->shape);
        ULNA_TRY(settle_shape(input, &inputs[index].shape, run->error));
        if (executor->is_baked != nullptr && executor->is_baked[index]) {
            has_learned = true;
            input->data =
                ulna_region_copy(graph->region, inputs[index].data, ulna_tensor_size(input));
            if (input->data == nullptr) {
                return ulna_fail_memory(run->error);
            }
        }
    }
    return has_learned ? ulna_rewrite_for_shapes(graph, run->plan->rewrites, run->error) : ULNA_OK;
}

static ulna_status specialize(const ulna_executor *executor, specialization *made,
                              const ulna_tensor *inputs, const ulna_run_scope *run) {
    if (executor->depth > MOST_DEPTH) {
        return ulna_fail(run->error, ULNA_UNSUPPORTED,
                         "control flow and shapes that wait on data nest more than %d deep",
                         MOST_DEPTH);
    }
    made->graph = ulna_graph_clone(executor->graph, &made->region);
    if (made->graph == nullptr) {
        return ulna_fail_memory(run->error);
    }
    ULNA_TRY(ulna_blame_shapes(settle(executor, made->graph, inputs, run), run->error));
    if (ulna_needs_stages(made->graph)) {
        return ulna_stages_create(made->graph, executor->depth + 1, &made->stages, run);
    }
    return ulna_program_create(made->graph, &made->program, run);
}

static size_t cache_capacity(const ulna_executor *executor) {
    for (size_t index = 0; executor->is_baked != nullptr && index < executor->graph->input_count;
         index++) {
        if (executor->is_baked[index]) {
            const size_t room = MOST_CACHED_NODES / executor->graph->node_count;
            return ulna_max_size(ulna_min_size(room, MOST_BAKED_CACHED), ULNA_CACHED_SHAPES);
        }
    }
    return ULNA_CACHED_SHAPES;
}

static ulna_status add_specialization(ulna_executor *executor, const ulna_tensor *inputs,
                                      const ulna_run_scope *run) {
    const ulna_allocator *allocator = &run->plan->context->allocator;
    specialization *made = ulna_allocate(allocator, sizeof *made);
    if (made == nullptr) {
        return ulna_fail_memory(run->error);
    }
    *made = (specialization){.region.allocator = allocator, .older = executor->latest};
    const ulna_status status = specialize(executor, made, inputs, run);
    if (status != ULNA_OK) {
        free_specialization(made, allocator);
        return status;
    }
    executor->latest = made;
    specialization **link = &executor->latest;
    for (size_t room = cache_capacity(executor); *link != nullptr && room > 0; room--) {
        link = &(*link)->older;
    }
    free_from(link, allocator);
    return ULNA_OK;
}

/* Makes the specialisation for these inputs the latest, if there is one. */
static bool recall(ulna_executor *executor, const ulna_tensor *inputs) {
    for (specialization **link = &executor->latest; *link != nullptr; link = &(*link)->older) {
        specialization *known = *link;
        if (matches(known, inputs)) {
            *link = known->older;
            known->older = executor->latest;
            executor->latest = known;
            return true;
        }
    }
    return false;
}

static ulna_status choose(ulna_executor *executor, const ulna_tensor *inputs,
                          const ulna_run_scope *run) {
    return recall(executor, inputs) ? ULNA_OK : add_specialization(executor, inputs, run);
}

ulna_status ulna_executor_foresee(ulna_executor *executor, const ulna_tensor *inputs,
                                  const ulna_graph **graph, const ulna_run_scope *run) {
    ULNA_TRY(choose(executor, inputs, run));
    *graph = executor->latest->graph;
    return ULNA_OK;
}

bool ulna_executor_takes_buffer(const ulna_executor *executor, size_t index, size_t size) {
    const ulna_program *program = executor->latest->program;
    return program != nullptr && ulna_program_takes_buffer(program, index, size);
}

size_t ulna_executor_arena_size(const ulna_executor *executor) {
    const ulna_program *program = executor->latest->program;
    return program == nullptr ? 0 : ulna_program_arena_size(program);
}

ulna_status ulna_executor_run(ulna_executor *executor, ulna_arguments *arguments,
                              const ulna_run_scope *run) {
    ULNA_TRY(choose(executor, arguments->inputs, run));
    const specialization *chosen = executor->latest;
    return chosen->stages != nullptr
               ? ulna_stages_run(chosen->stages, arguments, run)
               : ulna_program_run(chosen->program, &executor->arena, arguments, run);
}

/* Grows a random graph from an image: each step gives one of its values to one of the makers. */
#include "support/random/graph.h"

#include <inttypes.h>
#include <ulna/inspect.h>
#include <ulna/save.h>

#include "support/random/makers.h"
#include "support/trial.h"

enum {
    ON_IMAGES = 1,    /* it takes rank 4, channels-last, with a known number of channels */
    ON_NOTHING = 2,   /* it takes an empty tensor too */
    KEEPS_PLACES = 4, /* it changes no unknown dimension */
    KEEPS_SHAPE = 8,
    IN_BANDS = 16, /* `cpu` can run it a few rows at a time */
    STARTS_FUSION = 32,
    ELEMENTWISE = ON_NOTHING | KEEPS_PLACES | KEEPS_SHAPE,
};

typedef struct part {
    maker *add;
    int32_t weight;
    int32_t traits;
} part;

static const part PARTS[] = {
    {add_unary, 10, ELEMENTWISE | IN_BANDS},
    {add_activation, 6, ELEMENTWISE | IN_BANDS},
    {add_spelled_activation, 4, ELEMENTWISE},
    {add_binary, 20, ELEMENTWISE | IN_BANDS},
    {add_select, 3, ELEMENTWISE},
    {add_conversion, 6, ELEMENTWISE},
    {add_integer_arithmetic, 2, ELEMENTWISE},
    {add_transpose, 7, ON_NOTHING},
    {add_reshape, 5, ON_NOTHING},
    {add_computed_reshape, 2, KEEPS_PLACES},
    {add_concat, 7, ON_NOTHING | IN_BANDS},
    {add_slice, 5, ON_NOTHING},
    {add_nothing, 2, ON_NOTHING},
    {add_pad, 5, ON_NOTHING},
    {add_tile, 2, ON_NOTHING},
    {add_depth_shuffle, 2, ON_IMAGES},
    {add_gather, 3},
    {add_scatter, 1, KEEPS_PLACES | KEEPS_SHAPE},
    {add_convolution, 16, ON_IMAGES | IN_BANDS},
    {add_transposed_convolution, 3, ON_IMAGES | IN_BANDS},
    {add_residual_block, 6, ON_IMAGES | KEEPS_PLACES | KEEPS_SHAPE | IN_BANDS | STARTS_FUSION},
    {add_separable, 5, ON_IMAGES | KEEPS_PLACES | IN_BANDS | STARTS_FUSION},
    {add_byte_block, 4, ON_IMAGES | KEEPS_PLACES | IN_BANDS | STARTS_FUSION},
    {add_spelled_dilation, 1, ON_IMAGES},
    {add_matmul, 7, ON_NOTHING | KEEPS_PLACES},
    {add_attention, 4, KEEPS_PLACES},
    {add_quantized_in_floats, 3, ON_IMAGES},
    {add_pool, 5, ON_IMAGES | IN_BANDS},
    {add_resize, 3, ON_IMAGES},
    {add_reduce, 4, ON_NOTHING},
    {add_gate, 2, ON_IMAGES | KEEPS_PLACES | KEEPS_SHAPE},
    {add_softmax, 3, ELEMENTWISE},
    {add_normalize, 3, ELEMENTWISE},
    {add_spelled_normalize, 2, KEEPS_PLACES | KEEPS_SHAPE},
    {add_cumulate, 1, ELEMENTWISE},
    {add_ranking, 2},
    {add_branches, 2, ELEMENTWISE},
    {add_loop, 2, ELEMENTWISE},
    {add_state, 2, ELEMENTWISE},
    {add_trimming, 1, ON_NOTHING},
};

typedef struct size_class {
    int64_t sides[2]; /* the least and the most, of the first image */
    int64_t channels[2];
    int64_t most_elements;
    int64_t most_multiply_adds;
    int32_t most_steps;
    int32_t traits; /* that its parts need */
    size_t run_count;
} size_class;

static const size_class SMALL = {{1, 8}, {1, 12}, 2000, 20000, 14, 0, 2};
static const size_class MIDDLING = {{14, 34}, {8, 32}, 40000, 4000000, 5, 0, 1};
static const size_class LARGE = {{130, 190}, {8, 16}, 800000, 6000000, 4, IN_BANDS, 1};

static const size_class *class_of(uint64_t seed) {
    return seed % 256 == 15 ? &LARGE : seed % 16 == 7 ? &MIDDLING : &SMALL;
}

bool is_small_seed(uint64_t seed) {
    return class_of(seed) == &SMALL;
}

static const part *choose_part(generator *g, int32_t traits) {
    const part *chosen = nullptr;
    int32_t total = 0;
    for (const part *each = PARTS; each < PARTS + ULNA_COUNT(PARTS); each++) {
        if ((each->traits & traits) == traits) {
            total += each->weight;
            chosen = below(g, total) < each->weight ? each : chosen;
        }
    }
    return chosen;
}

static ulna_value *add_on_image(generator *g, const part *chosen, ulna_value *x) {
    while (rank_of(x) < IMAGE_RANK && (chosen->traits & KEEPS_SHAPE) == 0) {
        x = ulna_emit_unsqueeze(g->b, x, 0);
    }
    if (rank_of(x) < IMAGE_RANK || size_of(x, g->is_planar ? 1 : 3) < 0) {
        return x;
    }
    if (!g->is_planar) {
        return chosen->add(g, x);
    }
    x = chosen->add(g, ulna_emit_channels_last(g->b, x, IMAGE_RANK));
    return ulna_emit_channels_first(g->b, x, IMAGE_RANK);
}

/* Gives the traits of the part that it added. */
static int32_t add_part(generator *g, ulna_value **x, int32_t traits) {
    const part *chosen = choose_part(g, traits | (reckoned_count(g, *x) == 0 ? ON_NOTHING : 0));
    *x = (chosen->traits & ON_IMAGES) != 0 ? add_on_image(g, chosen, *x) : chosen->add(g, *x);
    ulna_error error;
    if (ulna_builder_status(g->b, &error) != ULNA_OK) {
        fail_msg("seed %" PRIu64 ": %s", g->trial->seed, error.message);
    }
    return chosen->traits;
}

ulna_value *add_alike(generator *g, ulna_value *x) {
    ulna_value *y = x;
    add_part(g, &y, KEEPS_SHAPE);
    return ulna_emit_convert(g->b, y, &x->tensor);
}

/* Mostly from the latest value, so that chains form; else from any, so that values are shared. */
static void grow(generator *g, const size_class *sizes) {
    const bool wants_fusion = sizes != &SMALL && !one_in(g->trial, 3);
    for (int32_t steps = 1 + below(g, sizes->most_steps); steps >= 0; steps--) {
        const size_t from =
            one_in(g->trial, 4) ? (size_t)below(g, (int64_t)g->count) : g->count - 1;
        ulna_value *x = g->values[from];
        g->frame = g->frames[from];
        const int32_t traits =
            add_part(g, &x, sizes->traits | (g->count == 1 && wants_fusion ? STARTS_FUSION : 0));
        if (rank_of(x) > 0) {
            g->frames[g->count] = (traits & KEEPS_PLACES) != 0 ? g->frame : g->count;
            g->values[g->count++] = x;
        } else {
            offer_output(g, x);
        }
    }
}

/* Nearly all the values that nothing reads, and a few that are read as well. */
static void choose_outputs(generator *g) {
    for (size_t index = 0; index < g->count; index++) {
        const bool is_unread = g->values[index]->uses == nullptr && index + 1 < g->count;
        if (one_in(g->trial, 8) != is_unread) {
            offer_output(g, g->values[index]);
        }
    }
    ulna_add_output(g->b, g->values[g->count - 1], nullptr);
}

static ulna_tensor describe_image(generator *g, const size_class *sizes, bool is_open) {
    cpu_trial *dice = g->trial;
    const ulna_type type = (ulna_type)RANDOM_CHOICE(dice, ULNA_FLOAT32, ULNA_FLOAT32, ULNA_FLOAT32,
                                                    ULNA_FLOAT32, ULNA_FLOAT32, ULNA_INT8,
                                                    ULNA_INT8, ULNA_INT8, ULNA_UINT8, ULNA_INT16);
    ulna_tensor image = encoding_of_span(g, type, 4);
    image.name = "image";
    image.shape = DIMS(sizes == &SMALL ? 1 + below(g, 2) : 1, 0, 0, 0);
    const int32_t channel_axis = g->is_planar ? 1 : 3;
    for (int32_t axis = 1; axis < IMAGE_RANK; axis++) {
        const int64_t *range = axis == channel_axis ? sizes->channels : sizes->sides;
        image.shape.dims[axis] = random_integer(dice, range[0], range[1]);
    }
    if (sizes != &SMALL && !one_in(dice, 4)) {
        image.shape.dims[channel_axis] &= ~7;
    }
    if (is_open) {
        image.shape.dims[2] = ULNA_UNKNOWN;
    }
    if (is_open && one_in(dice, 2)) {
        image.shape.dims[sizes == &SMALL && one_in(dice, 2) ? 0 : IMAGE_RANK - channel_axis] =
            ULNA_UNKNOWN;
    }
    return image;
}

/* An open graph meets its first shape again, and now and then an empty one. */
static void make_inputs(generator *g, const size_class *sizes, random_graph *graph) {
    cpu_trial *dice = g->trial;
    const bool touches_end = graph->seed % 3 != 0;
    graph->input_count = dice->input_count;
    graph->run_count = graph->is_open ? sizes->run_count + 1 + (sizes == &SMALL) : sizes->run_count;
    for (size_t index = 1; index < graph->input_count; index++) {
        ulna_tensor *input = &dice->inputs[index];
        graph->other_inputs[index] = guard_copy(input->data, ulna_tensor_size(input), touches_end);
        input->data = graph->other_inputs[index].data;
    }
    dice->magnitude = 1.5;
    for (size_t run = 0; run < graph->run_count; run++) {
        ulna_tensor image = dice->inputs[0];
        for (int32_t axis = 0; axis < IMAGE_RANK; axis++) {
            if (image.shape.dims[axis] < 0) {
                image.shape.dims[axis] =
                    run == 2 && one_in(dice, 4)
                        ? 0
                        : random_integer(dice, sizes->sides[0], sizes->sides[1]);
            }
        }
        image.shape = run == 3 ? graph->inputs[0][0].shape : image.shape;
        image.data = random_constant(dice, image, image.shape)->tensor.data;
        graph->first_inputs[run] = guard_copy(image.data, ulna_tensor_size(&image), touches_end);
        image.data = graph->first_inputs[run].data;
        for (size_t index = 0; index < graph->input_count; index++) {
            graph->inputs[run][index] = index == 0 ? image : dice->inputs[index];
        }
    }
}

void make_random_graph(ulna_context *context, uint64_t seed, random_graph *graph) {
    const size_class *sizes = class_of(seed);
    cpu_trial dice = {seed, (seed + 1) * UINT64_C(0x9E3779B97F4A7C15), context,
                      start_model(context)};
    generator g = {&dice, dice.builder, (sizes->sides[0] + sizes->sides[1] + 1) / 2,
                   sizes->most_elements, sizes->most_multiply_adds};
    g.is_planar = one_in(&dice, 4);
    g.is_extreme = one_in(&dice, 4);
    *graph = (random_graph){seed, .is_open = sizes != &LARGE && one_in(&dice, 4)};
    dice.inputs[dice.input_count++] = describe_image(&g, sizes, graph->is_open);
    g.values[g.count++] = ulna_add_input(g.b, &dice.inputs[0]);
    grow(&g, sizes);
    choose_outputs(&g);
    make_inputs(&g, sizes, graph);
    graph->model = finish_model(g.b, nullptr);
}

void free_random_graph(random_graph *graph) {
    for (size_t run = 0; run < MOST_GRAPH_RUNS; run++) {
        unguard(&graph->first_inputs[run]);
    }
    for (size_t index = 0; index < MOST_TRIAL_INPUTS; index++) {
        unguard(&graph->other_inputs[index]);
    }
    ulna_model_free(graph->model);
    graph->model = nullptr;
}

void print_random_graph(const random_graph *graph) {
    ulna_report *report = nullptr;
    assert_int_equal(ulna_model_report(graph->model, 0, &report, nullptr), ULNA_OK);
    for (const ulna_node_report *node = report->nodes; node < report->nodes + report->node_count;
         node++) {
        const ulna_tensor *output = node->outputs;
        print_error("%*s%s %s -> %s%s", 2 * (int)node->depth, "", node->primitive, node->attributes,
                    ulna_type_name(output->type), ulna_shape_format(&output->shape).text);
        if (ulna_is_quantized(output)) {
            print_error(" * %g from %" PRId32, (double)output->quantization.scales[0],
                        output->quantization.zero_points[0]);
        }
        print_error("\n");
    }
    ulna_report_free(report);
}

static bool keep_bytes(void *stream, const void *bytes, size_t size) {
    ulna_stream_append(stream, bytes, size);
    return true;
}

void write_model(const ulna_model *model, ulna_byte_stream *file) {
    ulna_error error;
    assert_success(ulna_model_write(model, keep_bytes, file, &error), &error);
}

/* Builds an edge detector with no model file, runs it on a square, and saves it.
 *
 *     build_graph edges.ulna
 */
#include <stdio.h>
#include <ulna/layers.h>
#include <ulna/save.h>

enum { SIDE = 12, MARGIN = 3 };

/* The squared length of Sobel's gradient, for a grey picture of any size. */
static ulna_status build(ulna_model **model, ulna_error *error) {
    static float sobel[2][9] = {{-1, 0, 1, -2, 0, 2, -1, 0, 1}, {-1, -2, -1, 0, 0, 0, 1, 2, 1}};
    static int32_t channel_axis = 3;
    ulna_builder *builder = NULL;
    const ulna_status status = ulna_builder_create(NULL, &builder, error);
    if (status != ULNA_OK)
        return status;

    /* The builder keeps its first failure, so nothing needs checking until the end. */
    const ulna_tensor image = {.name = "image", .shape = {4, {1, ULNA_UNKNOWN, ULNA_UNKNOWN, 1}}};
    const ulna_tensor weights = {.shape = {4, {2, 3, 3, 1}}, .data = sobel};
    const ulna_tensor axes = {.type = ULNA_INT32, .shape = {1, {1}}, .data = &channel_axis};
    ulna_value *x = ulna_add_input(builder, &image);

    ulna_builder_label(builder, "gradient", NULL);
    const ulna_convolution_layer gradient = {.weights = ulna_add_constant(builder, &weights),
                                             .window.padding = ULNA_PADDING_SAME};
    x = ulna_add_convolution(builder, x, &gradient, NULL);

    ulna_builder_label(builder, "strength", NULL);
    x = ulna_add_activation(builder, x, (ulna_activation){ULNA_ACTIVATION_SQUARE}, NULL);
    const ulna_node_description sum = {.op = ULNA_OP_REDUCE,
                                       .attributes.reduce = {ULNA_REDUCE_SUM, .keep_axes = true},
                                       .inputs =
                                           (ulna_value *[]){x, ulna_add_constant(builder, &axes)},
                                       .input_count = 2};
    ulna_add_output(builder, ulna_add_node(builder, &sum), "edges");
    return ulna_builder_finish(builder, model, error);
}

static ulna_status show_edges(ulna_session *session, ulna_error *error) {
    float pixels[SIDE][SIDE] = {{0}};
    for (size_t y = MARGIN; y < SIDE - MARGIN; y++)
        for (size_t x = MARGIN; x < SIDE - MARGIN; x++)
            pixels[y][x] = 1;
    const ulna_tensor image = {.shape = {4, {1, SIDE, SIDE, 1}}, .data = pixels};
    const ulna_status status = ulna_session_run(session, &image, 1, NULL, error);
    for (size_t place = 0; status == ULNA_OK && place < (size_t)SIDE * SIDE; place++) {
        putchar(ulna_tensor_get(ulna_session_output(session, 0), place) > 1 ? '#' : '.');
        if ((place + 1) % SIDE == 0)
            putchar('\n');
    }
    return status;
}

int main(int count, char **words) {
    if (count != 2) {
        fputs("Usage: build_graph OUT.ulna\n", stderr);
        return 2;
    }
    ulna_model *model = NULL;
    ulna_plan *plan = NULL;
    ulna_session *session = NULL;
    ulna_error error;
    const bool done = build(&model, &error) == ULNA_OK &&
                      ulna_plan_create(model, NULL, &plan, &error) == ULNA_OK &&
                      ulna_session_create(plan, &session, &error) == ULNA_OK &&
                      show_edges(session, &error) == ULNA_OK &&
                      ulna_model_save(model, words[1], &error) == ULNA_OK;
    if (!done)
        fprintf(stderr, "build_graph: %s\n", error.message);
    ulna_session_free(session);
    ulna_plan_free(plan);
    ulna_model_free(model);
    return !done;
}

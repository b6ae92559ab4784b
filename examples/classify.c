/* Classifies a photo with a model that takes one quantised RGB picture, channels last.
 *
 *     classify MODEL PHOTO LABELS
 */
#include <stb_image.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ulna/ulna.h>

enum { COLOURS = 3, LEVELS = 256 };

typedef struct photo {
    int width;
    int height;
    unsigned char *pixels;
} photo;

static bool fail(ulna_error *error, const char *what, const char *why) {
    snprintf(error->message, sizeof error->message, "%s: %s", what, why);
    return false;
}

/* The mean of the photo's pixels that fall on one pixel of a picture of another size. */
static int sample(const photo *image, const ulna_shape *shape, int64_t y, int64_t x, int colour) {
    const int64_t top = y * image->height / shape->dims[1];
    const int64_t left = x * image->width / shape->dims[2];
    const int64_t rows = (image->height + shape->dims[1] - 1) / shape->dims[1];
    const int64_t columns = (image->width + shape->dims[2] - 1) / shape->dims[2];
    int64_t sum = 0;
    for (int64_t row = top; row < top + rows; row++)
        for (int64_t column = left; column < left + columns; column++)
            sum += image->pixels[(row * image->width + column) * COLOURS + colour];
    return (int)(sum / (rows * columns));
}

/* Gives data to the description of a model's input. */
static bool read_photo(const char *path, ulna_tensor *input, ulna_error *error) {
    ulna_shape *shape = &input->shape;
    if (shape->rank != 4 || shape->dims[1] < 1 || shape->dims[2] < 1 || shape->dims[3] != COLOURS ||
        (input->type != ULNA_UINT8 && input->type != ULNA_INT8))
        return fail(error, input->name, "this input is not an 8-bit picture, channels last");
    photo image = {0};
    image.pixels = stbi_load(path, &image.width, &image.height, NULL, COLOURS);
    if (!image.pixels)
        return fail(error, path, stbi_failure_reason());

    shape->dims[0] = 1; /* The model may leave the batch open. */
    unsigned char *next = input->data = malloc(ulna_tensor_size(input));
    const int offset = input->type == ULNA_INT8 ? LEVELS / 2 : 0;
    for (int64_t y = 0; next && y < shape->dims[1]; y++)
        for (int64_t x = 0; x < shape->dims[2]; x++)
            for (int colour = 0; colour < COLOURS; colour++)
                *next++ = (unsigned char)(sample(&image, shape, y, x, colour) - offset);
    stbi_image_free(image.pixels);
    return input->data || fail(error, path, "out of memory");
}

static bool print_best_class(const ulna_tensor *scores, const char *path, ulna_error *error) {
    size_t best = 0;
    for (size_t i = 0; i < ulna_shape_count(&scores->shape); i++)
        if (ulna_tensor_get(scores, i) > ulna_tensor_get(scores, best))
            best = i;

    FILE *labels = fopen(path, "r");
    if (!labels)
        return fail(error, path, "cannot be opened");
    char label[1024];
    size_t lines = 0;
    while (lines <= best && fgets(label, sizeof label, labels))
        lines++;
    fclose(labels);
    if (lines <= best)
        return fail(error, path, "it has fewer lines than the model has classes");
    printf("%.*s (%.2f)\n", (int)strcspn(label, "\r\n"), label, ulna_tensor_get(scores, best));
    return true;
}

static bool classify(const ulna_plan *plan, const char *photo_path, const char *labels_path,
                     ulna_error *error) {
    const ulna_signature *signature = ulna_plan_signature(plan, 0);
    if (signature->input_count != 1 || signature->output_count != 1)
        return fail(error, "the model", "a classifier has one input and one output");
    ulna_tensor input = signature->inputs[0];
    ulna_session *session = NULL;
    const bool done = read_photo(photo_path, &input, error) &&
                      ulna_session_create(plan, &session, error) == ULNA_OK &&
                      ulna_session_run(session, &input, 1, NULL, error) == ULNA_OK &&
                      print_best_class(ulna_session_output(session, 0), labels_path, error);
    ulna_session_free(session);
    free(input.data);
    return done;
}

int main(int count, char **words) {
    if (count != 4) {
        fputs("Usage: classify MODEL PHOTO LABELS\n", stderr);
        return 2;
    }
    ulna_model *model = NULL;
    ulna_plan *plan = NULL;
    ulna_error error;
    const bool done = ulna_model_load(NULL, words[1], &model, &error) == ULNA_OK &&
                      ulna_plan_create(model, NULL, &plan, &error) == ULNA_OK &&
                      classify(plan, words[2], words[3], &error);
    if (!done)
        fprintf(stderr, "classify: %s\n", error.message);
    ulna_plan_free(plan);
    ulna_model_free(model);
    return !done;
}

/* Matching input files to a model's inputs, and reading them by their content. */
#include "inputs.h"

#include <string.h>

#include "command.h"
#include "engine.h"
#include "files/npy.h"
#include "progress.h"
#include "tensors.h"
#include "terminal.h"

struct poptOption ulna_cli_input_options(input_set *self) {
    input_options *options = &self->options;
    const struct poptOption table[INPUT_OPTION_COUNT + 1] = {
        {"input", 'i', POPT_ARG_ARGV, &options->files, 0,
         "a .npy, JPEG, PNG or BMP file for each input, in the model's order unless named; with "
         "none, seeded data",
         "[NAME=]FILE"},
        {"mean", 0, POPT_ARG_ARGV, &options->mean, 0,
         "subtracted from a picture's pixels, which run from 0 to 255", "N|R,G,B"},
        {"std", 0, POPT_ARG_ARGV, &options->std, 0, "what the pixels are then divided by",
         "N|R,G,B"},
        POPT_TABLEEND,
    };
    memcpy(options->table, table, sizeof table);
    return (struct poptOption){nullptr, 0, POPT_ARG_INCLUDE_TABLE, options->table, 0, "Inputs:"};
}

static bool parse_channel_values(const char *option, const char *text, double values[COLOURS],
                                 GError **error) {
    size_t count = ulna_cli_parse_reals(text, values, COLOURS);
    if (count == 1)
        values[2] = values[1] = values[0];
    return count == 1 || count == COLOURS ||
           ulna_cli_fail_usage(error, "%s takes one number, or three as R,G,B, not \"%s\"", option,
                               text);
}

bool ulna_cli_inputs_check(input_set *self, GError **error) {
    const char *mean = ulna_cli_last(self->options.mean);
    const char *std = ulna_cli_last(self->options.std);
    pixel_scaling *scaling = &self->scaling;
    scaling->is_given = mean || std;
    if (!parse_channel_values("--mean", mean ? mean : "0", scaling->mean, error) ||
        !parse_channel_values("--std", std ? std : "1", scaling->std, error))
        return false;
    for (size_t i = 0; i < COLOURS; i++)
        if (scaling->std[i] <= 0)
            return ulna_cli_fail_usage(error, "--std must be above zero");
    return true;
}

/* Real numbers from -1 to 1, quantised ones over their whole range, and plain integers 0 or 1,
 * which are valid as most indices, lengths and masks. */
static bool seed(ulna_tensor *tensor, GRand *random, GError **error) {
    if (tensor->shape.rank == ULNA_UNKNOWN)
        return ulna_cli_fail(error, "input \"%s\" has no set shape; give --shape or --input",
                             tensor->name);
    for (int32_t axis = 0; axis < tensor->shape.rank; axis++)
        if (tensor->shape.dims[axis] == ULNA_UNKNOWN)
            tensor->shape.dims[axis] = 1;
    if (!ulna_cli_allocate(tensor, error))
        return false;
    if (tensor->quantization.count) {
        uint8_t *bytes = tensor->data;
        for (size_t i = 0, size = ulna_tensor_size(tensor); i < size; i++)
            bytes[i] = (uint8_t)g_rand_int(random);
        return true;
    }
    bool is_float = ulna_cli_is_float(tensor->type);
    for (size_t i = 0, count = ulna_shape_count(&tensor->shape); i < count; i++)
        ulna_tensor_set(tensor, i,
                        is_float ? g_rand_double_range(random, -1, 1)
                                 : g_rand_int_range(random, 0, 2));
    return true;
}

static bool seed_all(input_set *self, GError **error) {
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (size_t i = 0; i < self->count; i++) {
        self->origins[i] = g_strdup("seeded random data, as no --input was given");
        if (!seed(&self->tensors[i], random, error))
            return false;
    }
    return true;
}

/* Gives each input its path: named files first, then the others in order. */
static bool match_files(char *const *files, const ulna_signature *signature, const char **paths,
                        GError **error) {
    g_autofree char *inputs = ulna_cli_list_inputs(signature);
    g_autoptr(GPtrArray) unnamed = g_ptr_array_new();
    for (; *files; files++) {
        size_t index = 0;
        const char *path = ulna_cli_split_input_name(signature, *files, &index);
        if (path && paths[index])
            return ulna_cli_fail(error, "input \"%s\" was given twice",
                                 signature->inputs[index].name);
        if (path)
            paths[index] = path;
        else if (strchr(*files, '=') && !g_file_test(*files, G_FILE_TEST_EXISTS))
            return ulna_cli_fail(error, "--input %s names no file, and none of the inputs: %s",
                                 *files, inputs);
        else
            g_ptr_array_add(unnamed, *files);
    }
    for (size_t i = 0; i < signature->input_count; i++) {
        if (!paths[i] && unnamed->len == 0)
            return ulna_cli_fail(error, "no file was given for input \"%s\"; the inputs are: %s",
                                 signature->inputs[i].name, inputs);
        if (!paths[i])
            paths[i] = g_ptr_array_steal_index(unnamed, 0);
    }
    return unnamed->len == 0 ||
           ulna_cli_fail(error, "there are more files than the model has inputs: %s", inputs);
}

/* Files that people often have, whatever their names say. */
static void refuse_file(const uint8_t *bytes, size_t size, GError **error) {
    static const struct {
        size_t offset;
        const char *magic;
        const char *remedy;
    } kinds[] = {
        {8, "WEBP", "a WebP picture: save it as PNG or JPEG"},
        {4, "ftyphei", "a HEIC picture: save it as PNG or JPEG"},
        {4, "ftypavif", "an AVIF picture: save it as PNG or JPEG"},
        {0, "GIF8", "a GIF picture: save it as PNG"},
        {0, "II*", "a TIFF picture: save it as PNG"},
        {0, "PK\3\4", "a zip archive, such as a .npz file: save each array with numpy.save"},
        {8, "WAVE", "a WAV sound: save its samples with numpy.save"},
        {0, "version https://git-lfs", "a Git LFS pointer: fetch the file with `git lfs pull`"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
        size_t length = strlen(kinds[i].magic);
        if (size >= kinds[i].offset + length &&
            memcmp(bytes + kinds[i].offset, kinds[i].magic, length) == 0) {
            ulna_cli_fail(error, "not a .npy, JPEG, PNG or BMP file, but %s", kinds[i].remedy);
            return;
        }
    }
    ulna_cli_fail(error, size ? "not a .npy, JPEG, PNG or BMP file" : "the file is empty");
}

/* Adds what was done to `steps`, which only a picture has. */
static bool read_file(const char *path, const pixel_scaling *scaling, ulna_tensor *tensor,
                      GString *steps, GError **error) {
    g_autofree char *contents = nullptr;
    size_t size = 0;
    if (!g_file_get_contents(path, &contents, &size, error))
        return false;
    const uint8_t *bytes = (const uint8_t *)contents;
    bool done = false;
    if (ulna_cli_is_npy(bytes, size))
        done = ulna_cli_decode_npy(bytes, size, tensor, error);
    else if (ulna_cli_is_picture(bytes, size))
        done = ulna_cli_picture_input(bytes, size, scaling, tensor, steps, error);
    else
        refuse_file(bytes, size, error);
    g_prefix_error(error, "%s: ", path);
    return done;
}

static bool read_all(input_set *self, const ulna_signature *signature, bool *has_picture,
                     GError **error) {
    const char **paths = g_new0(const char *, self->count);
    bool done = match_files(self->options.files, signature, paths, error);
    for (size_t i = 0; done && i < self->count; i++) {
        g_autoptr(GString) steps = g_string_new(nullptr);
        done = read_file(paths[i], &self->scaling, &self->tensors[i], steps, error);
        self->origins[i] = g_strconcat(paths[i], steps->str, nullptr);
        *has_picture = *has_picture || steps->len > 0;
    }
    g_free((void *)paths);
    return done;
}

bool ulna_cli_inputs_read(input_set *self, const ulna_signature *signature, GError **error) {
    self->count = signature->input_count;
    self->tensors = g_memdup2(signature->inputs, self->count * sizeof *self->tensors);
    self->origins = g_new0(char *, self->count + 1);
    bool has_picture = false;
    ulna_cli_progress("Reading the inputs", 0, 0);
    if (!(self->options.files ? read_all(self, signature, &has_picture, error)
                              : seed_all(self, error)))
        return false;
    return has_picture || !self->scaling.is_given ||
           ulna_cli_fail_usage(error, "--mean and --std apply to pictures, and no input is one");
}

void ulna_cli_report_inputs(const input_set *self, json_t *report) {
    json_t *list = ulna_cli_json_list(report, "inputs");
    for (size_t i = 0; i < self->count; i++) {
        g_autofree char *tensor = ulna_cli_describe_tensor(&self->tensors[i]);
        ulna_cli_say("Input %s: %s", tensor, self->origins[i]);
        json_t *entry = ulna_cli_json_tensor(&self->tensors[i]);
        json_object_set_new(entry, "from", ulna_cli_json_text(self->origins[i]));
        json_array_append_new(list, entry);
    }
}

void ulna_cli_inputs_clear(input_set *self) {
    for (size_t i = 0; i < self->count; i++)
        g_free(self->tensors[i].data);
    g_free(self->tensors);
    g_strfreev(self->origins);
    g_strfreev(self->options.files);
    g_strfreev(self->options.mean);
    g_strfreev(self->options.std);
}

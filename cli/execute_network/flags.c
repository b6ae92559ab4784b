/* Reading ExecuteNetwork's command line. */
#include "flags.h"

#include <stdlib.h>
#include <string.h>

#include "armnn/options.h"
#include "command.h"
#include "terminal.h"

/* clang-format off */
enum {
    HELP, MODEL, COMPUTE, BACKEND_PATH, EXECUTOR, SUBGRAPH,
    INPUT_NAMES, INPUT_FILES, INPUT_SHAPES, QUANTIZE,
    OUTPUT_NAMES, OUTPUT_FILES, DEQUANTIZE, QUIET,
    ITERATIONS, THRESHOLD, COMPARED_FILES, COMPARED_BACKENDS,
    PRINT_LAYERS, SAVE_LAYERS, DRAW, PROFILE, DETAILS, ONLY_DETAILS,
    FAST_MATH, FP16, THREADS, CACHE_PATH, TUNING, TUNING_PATH,
};
/* clang-format on */

enum { MOST_THREADS = 1024, NO_MORE_OPTIONS = -1 };

typedef enum effect { WORKS, ALWAYS_ON, IGNORED, REFUSED } effect;

typedef struct flag {
    const char *name;
    const char *value; /* what the help calls it; null for a switch */
    const char *text;  /* its help or, if it is ignored or refused, the reason */
    effect effect;
    char letter;
} flag;

static const char NO_PACKETS[] = "Ulna sends no Streamline packets; use -e";
static const char FROM_THE_MODEL[] = "the model itself tells this";
static const char ONE_AT_A_TIME[] = "iterations run one after another";

static const flag FLAGS[] = {
    [HELP] = {"help", nullptr, "show this help", .letter = 'h'},
    [MODEL] = {"model-path", "FILE", "a .tflite, .armnn, .onnx or .ulna model", .letter = 'm'},
    [COMPUTE] = {"compute", "LIST",
                 "back ends in order of preference: CpuAcc (the default), GpuAcc, CpuRef",
                 .letter = 'c'},
    [BACKEND_PATH] = {"dynamic-backends-path", "FOLDER", "where to find other back ends",
                      .letter = 'b'},
    [EXECUTOR] = {"tflite-executor", "NAME",
                  "parser, delegate or opaquedelegate, which all mean the same", .letter = 'T'},
    [SUBGRAPH] = {"subgraph-number", "N", "which of the model's signatures to run", .letter = 'x'},
    [INPUT_NAMES] = {"input-name", "LIST", "the inputs, in the order of their files",
                     .letter = 'i'},
    [INPUT_FILES] = {"input-tensor-data", "LIST",
                     "a text or .npy file for each input; several sets take turns", .letter = 'd'},
    [INPUT_SHAPES] = {"input-tensor-shape", "SHAPES", "such as 1,224,224,3:1,10", .letter = 's'},
    [QUANTIZE] = {"quantize-input", nullptr, "the files hold real numbers, to be quantised",
                  .letter = 'q'},
    [OUTPUT_NAMES] = {"output-name", "LIST", "the outputs; by default all, sorted by name",
                      .letter = 'o'},
    [OUTPUT_FILES] = {"write-outputs-to-file", "LIST",
                      "a text or .npy file for each output; several sets take turns",
                      .letter = 'w'},
    [DEQUANTIZE] = {"dequantize-output", nullptr, "give quantised outputs as real numbers",
                    .letter = 'l'},
    [QUIET] = {"do-not-print-output", nullptr, "do not print the outputs", .letter = 'N'},
    [ITERATIONS] = {"iterations", "N", "how many times to run", .letter = 'I'},
    [THRESHOLD] = {"threshold-time", "MS", "fail if a run takes longer", .letter = 'r'},
    [COMPARED_FILES] = {"compare-output", "LIST", "compare with files that -w wrote",
                        .letter = 'C'},
    [COMPARED_BACKENDS] = {"compare-output-with-backend", "LIST", "compare with other back ends",
                           .letter = 'B'},
    [PRINT_LAYERS] = {"print-intermediate-layers", nullptr, "print each layer's outputs",
                      .letter = 'p'},
    [SAVE_LAYERS] = {"print-intermediate-layers-to-file", nullptr,
                     "write them to ArmNNIntermediateLayerOutputs, in the temporary folder",
                     .letter = 'F'},
    [DRAW] = {"visualize-optimized-model", nullptr, "write a .dot file beside the model",
              .letter = 'v'},
    [PROFILE] = {"event-based-profiling", nullptr, "print each layer's times, as JSON",
                 .letter = 'e'},
    [DETAILS] = {"output-network-details", nullptr, "with -e, also describe each layer"},
    [ONLY_DETAILS] = {"output-network-details-only", nullptr, "with -e, only describe each layer"},
    [FAST_MATH] = {"enable-fast-math", nullptr, "allow bfloat16 products"},
    [FP16] = {"fp16-turbo-mode", nullptr, "allow float16 in place of float32"},
    [THREADS] = {"number-of-threads", "N", "0, the default, lets Ulna choose"},
    [CACHE_PATH] = {"cached-network-filepath", "PATH",
                    "keep a GPU's programs and tuning in the folder PATH" ARMNN_CACHE_SUFFIX},
    [TUNING] = {"tuning-level", "N", "tune for the GPU: 1 rapid, 2 normal, 3 exhaustive"},
    [TUNING_PATH] = {"tuning-path", "PATH", "as --cached-network-filepath, which comes first"},
    {"save-cached-network", .effect = ALWAYS_ON},
    {"infer-output-shape", .effect = ALWAYS_ON},
    {"allow-expanded-dims", .effect = ALWAYS_ON},
    {"reuse-buffers", .effect = ALWAYS_ON, .letter = 'R'},
    {"import-inputs-if-aligned", .effect = ALWAYS_ON},
    {"parse-unsupported", nullptr, "`ulna inspect` describes a model that cannot run", IGNORED},
    {"MLGOTuningFilePath", "FILE", "use --tuning-level", IGNORED},
    {"bf16-turbo-mode", nullptr, "--enable-fast-math allows bfloat16", IGNORED},
    {"model-format", "NAME", FROM_THE_MODEL, IGNORED, .letter = 'f'},
    {"input-type", "LIST", FROM_THE_MODEL, IGNORED, .letter = 'y'},
    {"output-type", "LIST", FROM_THE_MODEL, IGNORED, .letter = 'z'},
    {"concurrent", nullptr, ONE_AT_A_TIME, IGNORED, .letter = 'n'},
    {"thread-pool-size", "N", ONE_AT_A_TIME, IGNORED, .letter = 'P'},
    {"enable-external-profiling", nullptr, NO_PACKETS, IGNORED, .letter = 'a'},
    {"file-only-external-profiling", nullptr, NO_PACKETS, IGNORED, .letter = 'g'},
    {"timeline-profiling", nullptr, NO_PACKETS, IGNORED},
    {"file-format", "NAME", NO_PACKETS, IGNORED},
    {"outgoing-capture-file", "FILE", NO_PACKETS, IGNORED, .letter = 'j'},
    {"incoming-capture-file", "FILE", NO_PACKETS, IGNORED, .letter = 'k'},
    {"counter-capture-period", "US", NO_PACKETS, IGNORED, .letter = 'u'},
    {"compare-with-tflite", nullptr, "Ulna holds no TFLite; compare with -B CpuRef", REFUSED,
     .letter = 'A'},
    {"serialize-to-armnn", nullptr, "Ulna writes no .armnn files; use `ulna convert`", REFUSED},
};

enum { FLAG_COUNT = G_N_ELEMENTS(FLAGS) };

typedef struct given_flags {
    int switches[FLAG_COUNT];
    char **values[FLAG_COUNT];
} given_flags;

static void clear_given(given_flags *self) {
    for (size_t i = 0; i < FLAG_COUNT; i++)
        g_strfreev(self->values[i]);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(given_flags, clear_given)
G_DEFINE_AUTO_CLEANUP_FREE_FUNC(poptContext, poptFreeContext, nullptr)

/* Arm NN's parser lets a switch be written as --name=true or --name=false, and popt does not. */
static GStrv settle_switches(const char *const *words) {
    g_autoptr(GStrvBuilder) settled = g_strv_builder_new();
    for (; *words; words++) {
        g_auto(GStrv) parts = g_strsplit(*words, "=", 2);
        bool is_switch = false;
        for (size_t i = 0; i < FLAG_COUNT && g_str_has_prefix(*words, "--") && parts[1]; i++)
            is_switch |= !FLAGS[i].value && strcmp(parts[0] + 2, FLAGS[i].name) == 0;
        if (is_switch && g_strv_contains((const char *[]){"true", "True", "1", nullptr}, parts[1]))
            g_strv_builder_add(settled, parts[0]);
        else if (!is_switch ||
                 !g_strv_contains((const char *[]){"false", "False", "0", nullptr}, parts[1]))
            g_strv_builder_add(settled, *words);
    }
    return g_strv_builder_end(settled);
}

static bool parse(const char *const *words, given_flags *given, GError **error) {
    struct poptOption table[FLAG_COUNT + 1] = {POPT_TABLEEND};
    for (size_t i = 0; i < FLAG_COUNT; i++) {
        const flag *each = &FLAGS[i];
        unsigned hiding = each->effect == WORKS ? 0 : POPT_ARGFLAG_DOC_HIDDEN;
        table[i] =
            (struct poptOption){each->name,
                                each->letter,
                                (each->value ? POPT_ARG_ARGV : POPT_ARG_NONE) | hiding,
                                each->value ? (void *)&given->values[i] : &given->switches[i],
                                0,
                                each->text,
                                each->value};
    }
    g_auto(GStrv) settled = settle_switches(words);
    g_auto(poptContext) parser =
        poptGetContext(nullptr, (int)g_strv_length(settled), (const char **)settled, table, 0);
    int result = poptGetNextOpt(parser);
    if (result != NO_MORE_OPTIONS)
        return ulna_cli_fail_usage(error, "%s: %s", poptBadOption(parser, 0), poptStrerror(result));
    if (given->switches[HELP]) {
        poptSetOtherOptionHelp(parser, "-m MODEL [OPTION]...\nRuns a model with Ulna, under the "
                                       "flags of Arm NN's program of this name.\n");
        poptPrintHelp(parser, stdout, 0);
        puts("\nArm NN's other flags are accepted, and say so if they have no effect.\n\nExample:\n"
             "  ExecuteNetwork -m model.tflite -c CpuAcc -d input.txt -w output.txt -I 10");
        exit(EXIT_SUCCESS);
    }
    /* Arm NN passes over stray words too, and scripts write `-e 1`. */
    for (const char *word = nullptr; (word = poptGetArg(parser));)
        ulna_cli_say("Warning: \"%s\" belongs to no flag, and is passed over", word);
    return true;
}

static bool check_effects(const given_flags *given, GError **error) {
    for (size_t i = 0; i < FLAG_COUNT; i++) {
        bool is_given = given->switches[i] || given->values[i];
        if (is_given && FLAGS[i].effect == REFUSED)
            return ulna_cli_fail_usage(error, "--%s: %s", FLAGS[i].name, FLAGS[i].text);
        if (is_given && FLAGS[i].effect == IGNORED)
            ulna_cli_say("Warning: --%s has no effect: %s", FLAGS[i].name, FLAGS[i].text);
    }
    if (given->values[TUNING_PATH] && given->values[CACHE_PATH])
        ulna_cli_say("Warning: --tuning-path has no effect: " ARMNN_ONE_CACHE);
    const char *executor = ulna_cli_last(given->values[EXECUTOR]);
    if (executor &&
        !g_strv_contains((const char *[]){"parser", "delegate", "opaquedelegate", nullptr},
                         executor))
        return ulna_cli_fail_usage(
            error, "-T takes parser, delegate or opaquedelegate; Ulna holds no TFLite to run");
    if ((given->switches[DETAILS] || given->switches[ONLY_DETAILS]) && !given->switches[PROFILE])
        return ulna_cli_fail_usage(error, "the network's details are part of the profile: add -e");
    return given->values[MODEL] || ulna_cli_fail_usage(error, "no model was named; give -m");
}

/* The items of every use of the flag, without spaces round them or empty ones. */
static GStrv list_of(char *const *values, const char *separator) {
    g_autoptr(GStrvBuilder) list = g_strv_builder_new();
    for (; values && *values; values++) {
        g_auto(GStrv) items = g_strsplit(*values, separator, -1);
        for (char **item = items; *item; item++)
            if (*g_strstrip(*item))
                g_strv_builder_add(list, *item);
    }
    return g_strv_builder_end(list);
}

static char *joined(char **values, const char *separator) {
    return values ? g_strjoinv(separator, values) : nullptr;
}

static bool read_shapes(request *self, const given_flags *given, GError **error) {
    self->input_shapes = list_of(given->values[INPUT_SHAPES], ":");
    for (char **text = self->input_shapes; *text; text++) {
        g_auto(GStrv) sizes = list_of((char *[]){*text, nullptr}, ",");
        g_autofree char *written = g_steal_pointer(text);
        *text = g_strjoinv("x", sizes);
        ulna_shape shape;
        if (!ulna_cli_parse_shape(*text, &shape, nullptr))
            return ulna_cli_fail_usage(
                error, "-s takes shapes such as 1,224,224,3:1,10, not \"%s\"", written);
    }
    return true;
}

static bool read_numbers(request *self, const given_flags *given, GError **error) {
    const char *threshold = ulna_cli_last(given->values[THRESHOLD]);
    if (threshold && (!ulna_cli_parse_reals(threshold, &self->threshold, 1) || self->threshold < 0))
        return ulna_cli_fail_usage(error, "-r takes milliseconds, not \"%s\"", threshold);
    char **const *values = given->values;
    self->iterations = 1;
    return ulna_cli_whole_number("-I", values[ITERATIONS], 1, G_MAXINT32, &self->iterations,
                                 error) &&
           ulna_cli_whole_number("-x", values[SUBGRAPH], 0, G_MAXINT32, &self->signature, error) &&
           ulna_cli_whole_number("--number-of-threads", values[THREADS], 0, MOST_THREADS,
                                 &self->threads, error) &&
           ulna_cli_whole_number("--tuning-level", values[TUNING], 0, ULNA_TUNING_EXHAUSTIVE,
                                 &self->tuning, error);
}

bool ulna_cli_request_read(request *self, const char *const *words, GError **error) {
    g_auto(given_flags) given = {};
    if (!parse(words, &given, error) || !check_effects(&given, error))
        return false;
    const int *is_on = given.switches;
    const char *cache =
        ulna_cli_last(given.values[given.values[CACHE_PATH] ? CACHE_PATH : TUNING_PATH]);
    *self = (request){
        .model_path = g_strdup(ulna_cli_last(given.values[MODEL])),
        .backends = joined(given.values[COMPUTE], ","),
        .backend_path = joined(given.values[BACKEND_PATH], ":"),
        .cache_folder = cache ? g_strconcat(cache, ARMNN_CACHE_SUFFIX, nullptr) : nullptr,
        .compared_backends = joined(given.values[COMPARED_BACKENDS], ","),
        .input_names = list_of(given.values[INPUT_NAMES], ","),
        .input_files = list_of(given.values[INPUT_FILES], ","),
        .output_names = list_of(given.values[OUTPUT_NAMES], ","),
        .output_files = list_of(given.values[OUTPUT_FILES], ","),
        .compared_files = list_of(given.values[COMPARED_FILES], ","),
        .precision = armnn_precision(is_on[FP16], is_on[FAST_MATH]),
        .profile_detail = is_on[DETAILS] ? ARMNN_PROFILE_DETAILS_AND_EVENTS : ARMNN_PROFILE_EVENTS,
        .quantizes_inputs = is_on[QUANTIZE],
        .dequantizes_outputs = is_on[DEQUANTIZE],
        .prints_outputs = !is_on[QUIET],
        .prints_layers = is_on[PRINT_LAYERS],
        .saves_layers = is_on[SAVE_LAYERS],
        .draws = is_on[DRAW],
        .profiles = is_on[PROFILE],
    };
    if (is_on[ONLY_DETAILS])
        self->profile_detail = ARMNN_PROFILE_DETAILS;
    return read_shapes(self, &given, error) && read_numbers(self, &given, error);
}

void ulna_cli_request_clear(request *self) {
    char *texts[] = {self->model_path, self->backends, self->backend_path, self->cache_folder,
                     self->compared_backends};
    GStrv lists[] = {self->input_names,  self->input_shapes, self->input_files,
                     self->output_names, self->output_files, self->compared_files};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        g_free(texts[i]);
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
        g_strfreev(lists[i]);
}

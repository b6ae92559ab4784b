/* ulna devices: lists what the back ends can run on. */
#include "command.h"
#include "terminal.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(ulna_context, ulna_context_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ulna_device_list, ulna_device_list_free)

static void report_processor(const ulna_context *context, json_t *report) {
    size_t threads = ulna_context_threads(context);
    const char *instruction_set = ulna_context_instruction_set(context);
    const char *cap = g_getenv("ULNA_MAX_ISA");
    ulna_cli_say("cpu: %s, %zu thread%s%s%s", instruction_set, threads, threads == 1 ? "" : "s",
                 cap ? "; ULNA_MAX_ISA is " : "", cap ? cap : "");
    json_object_set_new(report, "cpu",
                        json_pack("{s:s, s:o}", "instruction_set", instruction_set, "threads",
                                  ulna_cli_json_count(threads)));
}

static json_t *report_device(size_t index, const ulna_device_info *device) {
    ulna_cli_say("  %zu: %s%s", index, device->name, device->is_default ? " (the default)" : "");
    ulna_cli_say("     %s, %zu compute units, %s", device->kind, device->compute_units,
                 ulna_cli_format_size(device->memory_size).text);
    ulna_cli_say("     %s, %s, driver %s", device->platform, device->version, device->driver);
    if (device->refusal)
        ulna_cli_say("     cannot be used: %s", device->refusal);
    return json_pack(
        "{s:o, s:s, s:o, s:o, s:o, s:o, s:o, s:b, s:o}", "name", ulna_cli_json_text(device->name),
        "kind", device->kind, "platform", ulna_cli_json_text(device->platform), "version",
        ulna_cli_json_text(device->version), "driver", ulna_cli_json_text(device->driver),
        "memory_bytes", ulna_cli_json_count(device->memory_size), "compute_units",
        ulna_cli_json_count(device->compute_units), "is_default", device->is_default, "refusal",
        ulna_cli_json_text(device->refusal));
}

static void report_opencl(const ulna_device_list *list, json_t *report) {
    ulna_cli_say("opencl: %zu device%s%s%s", list->count, list->count == 1 ? "" : "s",
                 list->library ? ", through " : "", list->library ? list->library : "");
    json_t *opencl = json_pack("{s:o, s:o}", "library", ulna_cli_json_text(list->library),
                               "problem", ulna_cli_json_text(list->problem));
    json_t *devices = ulna_cli_json_list(opencl, "devices");
    for (size_t i = 0; i < list->count; i++)
        json_array_append_new(devices, report_device(i, &list->devices[i]));
    if (list->problem)
        ulna_cli_say("  No GPU: %s", list->problem);
    json_object_set_new(report, "opencl", opencl);
}

static bool devices(const char *const *words, json_t *report, GError **error) {
    g_auto(GStrv) operands = ulna_cli_parse(&ulna_cli_devices_command, words, nullptr, error);
    g_autoptr(ulna_context) context = nullptr;
    g_autoptr(ulna_device_list) list = nullptr;
    ulna_error failure;
    if (!operands ||
        !ulna_cli_check(ulna_context_create(nullptr, &context, &failure), &failure, error) ||
        !ulna_cli_check(ulna_list_devices(context, &list, &failure), &failure, error))
        return false;
    report_processor(context, report);
    report_opencl(list, report);
    return true;
}

const command ulna_cli_devices_command = {
    .name = "devices",
    .operands = "",
    .summary = "List the processor's instruction set and the OpenCL devices",
    .examples = "  ulna devices\n"
                "  ulna devices --json\n",
    .main = devices,
};

/* Describing a model: its file, its signatures and its layers. */
#include "description.h"

#include <string.h>

#include "placement.h"
#include "terminal.h"

static json_t *report_port(const char *role, const ulna_port *port, const char *key) {
    const ulna_tensor *tensor = &port->tensor;
    const ulna_quantization *quantization = &tensor->quantization;
    const char *type = port->foreign_type ? port->foreign_type : ulna_type_name(tensor->type);
    g_autoptr(GString) remarks = g_string_new(nullptr);
    if (quantization->count == 1)
        g_string_printf(remarks, ", scale %g, zero point %d", quantization->scales[0],
                        quantization->zero_points[0]);
    else if (quantization->count)
        g_string_printf(remarks, ", %zu scales along axis %d", quantization->count,
                        quantization->axis);
    if (strcmp(key, tensor->name) != 0)
        g_string_append_printf(remarks, ", also \"%s\"", key);
    ulna_cli_say("%s \"%s\" %s%s%s", role, tensor->name, type,
                 ulna_shape_format(&tensor->shape).text, remarks->str);
    json_t *entry = ulna_cli_json_tensor(tensor);
    json_object_set_new(entry, "type", ulna_cli_json_text(type));
    json_object_set_new(entry, "key", ulna_cli_json_text(key));
    return entry;
}

static void report_ports(const char *role, const ulna_port *ports, size_t count, json_t *list) {
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, report_port(role, &ports[i], ports[i].tensor.name));
}

void ulna_cli_report_declared_ports(const ulna_survey *survey, json_t *report) {
    report_ports("Input", survey->inputs, survey->input_count,
                 ulna_cli_json_list(report, "inputs"));
    report_ports("Output", survey->outputs, survey->output_count,
                 ulna_cli_json_list(report, "outputs"));
}

static void report_tensors(const char *role, const ulna_tensor *tensors, const char *const *keys,
                           size_t count, json_t *list) {
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, report_port(role, &(ulna_port){tensors[i]}, keys[i]));
}

void ulna_cli_report_signatures(const engine *model, json_t *report) {
    json_t *names = ulna_cli_json_list(report, "signatures");
    g_autoptr(GString) list = g_string_new(nullptr);
    const ulna_signature *signature = nullptr;
    for (size_t i = 0; (signature = ulna_model_signature(model->model, i)); i++) {
        json_array_append_new(names, ulna_cli_json_text(signature->name));
        g_string_append_printf(list, "%s\"%s\"%s", i ? ", " : "", signature->name,
                               i == model->signature_index ? " (shown here)" : "");
    }
    if (json_array_size(names) > 1)
        ulna_cli_say("Signatures: %s", list->str);
    signature = model->signature ? model->signature
                                 : ulna_model_signature(model->model, model->signature_index);
    report_tensors("Input", signature->inputs, signature->input_keys, signature->input_count,
                   ulna_cli_json_list(report, "inputs"));
    report_tensors("Output", signature->outputs, signature->output_keys, signature->output_count,
                   ulna_cli_json_list(report, "outputs"));
    bool is_stateful = ulna_model_is_stateful(model->model);
    if (is_stateful)
        ulna_cli_say("It keeps state from one run to the next.");
    json_object_set_new(report, "is_stateful", json_boolean(is_stateful));
}

static int compare_uses(const void *first, const void *second) {
    const ulna_operator_count *left = first;
    const ulna_operator_count *right = second;
    int order = (left->count < right->count) - (left->count > right->count);
    return order ? order : strcmp(left->name, right->name);
}

void ulna_cli_report_operators(const ulna_survey *survey, json_t *report) {
    g_autoptr(GArray) sorted = g_array_new(false, false, sizeof(ulna_operator_count));
    g_array_append_vals(sorted, survey->operators, (guint)survey->operator_count);
    g_array_sort(sorted, compare_uses);
    json_t *operators = ulna_cli_json_list(report, "operators");
    ulna_cli_say("Operators in the file:");
    for (guint i = 0; i < sorted->len; i++) {
        const ulna_operator_count *uses = &g_array_index(sorted, ulna_operator_count, i);
        ulna_cli_say("%7zu %s%s", uses->count, uses->name, uses->is_supported ? "" : " (missing)");
        json_array_append_new(operators,
                              json_pack("{s:o, s:o, s:b}", "name", ulna_cli_json_text(uses->name),
                                        "count", ulna_cli_json_count(uses->count), "is_supported",
                                        uses->is_supported));
    }
    json_t *missing = ulna_cli_json_list(report, "missing");
    if (survey->missing_count)
        ulna_cli_say("Ulna lacks:");
    for (size_t i = 0; i < survey->missing_count; i++) {
        ulna_cli_say("  %s", survey->missing[i]);
        json_array_append_new(missing, ulna_cli_json_text(survey->missing[i]));
    }
}

static json_t *json_node(const ulna_node_report *node) {
    json_t *entry = json_pack(
        "{s:o, s:o, s:s, s:s, s:o, s:s?, s:o, s:o}", "name", ulna_cli_json_text(node->name),
        "operator", ulna_cli_json_text(node->operator_name), "primitive", node->primitive,
        "attributes", node->attributes, "depth", ulna_cli_json_count(node->depth), "backend",
        node->backend, "reason", ulna_cli_json_text(node->reason), "multiply_adds",
        ulna_cli_json_count(node->multiply_adds));
    json_t *outputs = ulna_cli_json_list(entry, "outputs");
    for (size_t i = 0; i < node->output_count; i++)
        json_array_append_new(outputs, ulna_cli_json_tensor(&node->outputs[i]));
    return entry;
}

static void say_node(const ulna_node_report *node, size_t reason_number, int width) {
    g_autofree char *name = ulna_cli_shorten(node->name);
    g_autofree char *primitive = g_strdup_printf("%*s%s", (int)node->depth, "", node->primitive);
    g_autofree char *output = g_strconcat(ulna_type_name(node->outputs[0].type),
                                          ulna_shape_format(&node->outputs[0].shape).text, nullptr);
    ulna_cli_say("  %-9s %3zu  %-*s  %-16s %-24s %8s  %s", node->backend ? node->backend : "-",
                 reason_number, width, node->operator_name, primitive, output,
                 node->multiply_adds ? ulna_cli_format_count(node->multiply_adds).text : "", name);
}

void ulna_cli_report_nodes(const engine *model, const ulna_report *graph, json_t *report) {
    json_t *nodes = ulna_cli_json_list(report, "nodes");
    json_auto_t *counts = json_object();
    g_autoptr(GPtrArray) reasons = g_ptr_array_new();
    int width = ulna_cli_widen(0, "operator");
    for (size_t i = 0; i < graph->node_count; i++)
        width = ulna_cli_widen(width, graph->nodes[i].operator_name);
    ulna_cli_say("After rewriting, and before back ends fuse layers:");
    ulna_cli_say("  %-9s %3s  %-*s  %-16s %-24s %8s  %s", "back end", "why", width, "operator",
                 "primitive", "output", "mul-adds", "layer");
    for (size_t i = 0; i < graph->node_count; i++) {
        const ulna_node_report *node = &graph->nodes[i];
        guint reason = reasons->len;
        if (!g_ptr_array_find_with_equal_func(reasons, node->reason, g_str_equal, &reason))
            g_ptr_array_add(reasons, (char *)node->reason);
        say_node(node, reason + 1, width);
        json_array_append_new(nodes, json_node(node));
        if (node->backend)
            ulna_cli_count_layer(counts, node->backend);
    }
    for (guint i = 0; i < reasons->len; i++)
        ulna_cli_say("  Why %u: %s", i + 1, (const char *)reasons->pdata[i]);
    ulna_cli_report_placement(model, counts, report);
    ulna_cli_say("Multiply-adds: %s%s", ulna_cli_format_count(graph->multiply_adds).text,
                 graph->open_node_count ? ", without the layers whose shapes are open" : "");
    ulna_cli_say("Constants: %s", ulna_cli_format_size(graph->constant_bytes).text);
    json_object_set_new(report, "multiply_adds", ulna_cli_json_count(graph->multiply_adds));
    json_object_set_new(report, "open_node_count", ulna_cli_json_count(graph->open_node_count));
    json_object_set_new(report, "constant_bytes", ulna_cli_json_count(graph->constant_bytes));
}

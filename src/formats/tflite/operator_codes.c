/* A TFLite file's operator codes: reading them, counting their uses, and naming those that Ulna
 * lacks. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "formats/tflite/importer.h"

enum { CODE_OLD_BUILTIN = 0, CODE_CUSTOM = 1, CODE_BUILTIN = 3 };
enum { BUILTIN_CUSTOM = 32 };

static ulna_tflite_code read_code(ulna_flat_table table) {
    /* Codes outgrew their first field, and writers fill either or both. */
    ulna_tflite_code code = {
        .builtin = ulna_max(ulna_flat_integer(table, CODE_OLD_BUILTIN, sizeof(int8_t), 0),
                            ulna_flat_integer(table, CODE_BUILTIN, sizeof(int32_t), 0))};
    const char *name = ulna_tflite_builtin_name(code.builtin);
    if (code.builtin == BUILTIN_CUSTOM) {
        code.name = ulna_flat_list(table, CODE_CUSTOM, 1);
    } else if (name != nullptr) {
        code.name = (ulna_flat_vector){(const uint8_t *)name, strlen(name), 1};
    }
    code.row = ulna_tflite_find_row(code.name, code.builtin == BUILTIN_CUSTOM);
    return code;
}

ulna_status ulna_tflite_read_codes(ulna_tflite_file *file, ulna_flat_tables tables,
                                   ulna_error *error) {
    file->codes = ulna_region_array(&file->scratch, tables.count, sizeof *file->codes);
    if (file->codes == nullptr) {
        return ulna_fail_memory(error);
    }
    file->code_count = tables.count;
    for (size_t index = 0; index < tables.count; index++) {
        file->codes[index] = read_code(ulna_flat_table_at(tables, index));
    }
    return ULNA_OK;
}

/* Benchmarking tools add such sub-graphs, which no signature calls. */
bool ulna_tflite_is_for_validation(ulna_flat_table subgraph) {
    static const char PREFIX[] = "VALIDATION:";
    ulna_flat_vector name = ulna_flat_list(subgraph, SUBGRAPH_NAME, 1);
    name.count = ulna_min_size(name.count, strlen(PREFIX));
    return ulna_flat_equals(name, PREFIX);
}

static void count_subgraph(ulna_tflite_file *file, ulna_flat_tables operators) {
    for (size_t index = 0; index < operators.count; index++) {
        const uint32_t code = (uint32_t)ulna_flat_integer(ulna_flat_table_at(operators, index),
                                                          OPERATOR_CODE_INDEX, sizeof(uint32_t), 0);
        if (code < file->code_count) {
            file->codes[code].use_count++;
        }
    }
}

/* Sub-graphs may share a list. The count ends at as many operators as the file could list apart. */
void ulna_tflite_count_operators(ulna_tflite_file *file) {
    size_t room = file->buffer.size / sizeof(uint32_t);
    for (size_t index = 0; index < file->subgraphs.count; index++) {
        const ulna_flat_table subgraph = ulna_flat_table_at(file->subgraphs, index);
        ulna_flat_tables operators = ulna_flat_children(subgraph, SUBGRAPH_OPERATORS);
        if (!ulna_tflite_is_for_validation(subgraph)) {
            operators.count = ulna_min_size(operators.count, room);
            room -= operators.count;
            count_subgraph(file, operators);
        }
    }
}

ulna_tflite_code_name ulna_tflite_name_code(const ulna_tflite_code *code) {
    ulna_tflite_code_name name;
    const int length = (int)ulna_min_size(code->name.count, ULNA_TFLITE_LONGEST_CODE_NAME);
    const char *text = length == 0 ? "" : (const char *)code->name.data;
    if (code->builtin == BUILTIN_CUSTOM) {
        (void)snprintf(name.text, sizeof name.text, "custom '%.*s'", length, text);
    } else if (length == 0) {
        (void)snprintf(name.text, sizeof name.text, "built-in %" PRId64, code->builtin);
    } else {
        (void)snprintf(name.text, sizeof name.text, "%.*s", length, text);
    }
    return name;
}

void ulna_tflite_report_unsupported(ulna_tflite_file *file, ulna_error *error) {
    char list[ULNA_MESSAGE_SIZE / 2];
    size_t length = 0;
    size_t left_out = 0;
    ulna_tflite_count_operators(file);
    for (size_t index = 0; index < file->code_count; index++) {
        const ulna_tflite_code *code = &file->codes[index];
        if (code->row != nullptr || code->use_count == 0) {
            continue;
        }
        const ulna_tflite_code_name name = ulna_tflite_name_code(code);
        if (strlen(name.text) + sizeof ", " > sizeof list - length) {
            left_out++;
        } else {
            length += (size_t)snprintf(list + length, sizeof list - length, "%s%s",
                                       length == 0 ? "" : ", ", name.text);
        }
    }
    char more[sizeof " and 18446744073709551615 more"] = "";
    if (left_out > 0) {
        (void)snprintf(more, sizeof more, " and %zu more", left_out);
    }
    if (length > 0) {
        ulna_error_set(error, ULNA_UNSUPPORTED,
                       "unsupported TFLite operators: %s%s. Export the model without them; "
                       "docs/operators.md lists those that Ulna runs",
                       list, more);
    }
}

/* Drawing graphs in Graphviz's language. Boxes are named by numbers, and a model's own text appears
 * only in labels, escaped. */
#include "inspect/dot.h"

#include <string.h>
#include <strings.h>

#include "base/arithmetic.h"

enum { LINE_WIDTH = 44, MOST_NAME_LINES = 2, MOST_ATTRIBUTE_LINES = 4, MOST_CONSTANTS_SHOWN = 4 };

/* Reads a character, and gives its length in UTF-8. A stray byte is read as the character 0. */
static size_t decode(const unsigned char *text, uint32_t *code) {
    static const uint32_t LEAST[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    const size_t length = (size_t)__builtin_clz(~((uint32_t)text[0] << 24));
    *code = length == 0 ? text[0] : 0;
    if (length < 2 || length >= ULNA_COUNT(LEAST)) {
        return 1;
    }
    uint32_t bits = text[0] & (0x7fU >> length);
    for (size_t index = 1; index < length; index++) {
        if (text[index] >> 6 != 2) {
            return 1;
        }
        bits = bits << 6 | (text[index] & 0x3fU);
    }
    *code = bits >= LEAST[length] ? bits : 0;
    return length;
}

/* Not a control, one that turns the direction of text, or one that XML lacks. */
static bool may_be_shown(uint32_t code) {
    static const uint32_t BARRED[][2] = {
        {0, 0x1f},        {0x7f, 0x9f},     {0x202a, 0x202e},      {0x2066, 0x2069},
        {0xd800, 0xdfff}, {0xfffe, 0xffff}, {0x110000, UINT32_MAX}};
    for (size_t index = 0; index < ULNA_COUNT(BARRED); index++) {
        if (code >= BARRED[index][0] && code <= BARRED[index][1]) {
            return false;
        }
    }
    return true;
}

/* Gives the rest of the text. */
static const char *put_character(ulna_byte_stream *out, const char *text) {
    uint32_t code = 0;
    const size_t length = decode((const unsigned char *)text, &code);
    if (!may_be_shown(code)) {
        ulna_stream_print(out, "\xef\xbf\xbd"); /* the replacement character */
    } else if (*text == '\\') {
        ulna_stream_print(out, "\\\\"); /* Graphviz would expand \N and its kin. */
    } else if (strchr("<>&\"'[]", *text) != nullptr) {
        ulna_stream_print(out, "&#%d;", *text);
    } else {
        ulna_stream_append(out, text, length);
    }
    return text + length;
}

/* Lines break after a separator once they are fairly full. */
static void put_text(ulna_byte_stream *out, const char *text, size_t most_lines) {
    size_t lines = 1;
    for (size_t width = 1; *text != '\0'; width++) {
        const bool may_break = strchr(" /;", *text) != nullptr && width > LINE_WIDTH / 2 &&
                               width + strcspn(text + 1, " /;") >= LINE_WIDTH;
        text = put_character(out, text);
        if ((may_break || width == LINE_WIDTH) && *text != '\0') {
            if (lines++ == most_lines) {
                ulna_stream_print(out, "...");
                return;
            }
            ulna_stream_print(out, "<br/>");
            width = 0;
        }
    }
}

/* A line of small print below what is there. Graphviz refuses an element that holds no text. */
static void put_remark(ulna_byte_stream *out, const char *text, size_t most_lines) {
    if (text != nullptr && text[0] != '\0') {
        ulna_stream_print(out, "<br/><font point-size=\"9\" color=\"#404040\">");
        put_text(out, text, most_lines);
        ulna_stream_print(out, "</font>");
    }
}

static void put_tensor(ulna_byte_stream *out, const ulna_tensor *tensor) {
    ulna_stream_print(out, "%s%s", ulna_type_name(tensor->type),
                      ulna_shape_format(&tensor->shape).text);
}

static const char *colour_of(const char *backend) {
    static const char *const COLOURS[][2] = {
        {"cpu", "#d6e8fa"}, {"opencl", "#d5f0d5"}, {"reference", "#fde0c0"}};
    for (size_t index = 0; backend != nullptr && index < ULNA_COUNT(COLOURS); index++) {
        if (strcmp(backend, COLOURS[index][0]) == 0) {
            return COLOURS[index][1];
        }
    }
    return ULNA_PLAIN_COLOUR;
}

static void put_port(const ulna_drawing *drawing, const char *role, size_t index,
                     const char *name) {
    ulna_stream_print(drawing->text, "[style=\"filled\" fillcolor=\"%s\" label=<<b>%s %zu</b>",
                      ULNA_PORT_COLOUR, role, index);
    put_remark(drawing->text, name, MOST_NAME_LINES);
    ulna_stream_print(drawing->text, ">]\n");
}

/* Starts an edge from where the value is made. */
static void put_source(const ulna_drawing *drawing, const ulna_value *value) {
    const ulna_node *producer = value->producer;
    ulna_stream_print(drawing->text, "g%zu%c%zu -> ", drawing->number,
                      producer == nullptr ? 'v' : 'n',
                      producer == nullptr ? value->id : producer->id);
}

static void put_edge_label(ulna_byte_stream *out, const ulna_value *value) {
    ulna_stream_print(out, " [label=\" ");
    put_tensor(out, &value->tensor);
    ulna_stream_print(out, "\"]\n");
}

void ulna_dot_heading(ulna_byte_stream *out) {
    ulna_stream_print(
        out, "digraph model {\ngraph [compound=true ranksep=0.25 fontname=\"sans-serif\"]\n"
             "node [shape=box style=\"rounded,filled\" color=\"#707070\" "
             "fontname=\"sans-serif\" fontsize=11]\n"
             "edge [color=\"#707070\" arrowsize=0.7 fontname=\"sans-serif\" fontsize=9]\n");
}

void ulna_dot_box(ulna_byte_stream *out, const char *colour, const char *title, const char *name) {
    ulna_stream_print(out, "[fillcolor=\"%s\" label=<<b>", colour);
    put_text(out, title[0] == '\0' ? "?" : title, 1);
    ulna_stream_print(out, "</b>");
    put_remark(out, name, MOST_NAME_LINES);
    ulna_stream_print(out, ">]\n");
}

void ulna_dot_begin(const ulna_drawing *drawing) {
    ulna_byte_stream *out = drawing->text;
    if (drawing->signature != nullptr) {
        ulna_dot_heading(out);
    } else {
        ulna_stream_print(out, "subgraph cluster%zu {\nstyle=dashed\n", drawing->number);
    }
    const size_t own_count =
        drawing->signature == nullptr ? SIZE_MAX : drawing->signature->input_count;
    for (size_t index = 0; index < drawing->graph->input_count; index++) {
        const ulna_value *input = drawing->graph->inputs[index];
        ulna_stream_print(out, "g%zuv%zu ", drawing->number, input->id);
        put_port(drawing, index < own_count ? "input" : "state",
                 index < own_count ? index : index - own_count, input->tensor.name);
    }
}

void ulna_dot_end(const ulna_drawing *drawing) {
    const ulna_signature *signature = drawing->signature;
    const ulna_node *results = &drawing->graph->results;
    const size_t own_count = signature == nullptr ? SIZE_MAX : signature->output_count;
    for (size_t index = 0; index < results->input_count; index++) {
        const ulna_value *value = results->inputs[index];
        const bool is_own = index < own_count;
        ulna_stream_print(drawing->text, "g%zuo%zu ", drawing->number, index);
        put_port(drawing, is_own ? "output" : "next state", is_own ? index : index - own_count,
                 is_own && signature != nullptr ? signature->outputs[index].name
                                                : value->tensor.name);
        if (!ulna_is_constant(value)) {
            put_source(drawing, value);
            ulna_stream_print(drawing->text, "g%zuo%zu", drawing->number, index);
            put_edge_label(drawing->text, value);
        }
    }
    ulna_stream_print(drawing->text, "}\n");
}

static void put_constants(ulna_byte_stream *out, const ulna_node *node) {
    size_t shown = 0;
    for (size_t index = 0; index < node->input_count && shown < MOST_CONSTANTS_SHOWN; index++) {
        if (ulna_is_constant(node->inputs[index])) {
            ulna_stream_print(out, "%s", shown++ == 0 ? "<br/><font point-size=\"9\">with " : ", ");
            put_tensor(out, ulna_input(node, index));
        }
    }
    ulna_stream_print(out, "%s", shown > 0 ? "</font>" : "");
}

void ulna_dot_node(const ulna_drawing *drawing, const ulna_node *node,
                   const ulna_node_report *report) {
    ulna_byte_stream *out = drawing->text;
    ulna_stream_print(out, "g%zun%zu [fillcolor=\"%s\" label=<<b>%s</b>", drawing->number, node->id,
                      colour_of(report->backend), report->primitive);
    if (node->operator_name[0] != '\0' && strcasecmp(node->operator_name, report->primitive) != 0) {
        ulna_stream_print(out, "&#160;of ");
        put_text(out, node->operator_name, 1);
    }
    if (report->backend != nullptr) {
        ulna_stream_print(out, "&#160;on %s", report->backend);
    }
    put_remark(out, node->name, MOST_NAME_LINES);
    put_remark(out, report->attributes, MOST_ATTRIBUTE_LINES);
    put_constants(out, node);
    ulna_stream_print(out, ">]\n");
    for (size_t index = 0; index < node->input_count; index++) {
        const ulna_value *input = node->inputs[index];
        if (input != nullptr && !ulna_is_constant(input)) {
            put_source(drawing, input);
            ulna_stream_print(out, "g%zun%zu", drawing->number, node->id);
            put_edge_label(out, input);
        }
    }
}

void ulna_dot_call(const ulna_drawing *drawing, const ulna_node *node, size_t body_index,
                   size_t body_number) {
    static const char *const BRANCHES[ULNA_MAX_BODIES] = {"if true", "if false"};
    ulna_stream_print(drawing->text,
                      "g%zuo0 -> g%zun%zu [ltail=cluster%zu style=dashed label=\" %s\"]\n",
                      body_number, drawing->number, node->id, body_number,
                      node->op == ULNA_OP_IF ? BRANCHES[body_index] : "each turn");
}

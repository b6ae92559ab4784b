/* Writing element-wise nodes as one function. Each step decodes its operands, and rounds its result
 * to its node's own encoding. A step from bytes to bytes is a table, which the reference kernels
 * fill. */
#include <stdio.h>

#include "backends/opencl/compiler.h"
#include "graph/elements.h"

enum { MOST_STEPS = 24, MOST_INPUTS = 3, TEXT_SIZE = 96 };

/* Of the reals a, b and c, or the wholes of the same names. `alpha` and `beta` are the attributes.
 */
typedef struct formula {
    const char *of_reals;
    const char *of_wholes;
} formula;

static const formula UNARY[ULNA_UNARY_COUNT] = {
    [ULNA_ABS] = {"fabs(a)", "AS(long, WIDTH, abs(a))"},
    [ULNA_NEGATE] = {"-a", "WRAPPING((whole)0, -, a)"},
    [ULNA_SIGN] = {"a == 0 || isnan(a) ? a : copysign((real)1, a)"},
    [ULNA_CEIL] = {"ceil(a)", "a"},
    [ULNA_FLOOR] = {"floor(a)", "a"},
    [ULNA_ROUND] = {"rint(a)", "a"},
    [ULNA_SQUARE] = {"a * a", "WRAPPING(a, *, a)"},
    [ULNA_SQRT] = {"sqrt(a)"},
    [ULNA_RSQRT] = {"rsqrt(a)"},
    [ULNA_RECIPROCAL] = {"quotient((real)1, a)"},
    [ULNA_EXP] = {"exp(a)"},
    [ULNA_EXPM1] = {"expm1(a)"},
    [ULNA_LOG] = {"log(a)"},
    [ULNA_LOG1P] = {"log1p(a)"},
    [ULNA_SIN] = {"by_lanes_sin(a)"},
    [ULNA_COS] = {"by_lanes_cos(a)"},
    [ULNA_TAN] = {"by_lanes_tan(a)"},
    [ULNA_ASIN] = {"asin(a)"},
    [ULNA_ACOS] = {"acos(a)"},
    [ULNA_ATAN] = {"atan(a)"},
    [ULNA_SINH] = {"sinh(a)"},
    [ULNA_COSH] = {"cosh(a)"},
    [ULNA_TANH] = {"tanh(a)"},
    [ULNA_ASINH] = {"asinh(a)"},
    [ULNA_ACOSH] = {"acosh(a)"},
    [ULNA_ATANH] = {"atanh(a)"},
    [ULNA_ERF] = {"erf(a)"},
    [ULNA_LINEAR] = {"fma(a, (real)alpha, (real)beta)"},
    [ULNA_CLAMP] = {"bounded(a, alpha, beta)",
                    "min(max(a, (whole)convert_long_sat(alpha)), (whole)convert_long_sat(beta))"},
    [ULNA_LEAKY_RELU] = {"a > 0 ? a : alpha * a"},
    [ULNA_ELU] = {"a >= 0 ? a : alpha * expm1(a)"},
    [ULNA_SIGMOID] = {"sigmoid(a)"},
    [ULNA_HARD_SIGMOID] = {"bounded(fma(a, (real)alpha, (real)beta), 0, 1)"},
    [ULNA_HARD_SWISH] = {"gated(a, bounded(a + 3.0f, 0, 6) * (1.0f / 6))"},
    [ULNA_SILU] = {"gated(a, sigmoid(a))"},
    [ULNA_SOFTPLUS] = {"fmax(a, 0.0f) + log1p(exp(-fabs(a)))"},
    [ULNA_SCALED_TANH] = {"alpha * tanh(beta * a)"},
    [ULNA_GELU] = {"gelu(a)"},
    [ULNA_GELU_TANH] = {"gelu_tanh(a)"},
    [ULNA_REPLACE_NAN] = {"isnan(a) ? (real)alpha : a"},
    [ULNA_NOT] = {"TRUTH(a == 0)", "~a"},
};

static const formula BINARY[ULNA_BINARY_COUNT] = {
    [ULNA_ADD] = {"a + b", "WRAPPING(a, +, b)"},
    [ULNA_SUBTRACT] = {"a - b", "WRAPPING(a, -, b)"},
    [ULNA_MULTIPLY] = {"a * b", "WRAPPING(a, *, b)"},
    [ULNA_DIVIDE] = {"quotient(a, b)", "whole_quotient(a, b)"},
    [ULNA_FLOOR_DIVIDE] = {"floor_quotient(a, b)", "whole_quotient(a, b) - steps_down(a, b)"},
    [ULNA_MODULO] = {"modulo(a, b)", "whole_remainder(a, b) + steps_down(a, b) * b"},
    [ULNA_REMAINDER] = {"fmod(a, b)", "whole_remainder(a, b)"},
    [ULNA_POWER] = {"pow(a, b)", "whole_power(a, b)"},
    [ULNA_MINIMUM] = {"a < b || isnan(a) ? a : b", "min(a, b)"},
    [ULNA_MAXIMUM] = {"a > b || isnan(a) ? a : b", "max(a, b)"},
    [ULNA_SQUARED_DIFFERENCE] = {"(a - b) * (a - b)",
                                 "WRAPPING(WRAPPING(a, -, b), *, WRAPPING(a, -, b))"},
    [ULNA_PRELU] = {"a > 0 ? a : a * b", "a < 0 ? WRAPPING(a, *, b) : a"},
    [ULNA_ATAN2] = {"atan2(a, b)"},
    [ULNA_AND] = {nullptr, "a & b"},
    [ULNA_OR] = {nullptr, "a | b"},
    [ULNA_XOR] = {nullptr, "a ^ b"},
    [ULNA_SHIFT_LEFT] = {nullptr, "BITS(b) < 64 ? WRAPPING(a, <<, b) : (whole)0"},
    [ULNA_SHIFT_RIGHT] = {nullptr, "a >> (BITS(b) < 64 ? b : (whole)63)"},
    [ULNA_EQUAL] = {"TRUTH(a == b)", "WHOLE_TRUTH(a == b)"},
    [ULNA_NOT_EQUAL] = {"TRUTH(a != b)", "WHOLE_TRUTH(a != b)"},
    [ULNA_LESS] = {"TRUTH(a < b)", "WHOLE_TRUTH(a < b)"},
    [ULNA_LESS_EQUAL] = {"TRUTH(a <= b)", "WHOLE_TRUTH(a <= b)"},
    [ULNA_GREATER] = {"TRUTH(a > b)", "WHOLE_TRUTH(a > b)"},
    [ULNA_GREATER_EQUAL] = {"TRUTH(a >= b)", "WHOLE_TRUTH(a >= b)"},
};

static const formula SAME = {"a", "a"};
static const formula SELECT = {"a != 0 ? b : c", "a != 0 ? b : c"};

/* An operand's stored elements, and the name of their encoding. */
typedef struct term {
    ulna_cl_name encoding;
    char text[TEXT_SIZE];
    bool is_whole;
} term;

typedef struct step {
    formula formula;
    const ulna_unary_attributes *unary;
    bool divides;
    size_t term_count;
    term terms[MOST_INPUTS];
} step;

bool ulna_cl_is_elementwise(const ulna_node *node) {
    return node->op == ULNA_OP_UNARY || node->op == ULNA_OP_BINARY || node->op == ULNA_OP_SELECT ||
           node->op == ULNA_OP_CONVERT;
}

static formula formula_of(const ulna_node *node) {
    if (node->op == ULNA_OP_UNARY) {
        const bool is_logical =
            node->attributes.unary.function == ULNA_NOT && ulna_input(node, 0)->type == ULNA_BOOL;
        const formula found = UNARY[node->attributes.unary.function];
        const bool keeps_wholes =
            !is_logical && ulna_same_encoding(ulna_input(node, 0), ulna_output(node, 0));
        return (formula){found.of_reals, keeps_wholes ? found.of_wholes : nullptr};
    }
    if (node->op == ULNA_OP_BINARY) {
        return BINARY[node->attributes.binary.function];
    }
    return node->op == ULNA_OP_SELECT ? SELECT : SAME;
}

const char *ulna_cl_float_refuses(const ulna_tensor *tensor) {
    return ulna_is_plain_integer(tensor) && ulna_traits(tensor->type)->bits > 16
               ? "opencl would compute this function of wide integers in float32"
               : nullptr;
}

const char *ulna_cl_chain_refuses(const ulna_node *node) {
    bool are_whole = ulna_is_plain_integer(ulna_output(node, 0));
    const char *reason = nullptr;
    for (size_t index = 0; index < node->input_count; index++) {
        const ulna_tensor *input = ulna_input(node, index);
        are_whole &= ulna_is_plain_integer(input);
        reason = reason != nullptr ? reason : ulna_cl_float_refuses(input);
    }
    const formula found = formula_of(node);
    if (are_whole) {
        return found.of_wholes != nullptr ? nullptr : reason;
    }
    if (found.of_reals == nullptr) {
        return "opencl has this function only for plain integers";
    }
    return ulna_is_plain_integer(ulna_output(node, 0)) ? reason : nullptr;
}

ulna_cl_chain ulna_cl_chain_begin(ulna_cl_compiler *compiler, const char *name,
                                  const char *argument, const ulna_tensor *encoding,
                                  ulna_value *value) {
    ulna_cl_chain chain = {name, value, *encoding, .body.allocator = compiler->workspace.allocator};
    (void)snprintf(chain.first.text, sizeof chain.first.text, "%s", argument);
    chain.last = chain.first;
    ulna_cl_encoding(compiler, argument, encoding);
    return chain;
}

static term last_result(const ulna_cl_chain *chain) {
    term last = {chain->last, .is_whole = ulna_is_plain_integer(&chain->encoding)};
    (void)snprintf(last.text, sizeof last.text, "x%zu", chain->step_count);
    return last;
}

static term fetch(ulna_cl_compiler *compiler, ulna_cl_view view) {
    term fetched = {ulna_cl_new_name(compiler),
                    .is_whole = ulna_is_plain_integer(&view.operand.encoding)};
    ulna_cl_read_view(compiler, fetched.encoding.text, view);
    (void)snprintf(fetched.text, sizeof fetched.text, "FETCH(%s, index)", fetched.encoding.text);
    return fetched;
}

/* Declares the next result, and opens the block that sets it. */
static void open_step(ulna_cl_compiler *compiler, ulna_cl_chain *chain,
                      const ulna_tensor *encoding) {
    if (!ulna_same_encoding(encoding, &chain->encoding)) {
        chain->last = ulna_cl_new_name(compiler);
        ulna_cl_encoding(compiler, chain->last.text, encoding);
    }
    chain->encoding = *encoding;
    ulna_stream_print(&chain->body, "    STORED(%s, WIDTH) x%zu;\n    {\n", chain->last.text,
                      ++chain->step_count);
}

static void define_attribute(ulna_cl_compiler *compiler, ulna_cl_chain *chain,
                             const char *attribute, float value) {
    const ulna_cl_name name = ulna_cl_new_name(compiler);
    ulna_cl_float(compiler, name.text, value);
    ulna_stream_print(&chain->body, "        const float %s = %s;\n", attribute, name.text);
}

static void add_step(ulna_cl_compiler *compiler, ulna_cl_chain *chain, const step *added,
                     const ulna_tensor *encoding) {
    bool is_whole = added->formula.of_wholes != nullptr && ulna_is_plain_integer(encoding);
    for (size_t index = 0; index < added->term_count; index++) {
        is_whole &= added->terms[index].is_whole;
    }
    open_step(compiler, chain, encoding);
    if (added->unary != nullptr) {
        define_attribute(compiler, chain, "alpha", added->unary->alpha);
        define_attribute(compiler, chain, "beta", added->unary->beta);
    }
    const char *type = is_whole ? "whole" : "real";
    for (size_t index = 0; index < added->term_count; index++) {
        ulna_stream_print(&chain->body, "        const %s %c = %s(%s, WIDTH, %s);\n", type,
                          (char)('a' + index), is_whole ? "TO_WHOLE" : "DECODE",
                          added->terms[index].encoding.text, added->terms[index].text);
    }
    if (is_whole && added->divides) {
        ulna_cl_use_shared(compiler, "an integer is divided by zero");
        ulna_stream_print(&chain->body, "        if (has_zero(b)) RAISE_FAULT();\n");
    }
    ulna_stream_print(&chain->body,
                      "        const %s y = %s;\n        x%zu = %s(%s, WIDTH, y);\n    }\n", type,
                      is_whole ? added->formula.of_wholes : added->formula.of_reals,
                      chain->step_count, is_whole ? "FROM_WHOLE" : "ENCODE", chain->last.text);
}

static bool divides(ulna_binary_function function) {
    return function >= ULNA_DIVIDE && function <= ULNA_REMAINDER;
}

void ulna_cl_chain_unary(ulna_cl_compiler *compiler, ulna_cl_chain *chain,
                         const ulna_unary_attributes *unary) {
    add_step(compiler, chain,
             &(step){UNARY[unary->function], unary, false, 1, {last_result(chain)}},
             &chain->encoding);
}

void ulna_cl_chain_binary(ulna_cl_compiler *compiler, ulna_cl_chain *chain,
                          ulna_binary_function function, ulna_cl_view operand,
                          const ulna_tensor *encoding) {
    const step added = {BINARY[function],
                        nullptr,
                        divides(function),
                        2,
                        {last_result(chain), fetch(compiler, operand)}};
    add_step(compiler, chain, &added, encoding);
}

void ulna_cl_chain_convert(ulna_cl_compiler *compiler, ulna_cl_chain *chain,
                           const ulna_tensor *encoding) {
    if (!ulna_same_encoding(encoding, &chain->encoding)) {
        add_step(compiler, chain, &(step){SAME, nullptr, false, 1, {last_result(chain)}}, encoding);
    }
}

/* Where the table does no more than bound its bytes, that is done without it. */
static void add_table(ulna_cl_compiler *compiler, ulna_cl_chain *chain, const ulna_node *node) {
    uint8_t table[ULNA_TABLE_SIZE];
    ulna_map_bytes(node, chain->value, nullptr, table);
    const ulna_tensor *output = ulna_output(node, 0);
    const bool only_bounds =
        node->op == ULNA_OP_UNARY && node->attributes.unary.function == ULNA_CLAMP &&
        ulna_is_quantized(output) && ulna_same_encoding(output, &chain->encoding);
    const term argument = last_result(chain);
    const ulna_cl_name name = ulna_cl_new_name(compiler);
    open_step(compiler, chain, output);
    if (only_bounds) {
        const ulna_tensor entries = {.type = output->type, .data = table};
        const ulna_type_traits *traits = ulna_traits(output->type);
        ulna_cl_integer(compiler, ulna_cl_join(name.text, "LOW").text,
                        ulna_get_integer(&entries, (uint8_t)traits->lowest));
        ulna_cl_integer(compiler, ulna_cl_join(name.text, "HIGH").text,
                        ulna_get_integer(&entries, (uint8_t)traits->highest));
        ulna_stream_print(&chain->body,
                          "        x%zu = CONVERT(%s_TYPE, WIDTH, clamp(CONVERT(int, WIDTH, %s), "
                          "(VECTOR(int, WIDTH))%s_LOW, (VECTOR(int, WIDTH))%s_HIGH));\n    }\n",
                          chain->step_count, chain->last.text, argument.text, name.text, name.text);
        return;
    }
    ulna_cl_read(compiler, name.text, ulna_cl_table(compiler, output->type, table, sizeof table));
    ulna_stream_print(&chain->body,
                      "        const SPREAD(%s_TYPE, WIDTH) a = {%s};\n        x%zu = "
                      "BUILD(%s_TYPE, WIDTH, TABLE_ENTRY, %s, a);\n    }\n",
                      argument.encoding.text, argument.text, chain->step_count, name.text,
                      name.text);
}

void ulna_cl_chain_add(ulna_cl_compiler *compiler, ulna_cl_chain *chain, const ulna_node *node) {
    const ulna_tensor *output = ulna_output(node, 0);
    if (ulna_maps_bytes(node, chain->value)) {
        add_table(compiler, chain, node);
    } else if (ulna_is_square(node) && node->inputs[0] == chain->value && ulna_is_float(output)) {
        add_step(compiler, chain,
                 &(step){UNARY[ULNA_SQUARE], nullptr, false, 1, {last_result(chain)}}, output);
    } else {
        step added = {formula_of(node),
                      node->op == ULNA_OP_UNARY ? &node->attributes.unary : nullptr,
                      node->op == ULNA_OP_BINARY && divides(node->attributes.binary.function),
                      node->input_count};
        for (size_t index = 0; index < node->input_count; index++) {
            added.terms[index] =
                node->inputs[index] == chain->value
                    ? last_result(chain)
                    : fetch(compiler,
                            ulna_cl_broadcast(compiler, node->inputs[index], &output->shape));
        }
        add_step(compiler, chain, &added, output);
    }
    chain->value = node->outputs[0];
}

ulna_node *ulna_cl_follower(const ulna_cl_compiler *compiler, ulna_value **value) {
    for (const ulna_node *view = ulna_sole_reader(*value);
         view != nullptr && ulna_is_alias(view) && view->op != ULNA_OP_REINTERPRET;
         view = ulna_sole_reader(*value)) {
        *value = view->outputs[0];
    }
    return ulna_free_reader(compiler->compilation, compiler->is_claimed, *value);
}

void ulna_cl_claim(ulna_cl_compiler *compiler, const ulna_node *node) {
    compiler->is_claimed[ulna_position_of(compiler->compilation, node)] = true;
    if (ulna_primitive_of(node->op)->multiply_adds != nullptr) {
        compiler->launch.fused_multiply_adds += ulna_primitive_of(node->op)->multiply_adds(node);
    }
}

/* A division of integers is left to a kernel of its own, which can then be blamed for a zero. */
static bool can_follow(const ulna_cl_compiler *compiler, const ulna_node *node,
                       const ulna_value *value) {
    const ulna_tensor *output = ulna_output(node, 0);
    bool can =
        ulna_cl_is_elementwise(node) &&
        ulna_shape_count(&output->shape) == ulna_shape_count(&value->tensor.shape) &&
        !(node->op == ULNA_OP_BINARY && divides(node->attributes.binary.function) &&
          ulna_is_plain_integer(output)) &&
        ulna_cl_has_room(compiler, ulna_max_size(node->input_count - 1, 1), output->shape.rank);
    for (size_t index = 0; can && index < node->input_count; index++) {
        can = node->inputs[index] == value || ulna_cl_is_ready(compiler, node->inputs[index]);
    }
    return can;
}

void ulna_cl_chain_follow(ulna_cl_compiler *compiler, ulna_cl_chain *chain) {
    while (chain->step_count < MOST_STEPS) {
        ulna_value *value = chain->value;
        const ulna_node *node = ulna_cl_follower(compiler, &value);
        if (node == nullptr || !can_follow(compiler, node, value)) {
            return;
        }
        ulna_cl_claim(compiler, node);
        chain->value = value;
        ulna_cl_chain_add(compiler, chain, node);
    }
}

void ulna_cl_chain_end(ulna_cl_compiler *compiler, ulna_cl_chain *chain,
                       const ulna_tensor *stored) {
    ulna_cl_chain_convert(compiler, chain, stored);
    const char *body = ulna_stream_take_text(&chain->body, &compiler->workspace);
    compiler->functions.has_failed |= body == nullptr;
    ulna_stream_print(&compiler->functions,
                      "INLINE STORED(%s, WIDTH) %s(PARAMETERS, STORED(%s, WIDTH) x0, int index) "
                      "{\n%s    return x%zu;\n}\n",
                      chain->last.text, chain->name, chain->first.text, body == nullptr ? "" : body,
                      chain->step_count);
}

void ulna_cl_chain_store(ulna_cl_compiler *compiler, ulna_cl_chain *chain) {
    ulna_cl_chain_follow(compiler, chain);
    const ulna_cl_operand output = ulna_cl_output(compiler, chain->value);
    ulna_cl_chain_end(compiler, chain, &output.encoding);
    ulna_cl_write(compiler, "OUTPUT", output);
}

void ulna_cl_finish(ulna_cl_compiler *compiler, ulna_value *value) {
    ulna_cl_chain chain = ulna_cl_chain_begin(compiler, "finish", "RESULT", &value->tensor, value);
    ulna_cl_chain_store(compiler, &chain);
}

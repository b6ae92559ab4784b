/* Shorthand for tests that build small graphs through the public interface. */
#ifndef ULNA_TESTS_SUPPORT_GRAPHS_H
#define ULNA_TESTS_SUPPORT_GRAPHS_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <ulna/layers.h>

#include "builder/emit.h"

#define GRAPH_SHAPE(...)                                                                           \
    ((ulna_shape){(int32_t)ULNA_COUNT(((int64_t[]){__VA_ARGS__})), {__VA_ARGS__}})

ulna_builder *graph_start(void);
ulna_value *graph_input(ulna_builder *builder, ulna_type type, ulna_shape shape);
#define graph_floats(builder, ...) graph_input(builder, ULNA_FLOAT32, GRAPH_SHAPE(__VA_ARGS__))

/* That the builder has not failed, and knows this of the value's shape, such as "[?,3]". */
void graph_expect_shape(const ulna_builder *builder, const ulna_value *value, const char *shape);

/* That the builder has failed with a message that holds the words. Frees it. */
void graph_expect_refusal(ulna_builder *builder, const char *words);

/* That the finished graph, which has no inputs, fails to run on any back end, with a message that
 * holds the words. Frees the builder. */
void graph_expect_failed_run(ulna_builder *builder, ulna_value *output, const char *words);

/* A constant that no rewrite can see into: a state, which a run reads like an input. */
ulna_value *graph_hidden_integers(ulna_builder *builder, ulna_shape shape, const int64_t *integers);

#endif

/* Drawing graphs in Graphviz's language. */
#ifndef ULNA_INSPECT_DOT_H
#define ULNA_INSPECT_DOT_H

#include <ulna/inspect.h>

#include "base/byte_stream.h"
#include "graph/graph.h"

#define ULNA_PORT_COLOUR "#fff6cc"
#define ULNA_PLAIN_COLOUR "#eeeeee"

/* The start of any drawing, and the attributes of a box whose number has just been written. */
void ulna_dot_heading(ulna_byte_stream *out);
void ulna_dot_box(ulna_byte_stream *out, const char *colour, const char *title, const char *name);

/* A signature's own graph, which has the number 0, or else a body. */
typedef struct ulna_drawing {
    ulna_byte_stream *text;
    const ulna_graph *graph;
    size_t number;
    const ulna_signature *signature; /* null for a body */
} ulna_drawing;

/* The first draws the inputs, and the second the outputs. A body is drawn whole between the calls
 * for the graph around it. */
void ulna_dot_begin(const ulna_drawing *drawing);
void ulna_dot_end(const ulna_drawing *drawing);

/* A node, with the edges that lead to it. */
void ulna_dot_node(const ulna_drawing *drawing, const ulna_node *node,
                   const ulna_node_report *report);

/* The edge from the body that has that number to its node. */
void ulna_dot_call(const ulna_drawing *drawing, const ulna_node *node, size_t body_index,
                   size_t body_number);

#endif

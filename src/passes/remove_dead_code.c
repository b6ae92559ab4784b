/* remove-dead-code: removes the nodes that no output depends on. */
#include "passes/rewriter.h"

void ulna_remove_dead_code(ulna_graph *graph) {
    for (ulna_node *node = graph->last; node != nullptr; node = node->previous) {
        if (ulna_is_unread(node)) {
            ulna_graph_remove_node(graph, node);
        }
    }
}

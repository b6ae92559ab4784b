/* Which back ends ran the layers. */
#include "placement.h"

#include <string.h>

#include "terminal.h"

static bool count_layer(void *user, const ulna_layer *layer) {
    GArray *shares = user;
    for (guint i = 0; i < shares->len; i++) {
        backend_share *share = &g_array_index(shares, backend_share, i);
        if (strcmp(share->backend, layer->backend) == 0) {
            share->layers++;
            return true;
        }
    }
    backend_share first = {.backend = g_strdup(layer->backend), .layers = 1};
    g_array_append_val(shares, first);
    return true;
}

static void clear_share(void *share) {
    g_free(((backend_share *)share)->backend);
}

bool ulna_cli_run_placed(const engine *model, const ulna_tensor *inputs, placement *self,
                         GError **error) {
    self->shares = g_array_new(false, false, sizeof(backend_share));
    g_array_set_clear_func(self->shares, clear_share);
    return ulna_cli_engine_run(model, inputs, count_layer, self->shares, error);
}

void ulna_cli_say_placement(const engine *model, const placement *self) {
    g_autoptr(GString) list = g_string_new(self->shares->len ? NULL : "none");
    for (guint i = 0; i < self->shares->len; i++) {
        const backend_share *share = &g_array_index(self->shares, backend_share, i);
        g_string_append_printf(list, "%s%zu on %s", i ? ", " : "", share->layers, share->backend);
    }
    size_t threads = ulna_context_threads(model->context);
    ulna_cli_say("Layers: %s (%s, %zu thread%s)", list->str,
                 ulna_context_instruction_set(model->context), threads, threads == 1 ? "" : "s");
}

void ulna_cli_placement_clear(placement *self) {
    g_clear_pointer(&self->shares, g_array_unref);
}

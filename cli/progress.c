/* The progress line. A thread draws it, so that it also moves during one long call. */
#include "progress.h"

#include <glib.h>
#include <stdio.h>
#include <unistd.h>

enum { PATIENCE = G_USEC_PER_SEC / 2, INTERVAL = G_USEC_PER_SEC / 5, BAR_WIDTH = 20 };

static struct {
    GMutex lock;
    const char *activity;
    size_t done;
    size_t total;
    gint64 last_line_time; /* of the last ordinary line, or of the start */
    int width;             /* of what is on the screen */
} line;

static void draw(gint64 seconds) {
    g_autoptr(GString) text = g_string_new(line.activity);
    if (line.total) {
        g_string_append(text, " [");
        for (size_t i = 0; i < BAR_WIDTH; i++)
            g_string_append_c(text, i * line.total < line.done * BAR_WIDTH ? '#' : '.');
        g_string_append_printf(text, "] %zu%%", 100 * line.done / line.total);
    } else if (line.done) {
        g_string_append_printf(text, ": %zu layers", line.done);
    }
    g_string_append_printf(text, ", %" G_GINT64_FORMAT " s", seconds);
    line.width = MAX(line.width, (int)text->len);
    fprintf(stderr, "\r%-*s", line.width, text->str);
}

static void *keep_drawing(void *unused) {
    gint64 start = g_get_monotonic_time();
    for (;;) {
        g_usleep(INTERVAL);
        g_mutex_lock(&line.lock);
        gint64 now = g_get_monotonic_time();
        if (line.activity && now - MAX(start, line.last_line_time) > PATIENCE)
            draw((now - start) / G_USEC_PER_SEC);
        g_mutex_unlock(&line.lock);
    }
    return unused;
}

static void *start_drawing(void *unused) {
    return isatty(STDERR_FILENO) ? g_thread_try_new("progress", keep_drawing, unused, nullptr)
                                 : nullptr;
}

void ulna_cli_progress(const char *activity, size_t done, size_t total) {
    static GOnce drawer = G_ONCE_INIT;
    if (!g_once(&drawer, start_drawing, nullptr))
        return;
    g_mutex_lock(&line.lock);
    line.activity = activity;
    line.done = total ? MIN(done, total) : done;
    line.total = total;
    g_mutex_unlock(&line.lock);
    if (!activity)
        ulna_cli_progress_hide();
}

void ulna_cli_progress_hide(void) {
    g_mutex_lock(&line.lock);
    if (line.width)
        fprintf(stderr, "\r%*s\r", line.width, "");
    line.width = 0;
    line.last_line_time = g_get_monotonic_time();
    g_mutex_unlock(&line.lock);
}

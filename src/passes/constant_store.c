/* Collects unread constants by marking and sweeping. */
#include "passes/constant_store.h"

#include <stdlib.h>

enum { LEAST_GARBAGE = 4 << 20, GARBAGE_SHARE = 8 };

typedef struct entry {
    void *data;
    size_t size;
    size_t uses;
    bool is_offered;
    bool is_spent;
} entry;

void *ulna_constant_store_take(ulna_constant_store *store, size_t size) {
    const size_t used = store->count * sizeof(entry);
    if (!ulna_buffer_reserve(store->allocator, &store->entries, used + sizeof(entry), used)) {
        return nullptr;
    }
    void *data = ulna_allocate(store->allocator, size);
    if (data != nullptr) {
        ((entry *)store->entries.data)[store->count++] = (entry){.data = data, .size = size};
        store->fresh_size += size;
    }
    return data;
}

static int compare_addresses(const void *first, const void *second) {
    const uintptr_t a = (uintptr_t)((const entry *)first)->data;
    const uintptr_t b = (uintptr_t)((const entry *)second)->data;
    return (a > b) - (a < b);
}

static entry *find(entry *entries, size_t count, const void *data) {
    const entry key = {.data = (void *)data};
    return count == 0 ? nullptr : bsearch(&key, entries, count, sizeof key, compare_addresses);
}

static void sort(entry *entries, size_t count) {
    if (count > 0) {
        qsort(entries, count, sizeof *entries, compare_addresses);
    }
}

static void mark_inputs(const ulna_node *node, entry *entries, size_t count) {
    for (size_t index = 0; index < node->input_count; index++) {
        ulna_value *input = node->inputs[index];
        if (!ulna_is_constant(input)) {
            continue;
        }
        input->is_lasting = true;
        entry *found = find(entries, count, input->tensor.data);
        if (found != nullptr) {
            found->uses++;
        }
    }
}

static void mark_graph(const ulna_graph *graph, entry *entries, size_t count) {
    mark_inputs(&graph->results, entries, count);
    for (const ulna_node *node = graph->first; node != nullptr; node = node->next) {
        mark_inputs(node, entries, count);
        for (size_t index = 0; index < ULNA_MAX_BODIES; index++) {
            /* A body from another region is still the model's, and has none of our constants. */
            if (node->bodies[index] != nullptr && node->bodies[index]->region == graph->region) {
                mark_graph(node->bodies[index], entries, count);
            }
        }
    }
}

/* Until the last collection, what is freed will serve for the next constants. */
static void collect(ulna_constant_store *store, const ulna_graph *graph, bool is_last) {
    const size_t count = store->count - store->sealed_count;
    entry *entries = count == 0 ? nullptr : (entry *)store->entries.data + store->sealed_count;
    sort(entries, count);
    for (size_t index = 0; index < count; index++) {
        entries[index].uses = 0;
    }
    mark_graph(graph, entries, count);
    size_t kept = 0;
    store->fresh_size = 0;
    store->kept_size = 0;
    for (size_t index = 0; index < count; index++) {
        if (entries[index].uses > 0) {
            store->kept_size += entries[index].size;
            entries[kept++] = entries[index];
        } else if (is_last) {
            ulna_release_for_good(store->allocator, entries[index].data, entries[index].size);
        } else {
            ulna_release(store->allocator, entries[index].data);
        }
    }
    store->count = store->sealed_count + kept;
}

void ulna_constant_store_tidy(ulna_constant_store *store, const ulna_graph *graph) {
    const size_t search_cost = graph->node_count * sizeof(ulna_node);
    if (store->fresh_size > LEAST_GARBAGE + store->kept_size / GARBAGE_SHARE + search_cost) {
        collect(store, graph, false);
    }
}

void ulna_constant_store_seal(ulna_constant_store *store, const ulna_graph *graph) {
    collect(store, graph, true);
    store->sealed_count = store->count;
    sort(store->entries.data, store->count);
}

void ulna_constant_store_spare_pages(const ulna_constant_store *store, const void *data,
                                     size_t size) {
    for (size_t index = 0; size >= ULNA_LEAST_RELEASED_SIZE && index < store->file_count; index++) {
        ulna_release_pages(&store->files[index], data, size);
    }
}

static entry *find_sealed(const ulna_constant_store *store, const void *data) {
    return find(store->entries.data, store->sealed_count, data);
}

/* Uses are counted by address, so a view of a constant counts against it. */
void ulna_constant_store_offer(ulna_constant_store *store, const ulna_graph *graph) {
    for (const ulna_node *node = graph->first; node != nullptr; node = node->next) {
        for (size_t index = 0; index < node->input_count; index++) {
            const ulna_tensor *input = ulna_input(node, index);
            entry *found = input == nullptr ? nullptr : find_sealed(store, input->data);
            if (found != nullptr) {
                found->is_offered = found->uses == 1;
            }
        }
    }
}

bool ulna_constant_store_spend(ulna_constant_store *store, const void *data) {
    entry *found = find_sealed(store, data);
    if (found == nullptr || !found->is_offered) {
        return false;
    }
    if (!found->is_spent) {
        ulna_release_for_good(store->allocator, found->data, found->size);
        found->is_spent = true;
    }
    return true;
}

bool ulna_constant_store_is_spent(const ulna_constant_store *store, const void *data) {
    const entry *found = find_sealed(store, data);
    return found != nullptr && found->is_spent;
}

void ulna_constant_store_clear(ulna_constant_store *store) {
    for (size_t index = 0; index < store->count; index++) {
        const entry *held = (entry *)store->entries.data + index;
        ulna_release(store->allocator, held->is_spent ? nullptr : held->data);
    }
    ulna_release(store->allocator, store->entries.data);
    *store = (ulna_constant_store){.allocator = store->allocator};
}

/* Gathering a profile, and printing it in Arm NN's shape: nested events, each with measurements
 * that hold one number for each run. Every key ends in its event's number. */
#include "profile.h"

#include <stdlib.h>
#include <string.h>

#include "text.h"

typedef struct series {
    size_t count;
    uint64_t *nanoseconds;
} series;

typedef struct step {
    char *name;
    char *operator_name;
    char *backend;
    char *kernel;
    char *tensors; /* the members of its details that describe them */
    series times;
} step;

struct armnn_profile {
    series phases[ARMNN_PHASE_COUNT];
    series totals; /* of the steps of each run */
    uint64_t running_total;
    size_t step_count;
    step *steps;
    size_t next_step; /* of the run in progress */
    bool is_out_of_memory;
};

/* ---- Gathering ---- */

/* Room for one more. The capacity is the next power of two. */
static void *grow(armnn_profile *self, void *array, size_t count, size_t size) {
    void *grown = (count & (count - 1)) != 0 ? array : realloc(array, (count + !count) * 2 * size);
    self->is_out_of_memory |= grown == nullptr;
    return grown;
}

static void append(armnn_profile *self, series *times, uint64_t nanoseconds) {
    uint64_t *grown = grow(self, times->nanoseconds, times->count, sizeof *grown);
    if (grown != nullptr) {
        grown[times->count++] = nanoseconds;
        times->nanoseconds = grown;
    }
}

static void print_tensors(const char *role, const ulna_tensor *tensors, size_t count, FILE *file) {
    for (size_t index = 0; index < count; index++) {
        (void)fprintf(file,
                      ",\n\t\t\t\t\"%s %zu\": {\"Shape\": \"%s\", \"DataType\": \"%s\", "
                      "\"Num Dims\": \"%d\"}",
                      role, index, ulna_shape_format(&tensors[index].shape).text,
                      ulna_armnn_type_name(&tensors[index]), (int)tensors[index].shape.rank);
    }
}

static char *describe_tensors(const ulna_layer *layer) {
    char *text = nullptr;
    size_t size = 0;
    FILE *file = open_memstream(&text, &size);
    if (file != nullptr) {
        print_tensors("Input", layer->inputs, layer->input_count, file);
        print_tensors("Output", layer->outputs, layer->output_count, file);
        (void)fclose(file);
    }
    return text;
}

static void clear_step(const step *old) {
    free(old->name);
    free(old->operator_name);
    free(old->backend);
    free(old->kernel);
    free(old->tensors);
    free(old->times.nanoseconds);
}

/* The next step of that name, since runs may take different paths. null if memory runs out. */
static step *step_of(armnn_profile *self, const ulna_layer *layer) {
    for (; self->next_step < self->step_count; self->next_step++) {
        const step *known = &self->steps[self->next_step];
        if (strcmp(known->name, layer->name) == 0 && strcmp(known->kernel, layer->kernel) == 0) {
            return &self->steps[self->next_step++];
        }
    }
    step *steps = grow(self, self->steps, self->step_count, sizeof *steps);
    self->steps = steps == nullptr ? self->steps : steps;
    const step added = {strdup(layer->name), strdup(layer->operator_name), strdup(layer->backend),
                        strdup(layer->kernel), describe_tensors(layer)};
    if (steps == nullptr || added.name == nullptr || added.operator_name == nullptr ||
        added.backend == nullptr || added.kernel == nullptr || added.tensors == nullptr) {
        clear_step(&added);
        return nullptr;
    }
    steps[self->step_count++] = added;
    return &steps[self->next_step++];
}

armnn_profile *ulna_armnn_profile_create(void) {
    return calloc(1, sizeof(armnn_profile));
}

void ulna_armnn_profile_free(armnn_profile *self) {
    if (self == nullptr) {
        return;
    }
    for (size_t index = 0; index < self->step_count; index++) {
        clear_step(&self->steps[index]);
    }
    for (size_t phase = 0; phase < ARMNN_PHASE_COUNT; phase++) {
        free(self->phases[phase].nanoseconds);
    }
    free(self->totals.nanoseconds);
    free(self->steps);
    free(self);
}

bool ulna_armnn_profile_add_layer(armnn_profile *self, const ulna_layer *layer) {
    if (self == nullptr) {
        return true;
    }
    step *found = step_of(self, layer);
    if (found != nullptr) {
        append(self, &found->times, layer->nanoseconds);
        self->running_total += layer->nanoseconds;
    }
    return found != nullptr && !self->is_out_of_memory;
}

void ulna_armnn_profile_add(armnn_profile *self, armnn_phase phase, uint64_t nanoseconds) {
    if (self == nullptr) {
        return;
    }
    append(self, &self->phases[phase], nanoseconds);
    if (phase == ARMNN_PHASE_INFERENCE) {
        append(self, &self->totals, self->running_total);
        self->running_total = 0;
        self->next_step = 0;
    }
}

/* ---- Printing. Scripts read this by the line, so it is laid out as Arm NN lays it out. ---- */

typedef struct printer {
    FILE *file;
    int depth;
    size_t event;  /* the latest one's number */
    bool is_first; /* of its object's members */
} printer;

static void start_line(const printer *self) {
    (void)fprintf(self->file, "\n%.*s", self->depth, "\t\t\t\t\t\t\t\t");
}

static void start_member(printer *self) {
    (void)fputs(self->is_first ? "" : ",", self->file);
    self->is_first = false;
    start_line(self);
}

static void print_member(printer *self, const char *key, const char *value) {
    start_member(self);
    (void)fprintf(self->file, "\"%s\": \"", key);
    ulna_armnn_print_escaped(value, self->file);
    (void)fputc('"', self->file);
}

static void enter(printer *self, const char *opening) {
    (void)fputs(opening, self->file);
    self->depth++;
    self->is_first = true;
}

static void leave(printer *self, char closing) {
    self->depth--;
    self->is_first = false;
    start_line(self);
    (void)fputc(closing, self->file);
}

/* The key is made of texts, of which the last is null. */
static void open_numbered(printer *self, const char *const *key, const char *type) {
    start_member(self);
    (void)fputc('"', self->file);
    for (; *key != nullptr; key++) {
        ulna_armnn_print_escaped(*key, self->file);
    }
    (void)fprintf(self->file, "_#%zu\": ", self->event);
    enter(self, "{");
    print_member(self, "type", type);
}

static void print_measurement(printer *self, const char *const *key, series times) {
    enum { THOUSAND = 1000 };
    open_numbered(self, key, "Measurement");
    start_member(self);
    enter(self, "\"raw\": [");
    for (size_t index = 0; index < times.count; index++) {
        start_member(self);
        /* In integers, so that no locale can make the point a comma. */
        (void)fprintf(self->file, "%llu.%03u000",
                      (unsigned long long)(times.nanoseconds[index] / THOUSAND),
                      (unsigned)(times.nanoseconds[index] % THOUSAND));
    }
    leave(self, ']');
    print_member(self, "unit", "us");
    leave(self, '}');
}

static void open_event(printer *self, const char *const *key) {
    self->event++;
    open_numbered(self, key, "Event");
}

static void print_wall_clock(printer *self, series times) {
    print_measurement(self, (const char *[]){"Wall clock time", nullptr}, times);
}

static void print_guid(printer *self, size_t index) {
    start_member(self);
    (void)fprintf(self->file, "\"GUID\": \"%zu\"", index);
}

static void print_step(printer *self, const step *shown, size_t index) {
    const bool is_on_gpu = strcmp(shown->backend, "opencl") == 0;
    open_event(self, (const char *[]){shown->name, "_", shown->operator_name, "Workload_Execute",
                                      nullptr});
    print_guid(self, index);
    print_measurement(
        self,
        (const char *[]){is_on_gpu ? "OpenCl" : "Neon", "KernelTimer/0: ", shown->kernel, nullptr},
        shown->times);
    print_wall_clock(self, shown->times);
    leave(self, '}');
}

static void print_events(printer *self, const armnn_profile *profile) {
    static const char *const PHASES[] = {"optimize", "loaded_network", "inference"};
    for (size_t phase = 0; phase < ARMNN_PHASE_COUNT; phase++) {
        open_event(self, (const char *[]){PHASES[phase], "_measurements", nullptr});
        print_wall_clock(self, profile->phases[phase]);
        if (phase == ARMNN_PHASE_INFERENCE) {
            open_event(self, (const char *[]){"Execute", nullptr});
            print_wall_clock(self, profile->totals);
            for (size_t index = 0; index < profile->step_count; index++) {
                print_step(self, &profile->steps[index], index);
            }
            leave(self, '}');
        }
        leave(self, '}');
    }
}

static void print_details(printer *self, const armnn_profile *profile) {
    start_member(self);
    enter(self, "\"Graph\": [");
    for (size_t index = 0; index < profile->step_count; index++) {
        const step *shown = &profile->steps[index];
        start_member(self);
        enter(self, "{");
        print_member(self, "Name", shown->name);
        print_guid(self, index);
        (void)fputs(shown->tensors, self->file);
        print_member(self, "Operator", shown->operator_name);
        print_member(self, "Backend", shown->backend);
        print_member(self, "Kernel", shown->kernel);
        leave(self, '}');
    }
    leave(self, ']');
}

void ulna_armnn_profile_print(const armnn_profile *self, armnn_profile_detail detail, FILE *file) {
    printer out = {file};
    enter(&out, "{");
    start_member(&out);
    enter(&out, "\"ArmNN\": {");
    if (detail != ARMNN_PROFILE_EVENTS) {
        print_details(&out, self);
    }
    if (detail != ARMNN_PROFILE_DETAILS) {
        print_events(&out, self);
    }
    leave(&out, '}');
    leave(&out, '}');
    (void)fputc('\n', file);
    (void)fflush(file);
}

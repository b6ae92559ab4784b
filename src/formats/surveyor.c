/* Gathering a survey. */
#include "formats/surveyor.h"

#include <stdio.h>
#include <string.h>

static void *allocated(ulna_surveyor *self, void *memory) {
    self->is_out_of_memory |= memory == nullptr;
    return memory;
}

static void *copy(ulna_surveyor *self, const void *source, size_t size) {
    return allocated(self, ulna_region_copy(&self->model->region, source, size));
}

static const char *copy_text(ulna_surveyor *self, const char *text) {
    return copy(self, text, strlen(text) + 1);
}

/* Gives the list with the item at its end. */
static const void *append(ulna_surveyor *self, const void *list, size_t *count, const void *item,
                          size_t size) {
    char *items =
        allocated(self, ulna_region_grow(&self->model->region, (void *)list, *count, size));
    if (items == nullptr) {
        return list;
    }
    memcpy(items + (*count)++ * size, item, size);
    return items;
}

static void remember(ulna_surveyor *self, ulna_names *names, const char *name, void *value) {
    self->is_out_of_memory =
        self->is_out_of_memory || !ulna_names_put(names, &self->model->region, name, value);
}

void ulna_survey_missing(ulna_surveyor *surveyor, const char *kind, const char *name) {
    char text[ULNA_MESSAGE_SIZE];
    (void)snprintf(text, sizeof text, "%s %s", kind, name);
    if (ulna_names_find(&surveyor->missing, text) == nullptr) {
        ulna_survey *survey = &surveyor->survey;
        const char *kept = copy_text(surveyor, text);
        remember(surveyor, &surveyor->missing, kept, surveyor);
        survey->missing =
            append(surveyor, survey->missing, &survey->missing_count, &kept, sizeof kept);
    }
}

void ulna_survey_port(ulna_surveyor *surveyor, ulna_direction direction, ulna_port port) {
    ulna_quantization *quantization = &port.tensor.quantization;
    port.tensor.name = copy_text(surveyor, port.tensor.name);
    port.tensor.data = nullptr;
    if (quantization->count > 0) {
        quantization->scales =
            copy(surveyor, quantization->scales, quantization->count * sizeof(float));
        quantization->zero_points =
            copy(surveyor, quantization->zero_points, quantization->count * sizeof(int32_t));
    }
    if (port.foreign_type != nullptr) {
        port.foreign_type = copy_text(surveyor, port.foreign_type);
    }
    ulna_survey *survey = &surveyor->survey;
    if (direction == ULNA_INWARD) {
        survey->inputs = append(surveyor, survey->inputs, &survey->input_count, &port, sizeof port);
    } else {
        survey->outputs =
            append(surveyor, survey->outputs, &survey->output_count, &port, sizeof port);
    }
}

void ulna_survey_operator(ulna_surveyor *surveyor, ulna_operator_count uses) {
    ulna_survey *survey = &surveyor->survey;
    if (!uses.is_supported) {
        ulna_survey_missing(surveyor, "operator", uses.name);
    }
    const size_t *place = ulna_names_find(&surveyor->operator_places, uses.name);
    if (surveyor->is_out_of_memory) {
        return;
    }
    if (place != nullptr) {
        ((ulna_operator_count *)survey->operators)[*place].count += uses.count;
        return;
    }
    uses.name = copy_text(surveyor, uses.name);
    remember(surveyor, &surveyor->operator_places, uses.name,
             copy(surveyor, &survey->operator_count, sizeof survey->operator_count));
    survey->operators =
        append(surveyor, survey->operators, &survey->operator_count, &uses, sizeof uses);
}

void ulna_survey_property(ulna_surveyor *surveyor, ulna_property property) {
    ulna_survey *survey = &surveyor->survey;
    property =
        (ulna_property){copy_text(surveyor, property.key), copy_text(surveyor, property.value)};
    survey->properties =
        append(surveyor, survey->properties, &survey->property_count, &property, sizeof property);
}

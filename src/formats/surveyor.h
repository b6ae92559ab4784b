/* Gathering a survey, for each format's reader. */
#ifndef ULNA_FORMATS_SURVEYOR_H
#define ULNA_FORMATS_SURVEYOR_H

#include <ulna/inspect.h>

#include "base/names.h"
#include "graph/model.h"
#include "inspect/outline.h"

/* It lives in the region of an empty model, which a reader may also use for its own work. What is
 * given to it is copied. */
typedef struct ulna_surveyor {
    ulna_survey survey;
    ulna_model *model;
    ulna_names operator_places;
    ulna_names missing;
    ulna_outline outline;
    bool is_out_of_memory;
} ulna_surveyor;

typedef enum ulna_direction { ULNA_INWARD, ULNA_OUTWARD } ulna_direction;

void ulna_survey_port(ulna_surveyor *surveyor, ulna_direction direction, ulna_port port);

/* An operator that is not supported is also noted as missing. */
void ulna_survey_operator(ulna_surveyor *surveyor, ulna_operator_count uses);

/* Notes, once, that Ulna lacks a thing of some kind, such as "type". */
void ulna_survey_missing(ulna_surveyor *surveyor, const char *kind, const char *name);

void ulna_survey_property(ulna_surveyor *surveyor, ulna_property property);

#endif

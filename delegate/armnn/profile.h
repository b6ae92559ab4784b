/* A profile of many runs, printed as the JSON of Arm NN's profiler. */
#ifndef ULNA_DELEGATE_ARMNN_PROFILE_H
#define ULNA_DELEGATE_ARMNN_PROFILE_H

#include <stdio.h>
#include <ulna/ulna.h>

typedef struct armnn_profile armnn_profile;

typedef enum armnn_phase {
    ARMNN_PHASE_OPTIMIZE,
    ARMNN_PHASE_LOAD,
    ARMNN_PHASE_INFERENCE,
    ARMNN_PHASE_COUNT
} armnn_phase;

/* Numbered as in Arm NN. */
typedef enum armnn_profile_detail {
    ARMNN_PROFILE_EVENTS,
    ARMNN_PROFILE_DETAILS_AND_EVENTS,
    ARMNN_PROFILE_DETAILS,
} armnn_profile_detail;

/* null if memory runs out. The next three do nothing with a null profile. */
armnn_profile *ulna_armnn_profile_create(void);
void ulna_armnn_profile_free(armnn_profile *self);

/* A run's layers come first, and then its whole time. The first is false if memory has run out. */
bool ulna_armnn_profile_add_layer(armnn_profile *self, const ulna_layer *layer);
void ulna_armnn_profile_add(armnn_profile *self, armnn_phase phase, uint64_t nanoseconds);

void ulna_armnn_profile_print(const armnn_profile *self, armnn_profile_detail detail, FILE *file);

#endif

/* The delegate: what all the sub-graphs and partitions that it is applied to share. */
#ifndef ULNA_DELEGATE_DELEGATE_H
#define ULNA_DELEGATE_DELEGATE_H

#include <pthread.h>
#include <stdatomic.h>

#include "settings.h"
#include "tflite_abi.h"

typedef struct delegate {
    lite_delegate face;
    /* The caller and each partition. Python may free an interpreter after its delegate. */
    atomic_size_t holders;
    ulna_allocator allocator;
    ulna_region region;
    settings settings;
    ulna_context *context;
    ulna_device_options device_options;
    ulna_plan_options plan_options;
    /* An empty model, and the plan of it that holds the device which the partitions share. */
    ulna_model *probe;
    ulna_plan *device_plan;
    /* Held while the delegate is applied to a sub-graph, whose claims these are. */
    pthread_mutex_t lock;
    const struct claims *claims;
    size_t partition_count;
} delegate;

void ulna_delegate_release(delegate *self);

#endif

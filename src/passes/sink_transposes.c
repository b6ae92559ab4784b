/* sink-transposes: op(transpose(x)) becomes transpose(op(x)), so that a transpose travels on until
 * it meets its inverse. This is what lets a channels-first network run channels-last. */
#include "passes/permutation.h"

enum { SLICE_STARTS = 1, SLICE_AXES = 3, MOST_HOPS = 6, MOST_LEADS = 4, IMAGE_RANK = 4 };

/* The transpose that is being sunk. */
typedef struct sinking {
    ulna_rewriter *rewriter;
    const ulna_node *node;
    ulna_value *source;
    ulna_permutation permutation;
    ulna_permutation inverse;
} sinking;

static bool is_elementwise(const ulna_node *node) {
    return node->op == ULNA_OP_UNARY || node->op == ULNA_OP_BINARY || node->op == ULNA_OP_SELECT ||
           node->op == ULNA_OP_CONVERT || ulna_is_relabelling(node);
}

/* Whether a layer that is always channels-last made the value, a few steps back at most. */
static bool comes_from_image(const ulna_value *value) {
    for (size_t hop = 0; hop < MOST_HOPS && value->producer != nullptr; hop++) {
        const ulna_node *node = value->producer;
        if (!is_elementwise(node) && node->op != ULNA_OP_NORMALIZE && node->op != ULNA_OP_CONCAT) {
            return node->op == ULNA_OP_CONVOLUTION || node->op == ULNA_OP_POOL ||
                   node->op == ULNA_OP_TRANSPOSED_CONVOLUTION;
        }
        value = node->inputs[0];
    }
    return false;
}

static int32_t source_axis(const sinking *self, int64_t axis) {
    return (int32_t)self->permutation.axes[ulna_positive_axis(axis, self->permutation.rank)];
}

static ulna_value *source_if_alike(const sinking *self, const ulna_value *operand) {
    ulna_permutation permutation;
    ulna_value *source = ulna_match_transpose(operand, &permutation);
    return source != nullptr && ulna_same_permutation(&permutation, &self->permutation) ? source
                                                                                        : nullptr;
}

/* The shape that an operand broadcasts as. */
static ulna_shape at_full_rank(const sinking *self, const ulna_shape *shape) {
    ulna_shape full = {.rank = self->permutation.rank};
    const int32_t lead = full.rank - shape->rank;
    for (int32_t axis = 0; axis < full.rank; axis++) {
        full.dims[axis] = axis < lead ? 1 : shape->dims[axis - lead];
    }
    return full;
}

static bool turns_for_free(const sinking *self, const ulna_value *operand) {
    const ulna_shape shape = at_full_rank(self, &operand->tensor.shape);
    return ulna_moves_nothing(&self->inverse, &shape);
}

/* An operand as it would have been before the transpose. */
static ulna_value *turned_back(const sinking *self, ulna_value *operand) {
    if (operand == nullptr || ulna_rank_of(operand) == 0) {
        return operand;
    }
    ulna_value *source = source_if_alike(self, operand);
    if (source != nullptr) {
        return source;
    }
    const bool is_free = turns_for_free(self, operand);
    const ulna_permutation lead =
        ulna_identity_permutation(self->permutation.rank - ulna_rank_of(operand));
    if (lead.rank > 0) {
        operand = ulna_emit(&self->rewriter->builder, ULNA_OP_UNSQUEEZE, nullptr,
                            ULNA_VALUES(operand, ulna_emit_axes(self->rewriter, &lead)), nullptr);
    }
    return is_free ? ulna_emit_permuted_view(self->rewriter, operand, &self->inverse)
                   : ulna_emit_permuted(self->rewriter, operand, &self->inverse);
}

static bool is_graph_output(const ulna_value *value) {
    return value->uses != nullptr && value->uses->next == nullptr &&
           ulna_sole_reader(value) == nullptr;
}

/* One operand may cost a transpose of its own, to keep a network of images channels-last. */
static bool can_turn_operands(const sinking *self) {
    size_t costly_count = 0;
    for (size_t index = 0; index < self->node->input_count; index++) {
        const ulna_value *operand = self->node->inputs[index];
        if (operand == nullptr || source_if_alike(self, operand) != nullptr) {
            continue;
        }
        if (ulna_has_many_scales(&operand->tensor) || ulna_type_size(operand->tensor.type) == 0) {
            return false;
        }
        if (ulna_is_constant(operand) || turns_for_free(self, operand)) {
            continue;
        }
        if (++costly_count > 1 || !comes_from_image(self->source) || comes_from_image(operand) ||
            is_graph_output(self->node->outputs[0])) {
            return false;
        }
    }
    return true;
}

/* A transpose should not move to a tensor that broadcasting has made larger. */
static bool spans_output(const sinking *self) {
    const ulna_node *node = self->node;
    for (int32_t axis = 0; axis < self->permutation.rank; axis++) {
        bool is_spanned = ulna_output(node, 0)->shape.dims[axis] == 1;
        for (size_t index = 0; index < node->input_count && !is_spanned; index++) {
            is_spanned = source_if_alike(self, node->inputs[index]) != nullptr &&
                         ulna_input(node, index)->shape.dims[axis] != 1;
        }
        if (!is_spanned) {
            return false;
        }
    }
    return true;
}

static ulna_value *finish(const sinking *self, const ulna_remake *remake) {
    return ulna_emit_permuted(self->rewriter, ulna_emit_remake(self->rewriter, remake),
                              &self->permutation);
}

static ulna_remake remake_on_source(const sinking *self) {
    ulna_remake remake = ulna_remake_of(self->node);
    remake.inputs[0] = self->source;
    return remake;
}

static ulna_value *sink_operands(const sinking *self, ulna_remake remake) {
    if (!can_turn_operands(self) || !spans_output(self)) {
        return nullptr;
    }
    for (size_t index = 0; index < remake.input_count; index++) {
        remake.inputs[index] = turned_back(self, self->node->inputs[index]);
    }
    return finish(self, &remake);
}

static ulna_value *sink_concat(const sinking *self) {
    const ulna_node *node = self->node;
    ulna_builder *builder = &self->rewriter->builder;
    ulna_value **parts = can_turn_operands(self)
                             ? ulna_builder_array(builder, node->input_count, sizeof(ulna_value *))
                             : nullptr;
    if (parts == nullptr) {
        return nullptr;
    }
    for (size_t index = 0; index < node->input_count; index++) {
        parts[index] = turned_back(self, node->inputs[index]);
    }
    const int32_t axis = source_axis(self, node->attributes.concat.axis);
    return ulna_emit_permuted(self->rewriter,
                              ulna_emit_concat(builder, axis, parts, node->input_count),
                              &self->permutation);
}

static ulna_value *reordered(const sinking *self, ulna_value *list, const ulna_permutation *order) {
    return ulna_emit(&self->rewriter->builder, ULNA_OP_GATHER, nullptr,
                     ULNA_VALUES(list, ulna_emit_axes(self->rewriter, order)), nullptr);
}

/* For a node whose next few inputs have an entry, of one number or a pair, for each axis. */
static ulna_value *sink_lists(const sinking *self, size_t list_count, bool has_pairs) {
    const ulna_shape table = {has_pairs ? 2 : 1, {self->permutation.rank, 2}};
    ulna_remake remake = remake_on_source(self);
    for (size_t index = 1; index <= list_count; index++) {
        if (remake.inputs[index] != nullptr &&
            ulna_shape_count(&remake.inputs[index]->tensor.shape) != ulna_shape_count(&table)) {
            return nullptr;
        }
    }
    for (size_t index = 1; index <= list_count; index++) {
        if (remake.inputs[index] != nullptr) {
            ulna_value *list = ulna_emit_reshape_to(self->rewriter, remake.inputs[index], &table);
            remake.inputs[index] = reordered(self, list, &self->inverse);
        }
    }
    return finish(self, &remake);
}

static ulna_value *sink_slice(const sinking *self) {
    ulna_remake remake = remake_on_source(self);
    ulna_permutation list = ulna_identity_permutation(ULNA_MAX_RANK);
    const ulna_shape *starts = &remake.inputs[SLICE_STARTS]->tensor.shape;
    size_t count = ulna_shape_count(starts);
    if (remake.inputs[SLICE_AXES] == nullptr
            ? !ulna_shape_is_known(starts)
            : !ulna_match_integers(remake.inputs[SLICE_AXES], list.axes, ULNA_MAX_RANK, &count)) {
        return nullptr;
    }
    list.rank = (int32_t)count;
    for (size_t index = 0; index < count; index++) {
        list.axes[index] = source_axis(self, list.axes[index]);
    }
    remake.inputs[SLICE_AXES] = ulna_emit_axes(self->rewriter, &list);
    remake.input_count = ulna_max_size(remake.input_count, SLICE_AXES + 1);
    return finish(self, &remake);
}

static uint32_t source_axes(const sinking *self, uint32_t axes) {
    uint32_t moved = 0;
    for (int32_t axis = 0; axis < self->permutation.rank; axis++) {
        moved |= (axes >> axis & 1) << source_axis(self, axis);
    }
    return moved;
}

/* Finishes a node that drops some of its source's axes. */
static ulna_value *finish_without(const sinking *self, const ulna_remake *remake,
                                  uint32_t dropped) {
    ulna_permutation rest = {};
    for (int32_t axis = 0; axis < self->permutation.rank; axis++) {
        const int32_t from = source_axis(self, axis);
        if ((dropped >> from & 1) == 0) {
            rest.axes[rest.rank++] = from - __builtin_popcount(dropped & ((1U << from) - 1));
        }
    }
    return ulna_emit_permuted(self->rewriter, ulna_emit_remake(self->rewriter, remake), &rest);
}

static ulna_value *sink_reduce(const sinking *self) {
    uint32_t axes = 0;
    if (!ulna_match_axes(self->node, &axes)) {
        return nullptr;
    }
    axes = source_axes(self, axes);
    ulna_permutation list = {};
    for (int32_t axis = 0; axis < self->permutation.rank; axis++) {
        if ((axes >> axis & 1) != 0) {
            list.axes[list.rank++] = axis;
        }
    }
    ulna_remake remake = remake_on_source(self);
    remake.inputs[1] = ulna_emit_axes(self->rewriter, &list);
    remake.input_count = 2;
    return finish_without(self, &remake, remake.attributes.reduce.keep_axes ? 0 : axes);
}

static ulna_value *sink_arg_reduce(const sinking *self) {
    ulna_remake remake = remake_on_source(self);
    ulna_arg_reduce_attributes *attributes = &remake.attributes.arg_reduce;
    attributes->axis = source_axis(self, attributes->axis);
    return finish_without(self, &remake, attributes->keep_axis ? 0 : 1U << attributes->axis);
}

/* Rows that lie in order are the quickest to work along, so they are not given up lightly. */
static bool scatters_rows(const sinking *self, int32_t axis) {
    const int32_t last = self->permutation.rank - 1;
    return ulna_positive_axis(axis, self->permutation.rank) == last &&
           source_axis(self, axis) != last;
}

static ulna_value *sink_softmax(const sinking *self) {
    ulna_remake remake = remake_on_source(self);
    int32_t *axis = &remake.attributes.softmax.axis;
    if (scatters_rows(self, *axis)) {
        return nullptr;
    }
    *axis = source_axis(self, *axis);
    return finish(self, &remake);
}

static ulna_value *sink_normalize(const sinking *self) {
    ulna_remake remake = ulna_remake_of(self->node);
    ulna_normalize_attributes *attributes = &remake.attributes.normalize;
    const int32_t first = ulna_positive_axis(attributes->first_axis, self->permutation.rank);
    const int32_t last = ulna_positive_axis(attributes->last_axis, self->permutation.rank);
    const uint32_t axes = source_axes(self, (2U << last) - (1U << first));
    if ((scatters_rows(self, first) && !comes_from_image(self->source)) ||
        !ulna_match_span(axes, &attributes->first_axis, &attributes->last_axis)) {
        return nullptr;
    }
    return sink_operands(self, remake);
}

static ulna_value *sink_shape(const sinking *self) {
    return reordered(self, ulna_emit_on(self->rewriter, self->node, self->source),
                     &self->permutation);
}

/* An image that was split into groups of channels, which were transposed and joined again, has its
 * channels shuffled where they lie. */
static ulna_value *sink_channel_shuffle(const sinking *self, const ulna_factors *factors) {
    const ulna_shape *result = &ulna_output(self->node, 0)->shape;
    const ulna_node *split = self->source->producer;
    if (result->rank != IMAGE_RANK || !ulna_is_reshaping(split)) {
        return nullptr;
    }
    for (int32_t index = 0, place = 0; index < factors->count; index++) {
        const ulna_factor *factor = &factors->list[index];
        if (factor->result_axis != 1 && factor->source_place != place++) {
            return nullptr;
        }
    }
    const ulna_permutation last = {IMAGE_RANK, {0, 2, 3, 1}};
    const ulna_shape image = {IMAGE_RANK,
                              {result->dims[0], result->dims[2], result->dims[3], result->dims[1]}};
    const ulna_permutation first = ulna_inverse_permutation(&last);
    if (!ulna_same_shape(&image, &ulna_input(split, 0)->shape) ||
        ulna_moves_nothing(&first, &image)) {
        return nullptr;
    }
    ulna_value *shuffled = ulna_emit_factors(self->rewriter, self->source, factors, &last, &image);
    return ulna_emit_permuted(self->rewriter, shuffled, &first);
}

/* Short of that, the reshape may join only what lies together in the source too. Axes of size 1
 * stay put. */
static ulna_value *sink_reshape(const sinking *self) {
    ulna_factors factors;
    if (ulna_match_factors(self->node->outputs[0], &factors) == nullptr) {
        return nullptr;
    }
    const ulna_factor *starts[ULNA_MAX_RANK] = {
        nullptr}; /* of the result's axes, by source place */
    for (int32_t index = 0; index < factors.count; index++) {
        const ulna_factor *factor = &factors.list[index];
        if (index == 0 || factor[-1].result_axis != factor->result_axis) {
            starts[factor->source_place] = factor;
        } else if (factor[-1].source_place + 1 != factor->source_place) {
            return sink_channel_shuffle(self, &factors);
        }
    }
    const ulna_shape *result = &ulna_output(self->node, 0)->shape;
    ulna_shape shape = *result;
    ulna_permutation permutation = ulna_identity_permutation(result->rank);
    int32_t axis = 0;
    for (int32_t place = 0; place < factors.count; place++) {
        if (starts[place] == nullptr) {
            continue;
        }
        while (result->dims[axis] == 1) {
            axis++;
        }
        shape.dims[axis] = result->dims[starts[place]->result_axis];
        permutation.axes[starts[place]->result_axis] = axis++;
    }
    ulna_value *reshaped = ulna_emit_reshape_to(self->rewriter, self->source, &shape);
    return ulna_emit_permuted(self->rewriter, reshaped, &permutation);
}

static ulna_value *sink(const sinking *self) {
    switch (self->node->op) {
    case ULNA_OP_RESHAPE:
    case ULNA_OP_SQUEEZE:
    case ULNA_OP_UNSQUEEZE:
        return sink_reshape(self);
    case ULNA_OP_CONCAT:
        return sink_concat(self);
    case ULNA_OP_PAD:
        return sink_lists(self, 1, true);
    case ULNA_OP_TILE:
        return sink_lists(self, 1, false);
    case ULNA_OP_RESIZE:
        return sink_lists(self, 2, false);
    case ULNA_OP_SLICE:
        return sink_slice(self);
    case ULNA_OP_REDUCE:
        return sink_reduce(self);
    case ULNA_OP_ARG_REDUCE:
        return sink_arg_reduce(self);
    case ULNA_OP_SOFTMAX:
        return sink_softmax(self);
    case ULNA_OP_NORMALIZE:
        return sink_normalize(self);
    case ULNA_OP_SHAPE:
        return sink_shape(self);
    default:
        return is_elementwise(self->node) ? sink_operands(self, ulna_remake_of(self->node))
                                          : nullptr;
    }
}

ulna_value *ulna_sink_transposes(ulna_rewriter *rewriter, const ulna_node *node) {
    const int32_t rank = ulna_rank_of(node->outputs[0]);
    if (rank == ULNA_UNKNOWN || ulna_has_many_scales(ulna_output(node, 0))) {
        return nullptr;
    }
    /* Any operand of these may lead; of other nodes, only the first. */
    const bool is_symmetric =
        node->op == ULNA_OP_BINARY || node->op == ULNA_OP_SELECT || node->op == ULNA_OP_CONCAT;
    const size_t lead_count = ulna_min_size(node->input_count, is_symmetric ? MOST_LEADS : 1);
    for (size_t index = 0; index < lead_count; index++) {
        sinking self = {.rewriter = rewriter, .node = node};
        self.source = ulna_match_transpose(node->inputs[index], &self.permutation);
        if (self.source == nullptr || self.permutation.rank < 2 ||
            (is_symmetric && self.permutation.rank != rank)) {
            continue;
        }
        self.inverse = ulna_inverse_permutation(&self.permutation);
        ulna_value *sunk = sink(&self);
        if (sunk != nullptr) {
            return sunk;
        }
    }
    return nullptr;
}

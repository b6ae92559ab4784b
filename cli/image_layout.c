/* Seeing a picture in a tensor's shape. */
#include "image_layout.h"

#include "files/picture.h"

static bool is_channel_count(int64_t size) {
    return size == 1 || size == COLOURS;
}

bool ulna_cli_find_layout(const ulna_shape *shape, image_layout *found) {
    int32_t rank = shape->rank;
    if (rank < 2)
        return false;
    int32_t first_axis = rank - 3;
    if (rank > 2 && is_channel_count(shape->dims[rank - 1])) {
        *found = (image_layout){rank - 3, (size_t)shape->dims[rank - 1], true};
    } else if (rank > 2 && is_channel_count(shape->dims[rank - 3])) {
        *found = (image_layout){rank - 2, (size_t)shape->dims[rank - 3], false};
    } else {
        *found = (image_layout){rank - 2, 1, false};
        first_axis = rank - 2;
    }
    for (int32_t axis = 0; axis < first_axis; axis++)
        if (shape->dims[axis] != 1 && shape->dims[axis] != ULNA_UNKNOWN)
            return false;
    /* A single row is a batch of one vector, such as a sound. */
    for (int32_t axis = found->height_axis; axis <= found->height_axis + 1; axis++)
        if (shape->dims[axis] == 0 || shape->dims[axis] == 1)
            return false;
    return rank > 2 || shape->dims[0] != ULNA_UNKNOWN;
}

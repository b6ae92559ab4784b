/* Pack and Unpack. Each line along the axis is a stream of digits, least significant first, that is
 * regrouped: digits into codes, codes into bits, bits into words, or back. */
#include "formats/onnx/lowering.h"

/* `length` digits in base `radix` make one number. */
typedef struct grouping {
    int64_t radix;
    int64_t length;
} grouping;

typedef struct packing {
    grouping digits; /* of a code */
    grouping bits;   /* of a code */
} packing;

static packing read_packing(ulna_onnx_call *call) {
    enum { MOST_BITS = 8 };
    grouping digits = {INT64_C(1) << ulna_clamp(ulna_onnx_integer(call, "bits", 0), 0, MOST_BITS),
                       1};
    if (ulna_onnx_find(call, "bits") == nullptr) {
        digits =
            (grouping){ulna_onnx_positive(call, "radix"), ulna_onnx_positive(call, "group_size")};
    }
    int64_t codes = 1;
    for (int64_t digit = 0; digit < digits.length; digit++) {
        if (digits.radix < 2 || !ulna_checked_multiply(codes, digits.radix, &codes)) {
            unsupported(call, "a group must have from 2 to 2^63 - 1 codes");
            return (packing){{2, 1}, {2, 1}};
        }
    }
    int64_t width = 0;
    while ((codes - 1) >> width != 0) {
        width++;
    }
    return (packing){digits, {2, width}};
}

static ulna_value *place_values(ulna_onnx_call *call, grouping group) {
    return binary(call, ULNA_POWER, integer(call, group.radix),
                  count_to(call, integer(call, group.length)));
}

/* These two work down the columns of a matrix. The last group is filled out with zeros. */
static ulna_value *compose(ulna_onnx_call *call, ulna_value *rows, grouping group) {
    ulna_value *shortfall =
        with_number(call, ULNA_MODULO, unary(call, ULNA_NEGATE, dimension(call, rows, 0)),
                    (double)group.length);
    rows = ulna_onnx_pad(call, rows, (ulna_onnx_padding){list(call, 0), shortfall, list(call, 0)});
    ulna_value *count = divide(call, dimension(call, rows, 0), integer(call, group.length));
    ulna_value *groups = reshape(
        call, rows, join(call, 0, count, list(call, group.length), dimension(call, rows, 1)));
    ulna_value *terms = multiply(call, groups, unsqueeze(call, place_values(call, group), 1));
    return reduce(call, ULNA_REDUCE_SUM, terms, list(call, 1), false);
}

static ulna_value *decompose(ulna_onnx_call *call, ulna_value *rows, grouping group) {
    ulna_value *shifted =
        divide(call, unsqueeze(call, rows, 1), unsqueeze(call, place_values(call, group), 1));
    return ulna_onnx_flatten(call, binary(call, ULNA_MODULO, shifted, integer(call, group.radix)),
                             2);
}

static grouping bits_of(ulna_type word) {
    return (grouping){2, (int64_t)ulna_min_size(ulna_traits(word)->bits, 32)};
}

static ulna_value *lower_packing(ulna_onnx_call *call) {
    const int32_t axis = ulna_onnx_integer(call, "axis", -1);
    const packing layout = read_packing(call);
    ulna_value *x = ulna_onnx_bring_axis_first(call, input(call, 0), axis);
    ulna_value *rows = cast(call, ulna_onnx_flatten(call, x, 1), ULNA_INT64);
    const bool unpacks = call->variant;
    if (unpacks) {
        rows = compose(call, decompose(call, rows, bits_of(type_of(x))), layout.bits);
        rows = emit(call, ULNA_OP_SLICE, nullptr, decompose(call, rows, layout.digits),
                    list(call, 0), as_vector(call, input(call, 1)));
        rows = cast(call, rows, ULNA_UINT8);
    } else {
        const ulna_type word = ulna_onnx_named_type(call, "output_type", ULNA_UINT8);
        rows = decompose(call, compose(call, rows, layout.digits), layout.bits);
        rows = cast(call, compose(call, rows, bits_of(word)), word);
    }
    ulna_value *shape = join(call, 0, dimension(call, rows, 0), dimensions(call, x, 1, INT64_MAX));
    return ulna_onnx_move_first_axis(call, reshape(call, rows, shape), axis);
}

const ulna_onnx_operator ULNA_ONNX_PACKING[] = {
    {"Pack", lower_packing, 1, false},
    {"Unpack", lower_packing, 2, true},
    {},
};

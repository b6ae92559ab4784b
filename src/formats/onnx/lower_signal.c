/* Fourier transforms, and the windows and filter banks that go with them. */
#include <math.h>

#include "formats/onnx/lowering.h"

/* The real signal whose lower frequencies x holds. Each stands for its mirror image too, except the
 * first and the middle one. */
static ulna_value *invert_half_spectrum(ulna_onnx_call *call, ulna_value *x, ulna_value *length,
                                        int32_t axis) {
    if (length == nullptr) {
        length = scaled(call, with_number(call, ULNA_SUBTRACT, dimension(call, x, axis), 1), 2);
    }
    length = cast(call, length, ULNA_INT64);
    ulna_value *doubled = scaled(call, places(call, x, axis), 2);
    ulna_value *is_paired = binary(call, ULNA_AND, binary(call, ULNA_LESS, doubled, length),
                                   with_number(call, ULNA_GREATER, doubled, 0));
    ulna_value *weights =
        add(call, cast(call, binary(call, ULNA_LESS_EQUAL, doubled, length), type_of(x)),
            cast(call, is_paired, type_of(x)));
    const ulna_attributes attributes = {.fourier = {axis, true}};
    ulna_value *signal = emit(call, ULNA_OP_FOURIER, &attributes,
                              multiply(call, x, ulna_onnx_along(call, weights, x, axis)), length);
    return slice(call, signal, -1, 0, 1);
}

static ulna_value *transform(ulna_onnx_call *call, ulna_value *x, int32_t axis) {
    const ulna_attributes attributes = {.fourier = {axis, ulna_onnx_flag(call, "inverse", false),
                                                    ulna_onnx_flag(call, "onesided", false)}};
    return attributes.fourier.inverse && attributes.fourier.one_sided
               ? invert_half_spectrum(call, x, input(call, 1), axis)
               : emit(call, ULNA_OP_FOURIER, &attributes, x, input(call, 1));
}

static ulna_value *lower_dft(ulna_onnx_call *call) {
    ulna_value *x = input(call, 0);
    ulna_value *axis = input(call, 2);
    double known = ulna_onnx_integer(call, "axis", call->scope->opset < 20 ? 1 : -2);
    if (axis == nullptr ||
        (ulna_onnx_known_number(axis, &known) && fabs(known) <= (double)ULNA_MAX_RANK)) {
        return transform(call, x, (int32_t)known);
    }
    /* An axis that comes with the run trades places with the first. */
    ulna_value *axes = axes_from(call, x, 0);
    ulna_value *chosen = gather(call, axes, 0, as_vector(call, axis));
    ulna_value *swap = ulna_onnx_replace_rows(call, axes, join(call, 0, list(call, 0), chosen),
                                              join(call, 0, chosen, list(call, 0)));
    return transpose(call, transform(call, transpose(call, x, swap), 0), swap);
}

static ulna_value *lower_stft(ulna_onnx_call *call) {
    enum { SIGNAL, STEP, WINDOW, LENGTH };
    ulna_value *signal = input(call, SIGNAL);
    signal = rank_of(signal) == 2 ? unsqueeze(call, signal, 2) : signal;
    ulna_value *window = input(call, WINDOW);
    ulna_value *length = input(call, LENGTH) != nullptr
                             ? cast(call, input(call, LENGTH), ULNA_INT64)
                         : window != nullptr ? dimension(call, window, 0)
                                             : dimension(call, signal, 1);
    ulna_value *end =
        with_number(call, ULNA_ADD, subtract(call, dimension(call, signal, 1), length), 1);
    ulna_value *starts = emit(call, ULNA_OP_RANGE, nullptr, integer(call, 0), as_scalar(call, end),
                              as_scalar(call, cast(call, input(call, STEP), ULNA_INT64)));
    ulna_value *frames =
        gather(call, signal, 1, add(call, unsqueeze(call, starts, 1), count_to(call, length)));
    frames = window == nullptr ? frames : multiply(call, frames, unsqueeze(call, window, 1));
    const ulna_attributes attributes = {
        .fourier = {2, false, ulna_onnx_flag(call, "onesided", true)}};
    return emit(call, ULNA_OP_FOURIER, &attributes, frames);
}

static ulna_value *in_output_type(ulna_onnx_call *call, ulna_value *x) {
    return cast(call, x, ulna_onnx_named_type(call, "output_datatype", ULNA_FLOAT32));
}

static ulna_value *real_input(ulna_onnx_call *call, size_t index) {
    return as_scalar(call, cast(call, input(call, index), ULNA_FLOAT64));
}

/* constant - first * cos(angle) + second * cos(2 * angle), over one turn. */
static ulna_value *cosine_window(ulna_onnx_call *call, double constant, double first,
                                 double second) {
    ulna_value *size = real_input(call, 0);
    ulna_value *period =
        with_number(call, ULNA_SUBTRACT, size, !ulna_onnx_flag(call, "periodic", true));
    ulna_value *angles = divide(call, scaled(call, count_to(call, size), 2 * M_PI), period);
    ulna_value *slow = scaled(call, unary(call, ULNA_COS, angles), first);
    ulna_value *fast = scaled(call, unary(call, ULNA_COS, scaled(call, angles, 2)), second);
    return in_output_type(call, with_number(call, ULNA_ADD, subtract(call, fast, slow), constant));
}

static ulna_value *lower_hann_window(ulna_onnx_call *call) {
    return cosine_window(call, 0.5, 0.5, 0);
}

static ulna_value *lower_hamming_window(ulna_onnx_call *call) {
    if (call->scope->opset < 29) {
        return cosine_window(call, 25.0 / 46, 21.0 / 46, 0);
    }
    return cosine_window(call, ulna_onnx_real(call, "alpha", 0.54F),
                         ulna_onnx_real(call, "beta", 0.46F), 0);
}

static ulna_value *lower_blackman_window(ulna_onnx_call *call) {
    return cosine_window(call, 0.42, 0.5, 0.08);
}

/* The frequency bins of the triangles' corners, which are evenly spaced on the mel scale. That is a
 * multiple of log(1 + hertz / 700), and the multiple cancels. */
static ulna_value *mel_corners(ulna_onnx_call *call) {
    enum { BANDS, LENGTH, SAMPLE_RATE, LOWEST, HIGHEST };
    const double knee = 700;
    ulna_value *lowest = unary(call, ULNA_LOG1P, scaled(call, real_input(call, LOWEST), 1 / knee));
    ulna_value *highest =
        unary(call, ULNA_LOG1P, scaled(call, real_input(call, HIGHEST), 1 / knee));
    ulna_value *count = with_number(call, ULNA_ADD, real_input(call, BANDS), 2);
    ulna_value *step = divide(call, subtract(call, highest, lowest), count);
    ulna_value *mels = add(call, lowest, multiply(call, count_to(call, count), step));
    ulna_value *hertz = scaled(call, unary(call, ULNA_EXPM1, mels), knee);
    return binary(call, ULNA_FLOOR_DIVIDE,
                  multiply(call, hertz, with_number(call, ULNA_ADD, real_input(call, LENGTH), 1)),
                  real_input(call, SAMPLE_RATE));
}

/* One side of each triangle: 1 at its peak, and falling to 0 at its foot or after one bin. */
static ulna_value *slope(ulna_onnx_call *call, ulna_value *distance, ulna_value *width) {
    ulna_value *fall = divide(call, distance, with_number(call, ULNA_MAXIMUM, width, 1));
    return shaped_unary(call, ULNA_HARD_SIGMOID, fall, -1, 1);
}

static ulna_value *lower_mel_weight_matrix(ulna_onnx_call *call) {
    ulna_value *corners = mel_corners(call);
    ulna_value *peaks = slice(call, corners, 0, 1, -1);
    ulna_value *half = with_number(call, ULNA_FLOOR_DIVIDE, real_input(call, 1), 2);
    ulna_value *bins = unsqueeze(call, count_to(call, with_number(call, ULNA_ADD, half, 1)), 1);
    ulna_value *rising = slope(call, subtract(call, peaks, bins),
                               subtract(call, peaks, slice(call, corners, 0, 0, -2)));
    ulna_value *falling = slope(call, subtract(call, bins, peaks),
                                subtract(call, slice(call, corners, 0, 2, INT64_MAX), peaks));
    return in_output_type(call, binary(call, ULNA_MINIMUM, rising, falling));
}

const ulna_onnx_operator ULNA_ONNX_SIGNAL[] = {
    {"BlackmanWindow", lower_blackman_window, 1},
    {"DFT", lower_dft, 1},
    {"HammingWindow", lower_hamming_window, 1},
    {"HannWindow", lower_hann_window, 1},
    {"MelWeightMatrix", lower_mel_weight_matrix, 5},
    {"STFT", lower_stft, 2, .traits = ULNA_ONNX_WIDENS},
    {},
};

/* One pass of a fast Fourier transform, on a line for each lane. */
#include "tables.h"

typedef struct point {
    vfloat real;
    vfloat imaginary;
} point;

INLINE point load_point(const float *points, size_t index) {
    return (point){vfloat_load(points + 2 * index * LANES),
                   vfloat_load(points + (2 * index + 1) * LANES)};
}

INLINE void store_point(float *points, size_t index, point value) {
    vfloat_store(points + 2 * index * LANES, value.real);
    vfloat_store(points + (2 * index + 1) * LANES, value.imaginary);
}

INLINE point root_at(const float *roots, size_t power) {
    return (point){vfloat_splat(roots[2 * power]), vfloat_splat(roots[2 * power + 1])};
}

INLINE point plus_signed(point a, float sign, point b) {
    return (point){a.real + sign * b.real, a.imaginary + sign * b.imaginary};
}

INLINE point plus_times(point sum, point a, point b) {
    return (point){vfloat_fma(a.real, b.real, vfloat_fma(-a.imaginary, b.imaginary, sum.real)),
                   vfloat_fma(a.real, b.imaginary, vfloat_fma(a.imaginary, b.real, sum.imaginary))};
}

/* One frequency of the transform of `radix` points. */
INLINE point frequency_of(const ulna_fourier_pass *pass, size_t radix, const point *inputs,
                          size_t frequency) {
    if (radix == 2) {
        return plus_signed(inputs[0], frequency == 0 ? 1 : -1, inputs[1]);
    }
    if (radix == 4) {
        const float sign = frequency % 2 == 0 ? 1 : -1;
        const point even = plus_signed(inputs[0], sign, inputs[2]);
        const point odd = plus_signed(inputs[1], sign, inputs[3]);
        const float turn = pass->roots[2 * (pass->length / 4) + 1]; /* the root is i times this */
        return frequency % 2 == 0 ? plus_signed(even, frequency == 0 ? 1 : -1, odd)
                                  : plus_signed(even, frequency == 1 ? turn : -turn,
                                                (point){-odd.imaginary, odd.real});
    }
    point sum = inputs[0];
    for (size_t index = 1, power = 0; index < radix; index++) {
        power += power + frequency < radix ? frequency : frequency - radix;
        sum = plus_times(sum, inputs[index], root_at(pass->roots, power * (pass->length / radix)));
    }
    return sum;
}

INLINE void take_pass(ulna_fourier_pass pass, size_t radix) {
    const size_t apart = pass.length / radix;
    for (size_t block = 0; block < apart; block += pass.done) {
        for (size_t place = 0; place < pass.done; place++) {
            point inputs[ULNA_MOST_RADIX];
            inputs[0] = load_point(pass.source, block + place);
            for (size_t index = 1; index < radix; index++) {
                inputs[index] = load_point(pass.source, block + place + index * apart);
            }
            store_point(pass.target, radix * block + place, frequency_of(&pass, radix, inputs, 0));
            for (size_t frequency = 1; frequency < radix; frequency++) {
                store_point(pass.target, radix * block + frequency * pass.done + place,
                            plus_times((point){}, frequency_of(&pass, radix, inputs, frequency),
                                       root_at(pass.roots, frequency * block)));
            }
        }
    }
}

static void any_pass(const ulna_fourier_pass *pass) {
    if (pass->radix == 2) {
        take_pass(*pass, 2);
    } else if (pass->radix == 4) {
        take_pass(*pass, 4);
    } else {
        take_pass(*pass, pass->radix);
    }
}

const ulna_fourier_kernels TARGETED(fourier) = {any_pass};

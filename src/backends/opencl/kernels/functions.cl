/* The element-wise functions that chains call, as ops/unary.c and ops/binary.c define them. Those
 * that OpenCL has already are called by their own names. */

#define TRUTH(condition) ((condition) ? (real)1 : (real)0)

/* OpenCL's own division may be 2.5 places off, so its remainder corrects it. */
#define DEFINE_QUOTIENT(name, type)                                                                \
    INLINE type name(type a, type b) {                                                             \
        const type rough = a / b;                                                                  \
        const type better = rough + fma(-rough, b, a) / b;                                         \
        return isfinite(better) && rough != 0 ? better : rough;                                    \
    }
DEFINE_QUOTIENT(quotient, real)
DEFINE_QUOTIENT(scalar_quotient, float)

/* PoCL's vector forms of these lose a small lane that lies beside a huge one. */
#define OF_LANE(function, x, lane) function(x.lanes[lane])
#define DEFINE_BY_LANES(function)                                                                  \
    INLINE real by_lanes_##function(real x) {                                                      \
        const SPREAD(float, WIDTH) spread = {x};                                                   \
        return BUILD(float, WIDTH, OF_LANE, function, spread);                                     \
    }
DEFINE_BY_LANES(sin)
DEFINE_BY_LANES(cos)
DEFINE_BY_LANES(tan)

INLINE real bounded(real x, float low, float high) {
    const real raised = x < low ? (real)low : x;
    return raised > high ? (real)high : raised;
}

INLINE real gated(real x, real gate) {
    return gate == 0 ? (real)0 : x * gate;
}

INLINE real sigmoid(real x) {
    return 1.0f / (1.0f + exp(-x));
}

/* Half of erfc(|x| / sqrt 2), within 1e-7, by formula 7.1.26 of Abramowitz and Stegun. */
INLINE real normal_tail(real x) {
    const real t = native_recip(mad(fabs(x), (real)0.2316419f, (real)1));
    real sum = mad(t, (real)0.5307027145f, (real)-0.7265760135f);
    sum = mad(sum, t, (real)0.7107068705f);
    sum = mad(sum, t, (real)-0.142248368f);
    sum = mad(sum, t, (real)0.127414796f);
    return sum * t * native_exp2(x * x * -0.72134752f);
}

INLINE real gelu(real x) {
#if HAS_PTX /* where the native functions are known to be precise enough */
    const real tail = normal_tail(x);
    return gated(x, x < 0 ? tail : 1.0f - tail);
#else
    return gated(x, 0.5f * erfc(-x * M_SQRT1_2_F));
#endif
}

INLINE real gelu_tanh(real x) {
    return gated(x, sigmoid(1.5957691216f * (x + 0.044715f * x * x * x)));
}

/* A quotient that was rounded up to a whole number is one too large. */
INLINE real floor_quotient(real a, real b) {
    const real rounded = quotient(a, b);
    const real below = floor(rounded);
    return below == rounded && fma(-below, b, a) * sign(b) < 0 ? below - 1.0f : below;
}

INLINE real modulo(real a, real b) {
    const real left = fmod(a, b);
    const real moved = (left < 0) == (b < 0) ? left : left + b;
    return left == 0 ? copysign((real)0, b) : moved;
}

#define TABLE_ENTRY(TABLE, bytes, lane) GET(TABLE, 1, (uchar)bytes.lanes[lane])

/* ---- Plain integers ---- */

typedef VECTOR(ulong, WIDTH) bits;

#define BITS(x) AS(ulong, WIDTH, x)
#define WRAPPING(a, operator, b) AS(long, WIDTH, BITS(a) operator BITS(b))
#define WHOLE_TRUTH(condition) ((condition) ? (whole)1 : (whole)0)

/* The lowest integer over -1 would trap. The kernel has raised a fault for a divisor of 0. */
INLINE whole whole_quotient(whole a, whole b) {
    const whole divisor = b == 0 || b == -1 ? (whole)1 : b;
    return b == -1 ? WRAPPING((whole)0, -, a) : a / divisor;
}

INLINE whole whole_remainder(whole a, whole b) {
    return WRAPPING(a, -, WRAPPING(whole_quotient(a, b), *, b));
}

INLINE whole steps_down(whole a, whole b) {
    return WHOLE_TRUTH(whole_remainder(a, b) != 0 && (a ^ b) < 0);
}

INLINE whole whole_power(whole base, whole exponent) {
    const whole is_kept = WHOLE_TRUTH(exponent >= 0 || base == 1 || base == -1);
    whole result = 1;
    for (int bit = 0; bit < 64; bit++) {
        result = (exponent >> bit & 1) != 0 ? WRAPPING(result, *, base) : result;
        base = WRAPPING(base, *, base);
    }
    return result * is_kept;
}

INLINE bool has_zero(whole x) {
    return any(x == 0 ? (whole)-1 : (whole)0);
}

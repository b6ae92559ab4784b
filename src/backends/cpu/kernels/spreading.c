/* Resizing along an axis whose places are shorter than a vector, by shuffles. */
#include "tables.h"

INLINE void spread_lines(ulna_spreading job, size_t taps, bool has_weights) {
    const size_t total = job.lines * job.source_length;
    for (size_t line = 0; line < job.lines; line++) {
        for (size_t done = 0; done < job.length; done += LANES) {
            const size_t start = line * job.source_length + job.starts[done / LANES];
            const vfloat low = vfloat_load_upto(job.source + start, total - start);
            const vfloat high = total - start > LANES ? vfloat_load_upto(job.source + start + LANES,
                                                                         total - start - LANES)
                                                      : low;
            vfloat sum = vfloat_shuffle(low, high, vint_load(job.orders + done * taps));
            if (has_weights) {
                sum *= vfloat_load(job.weights + done * taps);
            }
            for (size_t at = done * taps + LANES; at < (done + LANES) * taps; at += LANES) {
                sum = vfloat_fma(vfloat_shuffle(low, high, vint_load(job.orders + at)),
                                 vfloat_load(job.weights + at), sum);
            }
            vfloat_store_upto(job.results + line * job.length + done, sum, job.length - done);
        }
    }
}

static void spread(const ulna_spreading *job) {
    if (job->weights == nullptr) {
        spread_lines(*job, 1, false);
    } else if (job->taps == 2) {
        spread_lines(*job, 2, true);
    } else {
        spread_lines(*job, job->taps, true);
    }
}

const ulna_spreading_kernels TARGETED(spreading) = {spread};

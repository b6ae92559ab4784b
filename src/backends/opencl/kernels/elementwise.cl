/* A chain by itself, or several strided copies: the host writes all of `work_on`. */
__kernel void run(KERNEL_PARAMETERS) {
    const int item = get_global_id(0);
    if (item < ITEMS) {
        work_on(ARGUMENTS, item * WIDTH);
    }
}

/* Regions, buffers, lists of names and error messages. */
#include <string.h>

#include "base/name_list.h"
#include "base/options.h"
#include "support/trial.h"

static void a_region_gives_aligned_separate_memory_and_frees_it_all(void **state) {
    (void)state;
    enum { COUNT = 200 };
    ledger counts = {};
    const ulna_allocator allocator = ledger_allocator(&counts);
    ulna_region region = {.allocator = &allocator};
    unsigned char *pieces[COUNT];
    for (size_t index = 0; index < COUNT; index++) {
        const unsigned char *zeroed = ulna_region_array(&region, index + 1, 3);
        assert_int_equal(zeroed[3 * index + 2], 0);
        pieces[index] = ulna_region_bytes(&region, 1 + index * 37);
        assert_int_equal((uintptr_t)pieces[index] % ULNA_ALIGNMENT, 0);
        memset(pieces[index], (int)index, 1 + index * 37);
    }
    for (size_t index = 0; index < COUNT; index++) {
        assert_true(pieces[index][0] == index && pieces[index][index * 37] == index);
    }
    ulna_region_clear(&region);
    assert_int_equal(counts.live_blocks, 0);
}

static void an_array_keeps_its_elements_as_it_grows(void **state) {
    (void)state;
    const ulna_allocator allocator = ulna_system_allocator();
    ulna_region region = {.allocator = &allocator};
    size_t *array = nullptr;
    for (size_t count = 0; count < 3000; count++) {
        array = ulna_region_grow(&region, array, count, sizeof *array);
        array[count] = count;
        assert_int_equal(array[count / 2], count / 2);
    }
    ulna_region_clear(&region);
}

static void sizes_that_overflow_never_reach_the_allocator(void **state) {
    (void)state;
    ledger counts = {};
    const ulna_allocator allocator = ledger_allocator(&counts);
    ulna_region region = {.allocator = &allocator};
    assert_null(ulna_region_array(&region, SIZE_MAX / 2 + 2, 2));
    assert_null(ulna_region_bytes(&region, SIZE_MAX - 1));
    assert_null(ulna_allocate_zeroed(&allocator, SIZE_MAX / 4 + 2, 4));
    assert_int_equal(counts.calls, 0);
}

static void a_buffer_keeps_its_bytes_whether_or_not_it_can_grow(void **state) {
    (void)state;
    ledger counts = {.failing_call = 2};
    const ulna_allocator allocator = ledger_allocator(&counts);
    ulna_buffer buffer = {};
    assert_true(ulna_buffer_reserve(&allocator, &buffer, 4, 0));
    memcpy(buffer.data, "abc", 4);
    assert_false(ulna_buffer_reserve(&allocator, &buffer, 100, 4));
    assert_int_equal(buffer.size, 4);
    assert_true(ulna_buffer_reserve(&allocator, &buffer, 100, 4));
    assert_string_equal(buffer.data, "abc");
    ulna_release(&allocator, buffer.data);
    assert_int_equal(counts.live_blocks, 0);
}

static void options_from_an_older_caller_end_in_zeros(void **state) {
    (void)state;
    const ulna_plan_options theirs = {offsetof(ulna_plan_options, disabled_rewrites), "cpu", "all"};
    ulna_plan_options ours;
    ulna_read_options(&ours, sizeof ours, &theirs);
    assert_string_equal(ours.backends, "cpu");
    assert_null(ours.disabled_rewrites);
}

static void a_list_of_names_may_have_spaces_and_gaps(void **state) {
    (void)state;
    const char *list = " one,, two ,";
    ulna_name name;
    assert_true(ulna_next_name(&list, &name) && ulna_name_is(name, "one"));
    assert_false(ulna_name_is(name, "on") || ulna_name_is(name, "ones"));
    assert_true(ulna_next_name(&list, &name) && ulna_name_is(name, "two"));
    assert_false(ulna_next_name(&list, &name));
}

static void a_message_keeps_its_cause_and_cannot_steer_a_terminal(void **state) {
    (void)state;
    char name[2 * ULNA_MESSAGE_SIZE] = {};
    memset(name, 'n', sizeof name - 1);
    ulna_error error;
    ulna_error_set(&error, ULNA_UNSUPPORTED, "bad\x1b[2J\n");
    ulna_error_prefix(&error, "%s", name);
    assert_failure(error.status, &error, ULNA_UNSUPPORTED, "nnn: bad?[2J?");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_region_gives_aligned_separate_memory_and_frees_it_all),
        cmocka_unit_test(an_array_keeps_its_elements_as_it_grows),
        cmocka_unit_test(sizes_that_overflow_never_reach_the_allocator),
        cmocka_unit_test(a_buffer_keeps_its_bytes_whether_or_not_it_can_grow),
        cmocka_unit_test(options_from_an_older_caller_end_in_zeros),
        cmocka_unit_test(a_list_of_names_may_have_spaces_and_gaps),
        cmocka_unit_test(a_message_keeps_its_cause_and_cannot_steer_a_terminal),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

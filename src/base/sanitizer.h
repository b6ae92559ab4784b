/* Telling the address sanitizer, in a build that has it, of bytes that nothing may touch. */
#ifndef ULNA_BASE_SANITIZER_H
#define ULNA_BASE_SANITIZER_H

/* GCC says that it is on by a macro, and Clang by a feature. */
#if defined(__SANITIZE_ADDRESS__)
#define ULNA_CHECKS_ADDRESSES 1
#elif defined(__has_feature)
#define ULNA_CHECKS_ADDRESSES __has_feature(address_sanitizer)
#else
#define ULNA_CHECKS_ADDRESSES 0
#endif

#if ULNA_CHECKS_ADDRESSES
#include <sanitizer/asan_interface.h>
#define ULNA_POISON(memory, size) __asan_poison_memory_region(memory, size)
#define ULNA_UNPOISON(memory, size) __asan_unpoison_memory_region(memory, size)
#else
#define ULNA_POISON(memory, size) ((void)0)
#define ULNA_UNPOISON(memory, size) ((void)0)
#endif

#endif

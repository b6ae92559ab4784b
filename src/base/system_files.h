/* Reading the small files in which Linux describes the machine. */
#ifndef ULNA_BASE_SYSTEM_FILES_H
#define ULNA_BASE_SYSTEM_FILES_H

/* A file's first two numbers; 0 for any that is missing, or is a word such as "max". */
void ulna_read_numbers(const char *folder, const char *name, long long numbers[2]);

#endif

/* Making and printing JSON. */
#ifndef ULNA_CLI_JSON_H
#define ULNA_CLI_JSON_H

#include <glib.h>
#include <jansson.h>
#include <ulna/ulna.h>

/* Names and paths are any bytes, and JSON holds only Unicode. null gives null. */
json_t *ulna_cli_json_text(const char *bytes);

/* JSON has no NaN or infinity, so those are null. */
json_t *ulna_cli_json_real(double number);
json_t *ulna_cli_json_count(uint64_t count);

/* A tensor's name, type, shape and quantisation. What is open in a shape is null. */
json_t *ulna_cli_json_tensor(const ulna_tensor *tensor);

/* Adds an empty list to an object, and lends it. */
json_t *ulna_cli_json_list(json_t *object, const char *key);

void ulna_cli_json_print(const json_t *value);
bool ulna_cli_json_save(const json_t *value, const char *path, GError **error);

#endif

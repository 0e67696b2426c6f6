/* Checks and sample files for the C and C++ tests, which run in an empty folder. */
#ifndef SUPPORT_H
#define SUPPORT_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zarrweave.h>

static int failures;
static zw_error *err;

static inline void expect_at(bool holds, const char *what, int line) {
  if (!holds) failures++, fprintf(stderr, "line %d: %s\n", line, what);
}

/* A success clears `err`. A failure sets it, with its status and one line that contains `words`. */
static inline void status_at(zw_status found, zw_status expected, const char *words, int line) {
  const char *message = zw_error_message(err);
  if (found != expected || zw_error_status(err) != found || !strstr(message, words) || strchr(message, '\n') ||
      (found == ZW_OK) != (*message == 0)) {
    failures++, fprintf(stderr, "line %d: status %d, not %d: %s\n", line, (int)found, (int)expected, message);
  }
  zw_error_free(err);
  err = NULL;
}

#define EXPECT(...) expect_at((__VA_ARGS__), #__VA_ARGS__, __LINE__)
#define OK(function, ...) status_at(function(__VA_ARGS__, &err), ZW_OK, "", __LINE__)
#define FAILS(status, words, function, ...) status_at(function(__VA_ARGS__, &err), status, words, __LINE__)

#define U64(...) ((const uint64_t[]){__VA_ARGS__})
#define I64(...) ((const int64_t[]){__VA_ARGS__})
#define HOLDS(type, values, ...) \
  EXPECT(!memcmp(values, (const type[]){__VA_ARGS__}, sizeof((const type[]){__VA_ARGS__})))

static inline void write_file(const char *name, const void *bytes, size_t len) {
  FILE *file = fopen(name, "wb");
  if (!file || fwrite(bytes, 1, len, file) != len || fclose(file)) abort();
}

#define GRID_METADATA "{\"zarr_format\": 2, \"shape\": [4, 3], \"chunks\": [2, 3], \"dtype\": \"<i2\"}"

/* grid.bin holds the int16 values 0 to 11.
 *
 * grid    4 by 3, those values, in two chunks
 * packed  6 by 3, scaled by 0.5: the first chunk of grid, an inline chunk that ends with the marker, a missing one
 * words   two strings
 */
static const char SAMPLE[] =
    "{\".zgroup\": {\"zarr_format\": 2}, \".zattrs\": {\"title\": \"sample\", \"range\": [0.5, 2]},"
    " \"grid/.zarray\": " GRID_METADATA
    ", \"grid/.zattrs\": {\"_ARRAY_DIMENSIONS\": [\"y\", \"x\"]},"
    " \"grid/0.0\": [\"grid.bin\", 0, 12], \"grid/1.0\": [\"grid.bin\", 12, 12],"
    " \"packed/.zarray\": {\"zarr_format\": 2, \"shape\": [6, 3], \"chunks\": [2, 3], \"dtype\": \"<i2\", "
    "\"fill_value\": -1},"
    " \"packed/.zattrs\": {\"_ARRAY_DIMENSIONS\": [\"t\", \"x\"], \"scale_factor\": 0.5},"
    " \"packed/0.0\": [\"grid.bin\", 0, 12], \"packed/1.0\": \"base64:AQACAAMABAAFAP//\","
    " \"words/.zarray\": {\"zarr_format\": 2, \"shape\": [2], \"chunks\": [2], \"dtype\": \"|O\","
    "                     \"filters\": [{\"id\": \"vlen-utf8\"}]},"
    " \"words/.zattrs\": {\"_ARRAY_DIMENSIONS\": [\"word\"]}, \"words/0\": \"base64:AgAAAAIAAADDqQAAAAA=\"}";

static const int16_t GRID_VALUES[12] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11};

static inline void write_sample(void) {
  write_file("grid.bin", GRID_VALUES, sizeof GRID_VALUES);
  write_file("sample.json", SAMPLE, strlen(SAMPLE));
}

#endif

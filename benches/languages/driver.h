/* What the drivers for zarrweave's C API and for GDAL share. run.py describes the arguments and the protocol. */
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { MAX_DIMS = 32, MAX_THREADS = 64 };

/* What one read gave. `owner`, if there is one, holds the data. */
typedef struct {
  void *data, *owner;
  size_t len;
} values;

static const char *operation, *location, *name, *argument;
static size_t threads, ndim, number_count, key_count = 1;
static int64_t *numbers;
static values *results;

/* Each driver defines these, and exits if one fails. `prepare` runs before every round, and sets `ndim`. */
static void load(void);
static void prepare(void);
static values perform(size_t key, size_t thread);
static void release(values result, FILE *dump);

static bool is(const char *wanted) { return !strcmp(operation, wanted); }

/* Unpacks one key of slices, and gives its number of elements. */
static size_t slices(size_t key, uint64_t *start, uint64_t *count, int64_t *step) {
  size_t elements = 1;
  for (size_t axis = 0; axis < ndim; axis++) {
    const int64_t *slice = numbers + 3 * (key * ndim + axis);
    start[axis] = slice[0], count[axis] = slice[1], step[axis] = slice[2];
    elements *= count[axis];
  }
  return elements;
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec / 1e9;
}

static void read_numbers(void) {
  FILE *file = fopen(argument, "rb");
  if (!file || fseek(file, 0, SEEK_END)) exit(EXIT_FAILURE);
  size_t len = ftell(file);
  rewind(file);
  number_count = fread(numbers = malloc(len), sizeof *numbers, len / sizeof *numbers, file);
  fclose(file);
}

static void *work(void *thread) {
  for (size_t key = (size_t)thread; key < key_count; key += threads) results[key] = perform(key, (size_t)thread);
  return NULL;
}

int main(int argc, char **argv) {
  load();
  if (argc != 6) return EXIT_SUCCESS;
  operation = argv[1], location = argv[2], name = argv[3], argument = argv[4], threads = atoi(argv[5]);
  if (threads > MAX_THREADS) return EXIT_FAILURE;
  if (!is("save")) read_numbers();
  prepare();
  if (is("slices")) key_count = number_count / (3 * ndim);
  results = calloc(key_count, sizeof *results);

  for (char line[4096]; fgets(line, sizeof line, stdin);) {
    pthread_t workers[MAX_THREADS];
    double start = now();
    for (size_t n = 1; n < threads; n++) pthread_create(&workers[n], NULL, work, (void *)n);
    work(0);
    for (size_t n = 1; n < threads; n++) pthread_join(workers[n], NULL);
    double seconds = now() - start;

    FILE *dump = *line == '\n' ? NULL : fopen(strtok(line, "\n"), "wb");
    for (size_t key = 0; key < key_count; key++) release(results[key], dump);
    if (dump) fclose(dump);
    prepare();
    printf("%.9f\n", seconds);
    fflush(stdout);
  }
}

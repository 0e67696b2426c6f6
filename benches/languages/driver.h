/* What the C programs share. Each takes LOCATION ARRAY ROUNDS, and prints the median seconds of a whole-array read. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static int ascending(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Times `read`, which fills a new buffer of `len` bytes and says whether it could. */
static int report(int rounds, size_t len, int (*read)(void *out, size_t len)) {
  if (rounds < 1) return EXIT_FAILURE;
  double seconds[rounds];
  for (int round = 0; round < rounds; round++) {
    double start = now();
    void *out = malloc(len);
    if (!out || !read(out, len)) return EXIT_FAILURE;
    seconds[round] = now() - start;
    free(out);
  }
  qsort(seconds, (size_t)rounds, sizeof *seconds, ascending);
  printf("%.6f\n", seconds[rounds / 2]);
  return EXIT_SUCCESS;
}

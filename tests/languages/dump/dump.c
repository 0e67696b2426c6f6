#include <stdio.h>
#include <stdlib.h>
#include <zarrweave.h>

static zw_error *err;

static bool dump(const zw_node *temp, const uint64_t *start, const uint64_t *count, const int64_t *step, FILE *file) {
  size_t len = count[0] * count[1] * count[2];
  float *values = malloc(len * sizeof *values);
  bool ok = !zw_array_read(temp, start, count, step, 3, values, len * sizeof *values, &err);
  for (size_t i = 0; ok && i < len; i++) ok = fwrite(&(double){values[i]}, sizeof(double), 1, file);
  free(values);
  return ok;
}

int main(int argc, char **argv) {
  zw_node *root, *stored, *temp;
  uint64_t n[3];
  FILE *file = argc == 3 ? fopen(argv[2], "wb") : NULL;
  bool ok =
      file && !zw_open(argv[1], NULL, &root, &err) && !zw_node_child(root, "temp", &stored, &err) &&
      !zw_array_unpacked(stored, &temp, &err) && !zw_array_shape(temp, n, 3, NULL, &err) &&
      dump(temp, (uint64_t[]){0, 0, 0}, n, NULL, file) &&
      dump(temp, (uint64_t[]){n[0] - 1, 3, 1}, (uint64_t[]){(n[0] + 6) / 7, 1, n[2] / 2}, (int64_t[]){-7, 1, 2}, file);
  fputs(zw_error_message(err), stderr);
  return !ok;
}

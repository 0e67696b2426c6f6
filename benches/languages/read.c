#include <zarrweave.h>

#include "timing.h"

static zw_node *root, *array;
static zw_error *err;
static uint64_t start[ZW_MAX_DIMS], shape[ZW_MAX_DIMS];
static size_t ndim;

static int read_whole(void *out, size_t len) { return !zw_array_read(array, start, shape, NULL, ndim, out, len, &err); }

int main(int argc, char **argv) {
  zw_dtype dtype;
  size_t len;
  int status = EXIT_FAILURE;
  if (argc == 4 && !zw_open(argv[1], NULL, &root, &err) && !zw_node_child(root, argv[2], &array, &err) &&
      !zw_array_shape(array, shape, ZW_MAX_DIMS, &ndim, &err) && !zw_array_dtype(array, &dtype, &len, &err)) {
    for (size_t axis = 0; axis < ndim; axis++) len *= shape[axis];
    status = report(atoi(argv[3]), len, read_whole);
  }
  if (status) fprintf(stderr, "%s\n", err ? zw_error_message(err) : "usage: read LOCATION ARRAY ROUNDS");
  return status;
}

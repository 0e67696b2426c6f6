/* Prints the mean of an array's unpacked values, leaving out the missing ones: mean LOCATION ARRAY */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <zarrweave.h>

int main(int argc, char **argv) {
  if (argc != 3) {
    fputs("usage: mean LOCATION ARRAY\n", stderr);
    return 2;
  }
  zw_node *root = NULL, *stored = NULL, *array = NULL;
  zw_error *err = NULL;
  void *values = NULL;
  int status = EXIT_FAILURE;

  uint64_t start[ZW_MAX_DIMS] = {0}, shape[ZW_MAX_DIMS];
  size_t ndim, item_size, count = 1;
  zw_dtype dtype;
  if (zw_open(argv[1], NULL, &root, &err) || zw_node_child(root, argv[2], &stored, &err) ||
      zw_array_unpacked(stored, &array, &err) || zw_array_shape(array, shape, ZW_MAX_DIMS, &ndim, &err) ||
      zw_array_dtype(array, &dtype, &item_size, &err)) {
    goto done;
  }
  if (dtype != ZW_FLOAT32 && dtype != ZW_FLOAT64) {
    fputs("the array does not hold floats\n", stderr);
    goto done;
  }
  for (size_t axis = 0; axis < ndim; axis++) count *= shape[axis];

  /* If memory runs out, the read reports the NULL. */
  values = calloc(count, item_size);
  if (zw_array_read(array, start, shape, NULL, ndim, values, count * item_size, &err)) goto done;

  double sum = 0, present = 0;
  for (size_t i = 0; i < count; i++) {
    double value = dtype == ZW_FLOAT32 ? ((float *)values)[i] : ((double *)values)[i];
    if (!isnan(value)) sum += value, present++;
  }
  printf("%.6f\n", sum / present);
  status = EXIT_SUCCESS;

done:
  if (err) fprintf(stderr, "%s\n", zw_error_message(err));
  free(values);
  zw_error_free(err);
  zw_node_free(array);
  zw_node_free(stored);
  zw_node_free(root);
  return status;
}

/* The C driver. */
#include <zarrweave.h>

#include "driver.h"

#define CHECK(function, ...)                                                                           \
  do {                                                                                                 \
    zw_error *err;                                                                                     \
    if (function(__VA_ARGS__, &err)) fprintf(stderr, "%s\n", zw_error_message(err)), exit(EXIT_FAILURE); \
  } while (0)

static zw_node *root, *array;
static uint64_t shape[MAX_DIMS];
static zw_dtype dtype;
static size_t item_size;
static uint8_t *mask;

static void open_array(zw_node **group, zw_node **member) {
  CHECK(zw_open, location, NULL, group);
  CHECK(zw_node_child, *group, name, member);
}

static void load(void) {
  if (zw_abi_version() != ZW_ABI_VERSION) exit(EXIT_FAILURE);
}

static void prepare(void) {
  if (array) return;
  open_array(&root, &array);
  CHECK(zw_array_shape, array, shape, MAX_DIMS, &ndim);
  CHECK(zw_array_dtype, array, &dtype, &item_size);
  if (!is("mask")) return;
  size_t size = 1;
  for (size_t axis = 0; axis < ndim; axis++) size *= shape[axis];
  mask = calloc(size, 1);
  for (size_t i = 0; i < number_count; i++) mask[numbers[i]] = 1;
}

static values read_slices(const zw_node *from, size_t key) {
  uint64_t start[MAX_DIMS], count[MAX_DIMS];
  int64_t step[MAX_DIMS];
  size_t len = slices(key, start, count, step) * item_size;
  if (dtype == ZW_STRING) {
    zw_selection *selection;
    zw_strings *text;
    CHECK(zw_selection_strided, shape, start, count, step, ndim, &selection);
    CHECK(zw_array_read_strings, from, (const zw_selection *[]){selection}, 1, NULL, &text);
    zw_selection_free(selection);
    return (values){(void *)text->data, text, text->offsets[text->count]};
  }
  values out = {malloc(len), NULL, len};
  CHECK(zw_array_read, from, start, count, step, ndim, out.data, len);
  return out;
}

static values read_listed(void) {
  size_t lists = is("points") ? ndim : 1, len = item_size, out_ndim;
  uint64_t count = number_count / lists, out_shape[MAX_DIMS];
  zw_index indices[MAX_DIMS];
  for (size_t n = 0; n < lists; n++) {
    indices[n] = mask ? (zw_index){.kind = ZW_INDEX_MASK, .values = mask, .shape = shape, .ndim = ndim}
                      : (zw_index){.kind = ZW_INDEX_ARRAY, .values = numbers + n * count, .shape = &count, .ndim = 1};
  }
  zw_selection *selection;
  CHECK(zw_selection_new, shape, ndim, indices, lists, ZW_INDEXING_NUMPY, &selection);
  CHECK(zw_selection_shape, selection, out_shape, MAX_DIMS, &out_ndim);
  for (size_t axis = 0; axis < out_ndim; axis++) len *= out_shape[axis];
  values out = {malloc(len), NULL, len};
  CHECK(zw_array_read_selection, array, selection, out.data, len, NULL);
  zw_selection_free(selection);
  return out;
}

static values perform(size_t key, size_t thread) {
  if (is("slices")) return read_slices(array, key);
  if (is("save")) {
    CHECK(zw_node_save, root, argument, "{\"overwrite\": true}");
    return (values){0};
  }
  if (!is("open")) return read_listed();
  zw_node *group, *member;
  open_array(&group, &member);
  values out = read_slices(member, key);
  zw_node_free(member), zw_node_free(group);
  return out;
}

static void release(values result, FILE *dump) {
  if (dump && result.len) fwrite(result.data, 1, result.len, dump);
  if (result.owner) zw_strings_free(result.owner);
  else free(result.data);
}

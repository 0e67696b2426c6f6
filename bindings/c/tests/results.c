/* Each area of the header gives the right answers. */
#include <math.h>
#include <pthread.h>

#include "support.h"

static zw_node *root, *grid, *packed;
static uint64_t numbers[8];
static int16_t values[48];

#define AT(i) {.kind = ZW_INDEX_AT, .start = i}
#define SLICE(from, to, by) {.kind = ZW_INDEX_SLICE, .start = from, .stop = to, .step = by}
#define PAIR(a, b) {.kind = ZW_INDEX_ARRAY, .values = I64(a, b), .shape = U64(2), .ndim = 1}
#define NODES(...) ((const zw_node *[]){__VA_ARGS__})

static zw_selection *selected(const uint64_t *shape, zw_index first, zw_index second, uint32_t indexing) {
  zw_selection *selection;
  OK(zw_selection_new, shape, 2, (zw_index[]){first, second}, 2, indexing, &selection);
  return selection;
}
#define SELECT(shape, first, second, indexing) selected(shape, (zw_index)first, (zw_index)second, indexing)

/* These helpers release what they are given. */

static bool lists(zw_strings *list, const char *joined_by_commas) {
  char text[256] = "";
  for (size_t i = 0; i < list->count; i++) strcat(strcat(text, i ? "," : ""), list->data + list->offsets[i]);
  zw_strings_free(list);
  return !strcmp(text, joined_by_commas);
}

static bool mentions(zw_buffer *text, const char *words) {
  bool found = strlen((const char *)text->data) == text->len && strstr((const char *)text->data, words);
  zw_buffer_free(text);
  return found;
}

static void *read_all(zw_node *array, void *out) {
  uint64_t start[ZW_MAX_DIMS] = {0}, shape[ZW_MAX_DIMS];
  size_t ndim, len;
  zw_dtype dtype;
  OK(zw_array_shape, array, shape, ZW_MAX_DIMS, &ndim);
  OK(zw_array_dtype, array, &dtype, &len);
  for (size_t axis = 0; axis < ndim; axis++) len *= shape[axis];
  memset(out, 0x55, len);
  OK(zw_array_read, array, start, shape, NULL, ndim, out, len);
  zw_node_free(array);
  return out;
}

static bool reads_as_grid(zw_node *array) { return !memcmp(read_all(array, values), GRID_VALUES, sizeof GRID_VALUES); }

static zw_node *member(zw_node *group, const char *name) {
  zw_node *child;
  OK(zw_node_child, group, name, &child);
  zw_node_free(group);
  return child;
}

static void metadata(void) {
  zw_strings *names;
  zw_buffer *buffer;
  zw_node *node;
  zw_dtype dtype;
  size_t ndim, item_size;
  double range[2];
  EXPECT(zw_abi_version() == ZW_ABI_VERSION && strchr(zw_version(), '.'));
  EXPECT(zw_node_is_array(grid) && !zw_node_is_array(root));
  OK(zw_group_names, root, &names);
  OK(zw_strings_pad, names, 6, values, 18);
  EXPECT(!memcmp(values, "grid\0\0packedwords\0", 18));
  EXPECT(lists(names, "grid,packed,words"));
  OK(zw_array_dims, grid, &names);
  EXPECT(lists(names, "y,x"));
  OK(zw_array_shape, packed, numbers, 8, &ndim);
  OK(zw_array_dtype, packed, &dtype, &item_size);
  EXPECT(ndim == 2 && numbers[0] == 6 && numbers[1] == 3 && dtype == ZW_INT16 && item_size == 2);
  OK(zw_array_dtype_name, packed, &buffer);
  EXPECT(mentions(buffer, "int16"));
  OK(zw_array_fill, packed, &buffer);
  EXPECT(buffer->len == 2 && buffer->data[0] == 0xff && buffer->data[1] == 0xff);
  zw_buffer_free(buffer);
  OK(zw_node_describe, packed, &buffer);
  EXPECT(mentions(buffer, "scale_factor"));
  OK(zw_node_attribute_names, root, &names);
  EXPECT(lists(names, "title,range"));
  OK(zw_node_attribute, root, "range", &node);
  HOLDS(double, read_all(node, range), 0.5, 2);
  FAILS(ZW_ERROR_KEY, "absent", zw_node_attribute, root, "absent", &node);
  FAILS(ZW_ERROR_KEY, "absent", zw_node_child, root, "absent", &node);
}

static bool refuse(void *calls, uint64_t done, uint64_t total) {
  *(int *)calls += done <= total && total == 12;
  return false;
}

static void reads(void) {
  OK(zw_array_read, grid, U64(3, 0), U64(2, 2), I64(-2, 2), 2, values, 8);
  HOLDS(int16_t, values, 9, 11, 3, 5);
  OK(zw_array_read, grid, U64(0, 0), U64(0, 3), NULL, 2, NULL, 0);

  zw_selection *outer = SELECT(U64(4, 3), PAIR(3, 0), PAIR(2, -2), ZW_INDEXING_OUTER);
  zw_selection *points = SELECT(U64(4, 3), PAIR(3, 0), PAIR(2, -2), ZW_INDEXING_POINTS);
  zw_index mask = {.kind = ZW_INDEX_MASK, .values = (uint8_t[]){0, 1, 0, 1}, .shape = U64(4), .ndim = 1};
  zw_selection *masked = selected(U64(4, 3), mask, (zw_index)AT(-1), ZW_INDEXING_NUMPY);
  OK(zw_array_read_selection, grid, masked, values, 4, NULL);
  HOLDS(int16_t, values, 5, 11);
  OK(zw_array_read_batch, grid, (const zw_selection *[]){outer, points}, (void *[]){values, values + 4},
     (size_t[]){8, 4}, 2, NULL);
  HOLDS(int16_t, values, 11, 10, 2, 1, 11, 1);

  zw_node *node;
  OK(zw_array_view, grid, outer, &node);
  HOLDS(int16_t, read_all(node, values), 11, 10, 2, 1);
  OK(zw_array_loaded, grid, &node);
  EXPECT(reads_as_grid(node));
  double unpacked[18];
  OK(zw_array_unpacked, packed, &node);
  read_all(node, unpacked);
  EXPECT(unpacked[5] == 2.5 && unpacked[6] == 0.5 && isnan(unpacked[11]) && isnan(unpacked[17]));

  zw_selection *backwards;
  zw_strings *words;
  OK(zw_node_child, root, "words", &node);
  OK(zw_selection_strided, U64(2), U64(1), U64(2), I64(-1), 1, &backwards);
  OK(zw_array_read_strings, node, (const zw_selection *[]){backwards}, 1, NULL, &words);
  HOLDS(uint64_t, words->offsets, 0, 1, 4);
  EXPECT(lists(words, ",\xc3\xa9"));

  int calls = 0;
  zw_progress progress = {refuse, &calls, 0};
  FAILS(ZW_ERROR_CANCELLED, "", zw_array_read_watched, grid, U64(0, 0), U64(4, 3), NULL, 2, values, 24, &progress);
  EXPECT(calls == 1);

  zw_node_free(node);
  zw_selection_free(backwards);
  zw_selection_free(masked);
  zw_selection_free(points);
  zw_selection_free(outer);
}

/* An array of two elements of `dtype`. */
static zw_node *pair(const char *dtype, const char *base64) {
  char references[200];
  zw_node *array;
  int len = sprintf(references,
                    "{\".zarray\": {\"zarr_format\": 2, \"shape\": [2], \"chunks\": [2], \"dtype\": \"%s\"},"
                    " \"0\": \"base64:%s\"}",
                    dtype, base64);
  OK(zw_open_references, references, (size_t)len, NULL, &array);
  return array;
}

static void widened_reads(void) {
  zw_node *shorts = pair(">i2", "//0BAA=="), *flags = pair("|b1", "AAI="), *halves = pair("<f2", "AMEAfg==");
  zw_selection *both;
  int32_t integers[2];
  double doubles[2], nan = -99;
  OK(zw_selection_new, U64(2), 1, NULL, 0, ZW_INDEXING_NUMPY, &both);
  OK(zw_array_read_as, shorts, both, ZW_INT32, NULL, integers, sizeof integers, NULL);
  HOLDS(int32_t, integers, -3, 256);
  OK(zw_array_read_as, flags, both, ZW_INT32, NULL, integers, sizeof integers, NULL);
  HOLDS(int32_t, integers, 0, 1);
  OK(zw_array_read_as, halves, both, ZW_FLOAT64, NULL, doubles, sizeof doubles, NULL);
  EXPECT(doubles[0] == -2.5 && isnan(doubles[1]));
  OK(zw_array_read_as, halves, both, ZW_FLOAT64, &nan, doubles, sizeof doubles, NULL);
  HOLDS(double, doubles, -2.5, -99);

  FAILS(ZW_ERROR_ARGUMENT, "", zw_array_read_as, shorts, both, ZW_UINT32, NULL, integers, sizeof integers, NULL);
  FAILS(ZW_ERROR_ARGUMENT, "", zw_array_read_as, shorts, both, ZW_INT8, NULL, integers, 2, NULL);
  FAILS(ZW_ERROR_ARGUMENT, "", zw_array_read_as, halves, both, ZW_INT32, NULL, integers, sizeof integers, NULL);
  FAILS(ZW_ERROR_ARGUMENT, "", zw_array_read_as, shorts, both, 99, NULL, integers, sizeof integers, NULL);
  zw_selection_free(both);
  zw_node_free(shorts), zw_node_free(flags), zw_node_free(halves);
}

static void padded_text(void) {
  zw_node *bytes = pair("|S3", "YQAAeHl6"), *text = pair("<U2", "6QAAAA3zAQAAAAAAAAAAAA==");
  zw_node *invalid = pair("<U1", "YQAAAP////8=");
  zw_selection *both;
  zw_strings *items;
  OK(zw_selection_new, U64(2), 1, NULL, 0, ZW_INDEXING_NUMPY, &both);
  const zw_selection *one = both;
  OK(zw_array_read_strings, bytes, &one, 1, NULL, &items);
  HOLDS(uint64_t, items->offsets, 0, 2, 6);
  EXPECT(lists(items, "a,xyz"));
  OK(zw_array_read_strings, text, &one, 1, NULL, &items);
  HOLDS(uint64_t, items->offsets, 0, 7, 8);
  EXPECT(lists(items, "\xc3\xa9\xf0\x9f\x8c\x8d,"));
  FAILS(ZW_ERROR_CHUNK, "", zw_array_read_strings, invalid, &one, 1, NULL, &items);
  zw_selection_free(both);
  zw_node_free(bytes), zw_node_free(text), zw_node_free(invalid);
}

static void *read_often(void *right) {
  for (int round = 0; round < 20; round++) {
    int16_t own[12];
    *(int *)right += !zw_array_read(grid, U64(0, 0), U64(4, 3), NULL, 2, own, sizeof own, NULL) &&
                     !memcmp(own, GRID_VALUES, sizeof own);
  }
  return NULL;
}

static void threads(void) {
  pthread_t readers[4];
  int right[4] = {0};
  for (int i = 0; i < 4; i++) EXPECT(!pthread_create(readers + i, NULL, read_often, right + i));
  for (int i = 0; i < 4; i++) EXPECT(!pthread_join(readers[i], NULL) && right[i] == 20);
}

static void joins(void) {
  zw_node *node, *part;
  zw_plan *plan;
  size_t number;
  double mixed[30];
  OK(zw_concat, NODES(grid, grid), 2, 0, "x", 0, &node);
  HOLDS(int16_t, read_all(node, values), 0, 1, 2, 0, 1, 2, 3);
  OK(zw_stack, NODES(grid, grid), 2, -1, NULL, 0, &node);
  HOLDS(int16_t, read_all(node, values), 0, 0, 1, 1, 2, 2);
  OK(zw_block, NODES(grid), 1, "[[0, 0], [0, 0]]", NULL, 0, 0, &node);
  HOLDS(int16_t, (int16_t *)read_all(node, values) + 21, 9, 10, 11, 0, 1, 2, 0);
  FAILS(ZW_ERROR_CONCAT, "", zw_concat, NODES(grid, packed), 2, 1, NULL, 0, &node);

  zw_node *unnamed;
  zw_manifest *manifest;
  OK(zw_array_manifest, grid, &manifest);
  OK(zw_array_from_manifest, manifest, GRID_METADATA, &unnamed);
  OK(zw_concat, NODES(packed, unnamed), 2, 0, NULL, 0, &node);
  OK(zw_array_part_count, node, &number);
  EXPECT(number == 2);
  OK(zw_array_locate, node, -1, &number, numbers);
  EXPECT(number == 1 && numbers[0] == 3);
  OK(zw_array_part, node, 1, &part);
  EXPECT(reads_as_grid(part));
  zw_selection *seam = SELECT(U64(10, 3), SLICE(5, 7, 1), AT(0), ZW_INDEXING_NUMPY);
  OK(zw_array_split, node, seam, &plan);
  EXPECT(zw_plan_len(plan) == 2);
  OK(zw_plan_part, plan, 1, &part);
  EXPECT(reads_as_grid(part));
  zw_plan_free(plan);
  FAILS(ZW_ERROR_ARGUMENT, "", zw_array_split_write, node, seam, &plan);
  read_all(node, mixed);
  EXPECT(mixed[1] == 0.5 && isnan(mixed[17]) && mixed[29] == 11);
  zw_selection_free(seam);
  zw_node_free(unnamed);
  zw_manifest_free(manifest);
}

static void manifests(void) {
  zw_manifest *manifest, *made, *twice;
  zw_references *table;
  zw_counts counts;
  bool equal;
  uint8_t flags[3];
  OK(zw_array_manifest, packed, &manifest);
  OK(zw_manifest_lookup, manifest, U64(2, 0, 1, 0, 0, 0), 3, 2, &table);
  HOLDS(uint32_t, table->location_ids, ZW_MISSING, ZW_INLINE, 0);
  EXPECT(strstr(table->locations, "grid.bin") && table->offsets[2] == 0 && table->lengths[2] == 12);
  HOLDS(int16_t, table->inline_data + table->offsets[1], 1, 2, 3, 4, 5, -1);
  zw_references_free(table);
  FAILS(ZW_ERROR_INDEX, "", zw_manifest_lookup, manifest, U64(3, 0), 1, 2, &table);

  OK(zw_manifest_export, manifest, false, &table);
  OK(zw_manifest_new, U64(3, 1), 2, table, NULL, &made);
  OK(zw_manifest_equal, manifest, made, &equal);
  EXPECT(table->count == 2 && equal);
  zw_references_free(table);
  zw_manifest_free(made);

  zw_selection *flipped = SELECT(U64(3, 1), SLICE(ZW_OMITTED, ZW_OMITTED, -1), SLICE(0, 1, 1), ZW_INDEXING_OUTER);
  OK(zw_manifest_select, manifest, flipped, &made);
  OK(zw_manifest_equal_chunks, manifest, made, flags, 3);
  HOLDS(uint8_t, flags, 0, 1, 0);
  zw_selection_free(flipped);
  zw_manifest_free(made);

  OK(zw_manifest_concat, (const zw_manifest *[]){manifest, manifest}, 2, 1, false, &twice);
  OK(zw_manifest_broadcast, manifest, U64(3, 2), 2, &made);
  OK(zw_manifest_equal, twice, made, &equal);
  OK(zw_manifest_counts, twice, &counts);
  EXPECT(equal && counts.virtual_chunks == 2 && counts.inline_chunks == 2 && counts.missing_chunks == 2);
  EXPECT(counts.virtual_bytes == 24 && counts.inline_bytes == 24);
  zw_manifest_free(twice);
  zw_manifest_free(made);
  zw_manifest_free(manifest);
}

static void grids_and_plans(void) {
  zw_grid *uneven, *longer;
  zw_plan *plan;
  zw_piece *piece;
  zw_buffer *buffer;
  bool aligned;
  OK(zw_grid_new, U64(10, 4), 2, "[[3, 3, 4], 2]", NULL, &uneven);
  OK(zw_grid_chunk_of, uneven, false, I64(6, 1, -5, -1), 2, 2, numbers);
  HOLDS(uint64_t, numbers, 2, 0, 1, 1);
  OK(zw_grid_region, uneven, false, U64(2, 1), 2, numbers, numbers + 2);
  HOLDS(uint64_t, numbers, 6, 2, 10, 4);
  OK(zw_grid_runs, uneven, false, 0, false, &buffer);
  HOLDS(uint64_t, buffer->data, 3, 2, 4, 1);
  zw_buffer_free(buffer);
  OK(zw_grid_metadata, uneven, false, &buffer);
  EXPECT(mentions(buffer, "rectilinear"));
  OK(zw_grid_resize, uneven, U64(15, 5), 2, NULL, &longer);
  OK(zw_grid_shape, longer, false, numbers, 8, NULL);
  HOLDS(uint64_t, numbers, 4, 3);

  zw_selection *selection = SELECT(U64(10, 4), SLICE(2, 6, 1), SLICE(2, 4, 1), ZW_INDEXING_NUMPY);
  OK(zw_grid_is_aligned, uneven, selection, &aligned);
  OK(zw_grid_plan, uneven, false, (const zw_selection *[]){selection}, 1, &plan);
  OK(zw_plan_coords, plan, numbers, 4);
  HOLDS(uint64_t, numbers, 0, 1, 1, 1);
  OK(zw_plan_shape, plan, numbers, 8, NULL);
  HOLDS(uint64_t, numbers, 2, 1);
  OK(zw_plan_piece, plan, 1, &piece);
  EXPECT(!aligned && piece->is_complete && piece->pick_count == 2 && piece->picks[0].count == 3);
  EXPECT(piece->picks[0].start == 0 && piece->picks[0].out_start == 1);
  zw_piece_free(piece);
  FAILS(ZW_ERROR_INDEX, "", zw_plan_piece, plan, 2, &piece);
  zw_plan_free(plan);
  zw_selection_free(selection);

  selection = SELECT(U64(4, 3), AT(3), SLICE(1, 3, 1), ZW_INDEXING_NUMPY);
  OK(zw_array_plan, grid, selection, false, &plan);
  OK(zw_plan_piece, plan, 0, &piece);
  zw_plan_free(plan);
  EXPECT(strstr(piece->location, "grid.bin") && piece->range_count == 1);
  EXPECT(piece->ranges[0] >= 12 && piece->ranges[0] <= 20 && piece->ranges[1] == 24);
  zw_piece_free(piece);
  zw_selection_free(selection);
  zw_grid_free(longer);
  zw_grid_free(uneven);
}

static void windows_over_a_source(void) {
  zw_source *source;
  zw_windows *windows;
  zw_selection *selection = SELECT(U64(4, 3), SLICE(3, 0, -2), SLICE(1, 3, 1), ZW_INDEXING_NUMPY);
  OK(zw_source_open, "grid.bin", NULL, &source);
  OK(zw_windows_new, selection, "<i2", NULL, 0, &windows);
  EXPECT(zw_windows_count(windows) == 2);
  OK(zw_windows_ranges, windows, numbers, 4);
  HOLDS(uint64_t, numbers, 8, 12, 20, 24);
  char bytes[4];
  for (size_t n = 2; n-- > 0;) {
    OK(zw_source_read, source, numbers[2 * n], bytes, 4);
    OK(zw_windows_place, windows, n, bytes, 4, values, 8);
  }
  HOLDS(int16_t, values, 10, 11, 4, 5);
  FAILS(ZW_ERROR_INDEX, "", zw_windows_place, windows, 2, bytes, 4, values, 8);
  FAILS(ZW_ERROR_SOURCE, "grid.bin", zw_source_read, source, 22, bytes, 4);
  zw_windows_free(windows);
  zw_source_free(source);
  zw_selection_free(selection);
}

static void store(void) {
  zw_store *view;
  zw_buffer *value;
  zw_strings *keys;
  int64_t size;
  OK(zw_store_new, root, &view);
  OK(zw_store_get, view, "grid/c/1/0", -4, ZW_OMITTED, &value);
  HOLDS(int16_t, value->data, 10, 11);
  zw_buffer_free(value);
  OK(zw_store_get, view, "absent", 0, ZW_OMITTED, &value);
  OK(zw_store_size, view, "grid/c/1/0", &size);
  EXPECT(!value && size == 12);
  OK(zw_store_list, view, "grid/c", true, &keys);
  EXPECT(lists(keys, "grid/c/0/0,grid/c/1/0"));
  zw_store_free(view);
}

/* This changes grid.bin, so it comes last. */
static void saving_and_failures(void) {
  zw_node *node, *stamped;
  zw_buffer *buffer;
  const char *names[] = {"saved.zw", "saved.json", "saved.json.zst", "saved.parq"};
  for (size_t i = 0; i < 4; i++) {
    OK(zw_node_save, root, names[i], NULL);
    OK(zw_open, names[i], NULL, &node);
    EXPECT(reads_as_grid(member(node, "grid")));
  }
  FAILS(ZW_ERROR_EXISTS, "saved.zw", zw_node_save, root, "saved.zw", NULL);
  FAILS(ZW_ERROR_WRITE, "", zw_node_save, root, "grid.bin/saved.zw", NULL);
  FAILS(ZW_ERROR_NOT_FOUND, "absent.zw", zw_open, "absent.zw", NULL, &node);
  FAILS(ZW_ERROR_FORMAT, "", zw_open_references, SAMPLE, 20, NULL, &node);
  OK(zw_node_to_bytes, grid, false, &buffer);
  OK(zw_node_from_bytes, buffer->data, buffer->len, &node);
  zw_buffer_free(buffer);
  EXPECT(reads_as_grid(node));

  const struct {
    const char *reference;
    zw_status status;
  } faults[] = {{"\"../elsewhere.bin\", 0, 12", ZW_ERROR_ACCESS},
                {"\"absent.bin\", 0, 12", ZW_ERROR_SOURCE},
                {"\"grid.bin\", 0, 5", ZW_ERROR_CHUNK}};
  for (size_t i = 0; i < 3; i++) {
    char text[256];
    sprintf(text, "{\".zarray\": %s, \"0.0\": [%s]}", GRID_METADATA, faults[i].reference);
    OK(zw_open_references, text, strlen(text), NULL, &node);
    FAILS(faults[i].status, ".bin", zw_array_read, node, U64(0, 0), U64(4, 3), NULL, 2, values, 24);
    zw_node_free(node);
  }

  OK(zw_node_stamped, root, &stamped);
  OK(zw_node_save, stamped, "saved.zw", "{\"overwrite\": true}");
  zw_node_free(stamped);
  write_file("grid.bin", SAMPLE, 30);
  OK(zw_open, "saved.zw", NULL, &node);
  node = member(node, "grid");
  FAILS(ZW_ERROR_STALE, "grid.bin", zw_array_read, node, U64(0, 0), U64(4, 3), NULL, 2, values, 24);
  OK(zw_node_check, node, false, &buffer);
  EXPECT(mentions(buffer, "grid.bin"));
  zw_node_free(node);
}

int main(void) {
  write_sample();
  OK(zw_open, "sample.json", NULL, &root);
  OK(zw_node_child, root, "grid", &grid);
  OK(zw_node_child, root, "packed", &packed);
  metadata();
  reads();
  widened_reads();
  padded_text();
  threads();
  joins();
  manifests();
  grids_and_plans();
  windows_over_a_source();
  store();
  saving_and_failures();
  zw_node_free(root);
  zw_node_free(grid);
  zw_node_free(packed);
  return failures != 0;
}

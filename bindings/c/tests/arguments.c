/* Calls every function that can fail with each of its arguments spoiled in turn, and then with none. */
#include "support.h"

/* Which chance to spoil an argument is taken in this call, and how many have come up. */
static int target, chances;
static bool wrong_size;

static bool spoil(bool size) {
  if (chances++ != target) return false;
  wrong_size = size;
  return true;
}

#define PTR(pointer) (spoil(false) ? NULL : (pointer))
#define OPTIONAL_TEXT(text) (spoil(false) ? "\xff\xfe" : (text))
#define TEXT(text) PTR(OPTIONAL_TEXT(text))
#define SHORT(len) (spoil(true) ? (len) - 1 : (len))
#define EXACT(len) (spoil(true) ? (len) + 1 : SHORT(len))
#define LIST(type, item) PTR((type[]){item})

/* Results start as rubbish, which a failure must replace by NULL. */
#define OUT(name) (spoil(false) ? NULL : (out_##name = (void *)&target, &out_##name))
#define KINDS(X) \
  X(buffer)      \
  X(grid) X(manifest) X(node) X(piece) X(plan) X(references) X(selection) X(source) X(store) X(strings) X(windows)
#define DECLARE(name) static zw_##name *out_##name;
KINDS(DECLARE)

static void settle(zw_status status, const char *function, int line) {
  bool spoiled = target < chances;
#define RELEASE(name)                                                                                            \
  if (status == ZW_OK) zw_##name##_free(out_##name);                                                             \
  else if (out_##name) failures++, fprintf(stderr, "%s, chance %d: the result is not NULL\n", function, target); \
  out_##name = NULL;
  KINDS(RELEASE);
  zw_status expected = !spoiled ? ZW_OK : wrong_size && status == ZW_ERROR_INDEX ? status : ZW_ERROR_ARGUMENT;
  status_at(status, expected, "", line);
}

#define SWEEP(function, ...) \
  for (target = 0; target <= chances; target++) chances = 0, settle(function(__VA_ARGS__, &err), #function, __LINE__)

static zw_node *root, *array, *words, *joined, *other;
static zw_selection *all, *all_words, *all_joined, *all_chunks;
static const uint64_t shape[] = {4, 3}, chunks[] = {2, 1}, origin[] = {0, 0};
static uint64_t numbers[8], more[8];
static int16_t values[13];
static size_t count;
static bool flag;

static void nodes(void) {
  zw_buffer *bytes;
  zw_strings *names;
  OK(zw_group_names, root, &names);
  OK(zw_node_to_bytes, root, false, &bytes);
  SWEEP(zw_open, TEXT("sample.json"), OPTIONAL_TEXT("{}"), OUT(node));
  SWEEP(zw_open_references, PTR(SAMPLE), strlen(SAMPLE), OPTIONAL_TEXT("{}"), OUT(node));
  SWEEP(zw_node_clone, PTR(root), OUT(node));
  SWEEP(zw_node_child, PTR(root), TEXT("grid"), OUT(node));
  SWEEP(zw_group_names, PTR(root), OUT(strings));
  SWEEP(zw_group_coordinate_names, PTR(root), OUT(strings));
  SWEEP(zw_group_new, LIST(const char *, TEXT("a")), LIST(const zw_node *, PTR(array)), 1, OPTIONAL_TEXT("{}"),
        OUT(node));
  SWEEP(zw_node_describe, PTR(root), OUT(buffer));
  SWEEP(zw_node_attribute_names, PTR(root), OUT(strings));
  SWEEP(zw_node_attribute, PTR(root), TEXT("title"), OUT(node));
  SWEEP(zw_node_save, PTR(root), TEXT("saved.zw"), OPTIONAL_TEXT("{}"));
  SWEEP(zw_node_to_bytes, PTR(root), false, OUT(buffer));
  SWEEP(zw_node_from_bytes, PTR(bytes->data), bytes->len, OUT(node));
  SWEEP(zw_node_sources, PTR(root), OUT(strings));
  SWEEP(zw_node_rename, PTR(root), LIST(const char *, TEXT("a")), LIST(const char *, TEXT("b")), 1, OUT(node));
  SWEEP(zw_node_check, PTR(root), true, OUT(buffer));
  SWEEP(zw_node_stamped, PTR(root), OUT(node));
  SWEEP(zw_strings_pad, PTR(names), SHORT(6), PTR(values), EXACT(18));
  FAILS(ZW_ERROR_ARGUMENT, "", zw_strings_pad, names, 5, values, 15);
  SWEEP(zw_redact, TEXT("sample.json"), OUT(buffer));
  zw_strings_free(names);
  zw_buffer_free(bytes);
}

static void arrays(void) {
  zw_dtype dtype;
  SWEEP(zw_array_shape, PTR(array), PTR(numbers), SHORT(2), NULL);
  SWEEP(zw_array_dtype, PTR(array), PTR(&dtype), PTR(&count));
  SWEEP(zw_array_dtype_name, PTR(array), OUT(buffer));
  SWEEP(zw_array_dims, PTR(array), OUT(strings));
  SWEEP(zw_array_fill, PTR(array), OUT(buffer));
  SWEEP(zw_array_view, PTR(array), PTR(all), OUT(node));
  SWEEP(zw_array_unpacked, PTR(array), OUT(node));
  SWEEP(zw_array_loaded, PTR(array), OUT(node));
  SWEEP(zw_array_from_folder, TEXT("."), TEXT(GRID_METADATA), OPTIONAL_TEXT("{}"), OUT(node));
  SWEEP(zw_array_zarr_metadata, PTR(array), OUT(buffer));
}

static bool ignore(void *context, size_t number, const zw_strings *slab) { return !context && !number && slab; }

static void reads(void) {
  EXPECT(!zw_array_try_read_rows(NULL, 0, 4, values, 24) && !zw_array_try_read_rows(array, 0, 4, NULL, 24));
  SWEEP(zw_array_read, PTR(array), PTR(origin), PTR(shape), NULL, EXACT(2), PTR(values), EXACT(24));
  SWEEP(zw_array_read_watched, PTR(array), PTR(origin), PTR(shape), NULL, EXACT(2), PTR(values), EXACT(24), NULL);
  SWEEP(zw_array_read_selection, PTR(array), PTR(all), PTR(values), EXACT(24), NULL);
  SWEEP(zw_array_read_as, PTR(array), PTR(all), ZW_INT32, NULL, PTR(numbers), EXACT(48), NULL);
  SWEEP(zw_array_read_batch, PTR(array), LIST(const zw_selection *, PTR(all)), LIST(void *, PTR(values)),
        LIST(size_t, EXACT(24)), 1, NULL);
  SWEEP(zw_array_read_strings, PTR(words), LIST(const zw_selection *, PTR(all_words)), 1, NULL, OUT(strings));
  SWEEP(zw_array_stream_strings, PTR(words), LIST(const zw_selection *, PTR(all_words)), 1, PTR(ignore), NULL, NULL);
  SWEEP(zw_selection_new, PTR(shape), 2,
        PTR(&((zw_index){.kind = ZW_INDEX_ARRAY, .values = PTR(I64(1)), .shape = PTR(U64(1)), .ndim = 1})), 1,
        ZW_INDEXING_OUTER, OUT(selection));
  SWEEP(zw_selection_strided, PTR(shape), PTR(origin), PTR(shape), NULL, 2, OUT(selection));
  SWEEP(zw_selection_column_major, PTR(all), OUT(selection));
  SWEEP(zw_selection_shape, PTR(all), PTR(numbers), SHORT(2), NULL);
}

static void joins(void) {
  SWEEP(zw_concat, LIST(const zw_node *, PTR(array)), 1, 0, OPTIONAL_TEXT("y"), 0, OUT(node));
  SWEEP(zw_stack, LIST(const zw_node *, PTR(array)), 1, 0, OPTIONAL_TEXT("z"), 0, OUT(node));
  SWEEP(zw_block, LIST(const zw_node *, PTR(array)), 1, TEXT("[0]"), LIST(const char *, TEXT("y")), 1, 0, OUT(node));
  SWEEP(zw_combine, LIST(const zw_node *, PTR(root)), 1, LIST(const char *, TEXT("y")), 1, true, 0, OUT(node));
  SWEEP(zw_array_part_count, PTR(joined), PTR(&count));
  SWEEP(zw_array_part, PTR(joined), 0, OUT(node));
  SWEEP(zw_array_locate, PTR(joined), 0, PTR(&count), PTR(numbers));
  SWEEP(zw_array_split, PTR(joined), PTR(all_joined), OUT(plan));
}

static void grids_and_plans(void) {
  zw_grid *grid;
  zw_plan *plan;
  OK(zw_array_grid, array, &grid);
  OK(zw_array_plan, array, all, false, &plan);
  SWEEP(zw_grid_new, PTR(shape), 2, TEXT("[2, 3]"), OPTIONAL_TEXT("[4, 3]"), OUT(grid));
  SWEEP(zw_grid_from_metadata, TEXT(GRID_METADATA), OUT(grid));
  SWEEP(zw_array_grid, PTR(array), OUT(grid));
  SWEEP(zw_grid_resize, PTR(grid), PTR(U64(6, 3, 1)), EXACT(2), OPTIONAL_TEXT("[null, null]"), OUT(grid));
  SWEEP(zw_grid_describe, PTR(grid), false, OUT(buffer));
  SWEEP(zw_grid_metadata, PTR(grid), false, OUT(buffer));
  SWEEP(zw_grid_shape, PTR(grid), false, PTR(numbers), SHORT(2), NULL);
  SWEEP(zw_grid_runs, PTR(grid), false, 0, false, OUT(buffer));
  SWEEP(zw_grid_chunk_of, PTR(grid), false, PTR(I64(0, 0, 0)), 1, EXACT(2), PTR(numbers));
  SWEEP(zw_grid_region, PTR(grid), false, PTR(U64(0, 0, 0)), EXACT(2), PTR(numbers), PTR(more));
  SWEEP(zw_grid_is_aligned, PTR(grid), PTR(all), PTR(&flag));
  SWEEP(zw_grid_plan, PTR(grid), false, LIST(const zw_selection *, PTR(all)), 1, OUT(plan));
  SWEEP(zw_array_plan, PTR(array), PTR(all), false, OUT(plan));
  SWEEP(zw_array_split_write, PTR(other), PTR(all), OUT(plan));
  SWEEP(zw_plan_coords, PTR(plan), PTR(numbers), EXACT(4));
  SWEEP(zw_plan_piece, PTR(plan), 0, OUT(piece));
  SWEEP(zw_plan_part, PTR(plan), 0, OUT(node));
  zw_plan_free(plan);
  OK(zw_grid_plan, grid, false, (const zw_selection *[]){all}, 1, &plan);
  SWEEP(zw_plan_shape, PTR(plan), PTR(numbers), SHORT(2), NULL);
  zw_plan_free(plan);
  zw_grid_free(grid);
}

#define TABLE(text)                                           \
  PTR(&((zw_references){.count = 1,                           \
                        .location_ids = PTR((uint32_t[]){0}), \
                        .offsets = PTR(I64(0)),               \
                        .lengths = PTR(I64(12)),              \
                        .locations = text,                    \
                        .locations_len = 2,                   \
                        .inline_data = PTR((uint8_t[]){0}),   \
                        .inline_len = 1}))

static void manifests_and_sources(void) {
  zw_manifest *manifest;
  zw_source *source;
  zw_counts counts;
  OK(zw_array_manifest, array, &manifest);
  OK(zw_source_open, "grid.bin", NULL, &source);
  SWEEP(zw_manifest_new, PTR(chunks), 2, TABLE(TEXT("a")), OPTIONAL_TEXT("{}"), OUT(manifest));
  SWEEP(zw_manifest_in_source, PTR(chunks), 2, TABLE("a"), PTR(source), OUT(manifest));
  SWEEP(zw_array_manifest, PTR(array), OUT(manifest));
  SWEEP(zw_array_from_manifest, PTR(manifest), TEXT(GRID_METADATA), OUT(node));
  SWEEP(zw_manifest_shape, PTR(manifest), PTR(numbers), SHORT(2), NULL);
  SWEEP(zw_manifest_lookup, PTR(manifest), PTR(U64(0, 0, 0)), 1, EXACT(2), OUT(references));
  SWEEP(zw_manifest_export, PTR(manifest), true, OUT(references));
  SWEEP(zw_manifest_export_sources, PTR(manifest), OUT(buffer));
  SWEEP(zw_manifest_counts, PTR(manifest), PTR(&counts));
  SWEEP(zw_manifest_sources, PTR(manifest), OUT(strings));
  SWEEP(zw_manifest_concat, LIST(const zw_manifest *, PTR(manifest)), 1, 0, false, OUT(manifest));
  SWEEP(zw_manifest_broadcast, PTR(manifest), PTR(U64(2, 5)), 2, OUT(manifest));
  SWEEP(zw_manifest_select, PTR(manifest), PTR(all_chunks), OUT(manifest));
  SWEEP(zw_manifest_rename, PTR(manifest), LIST(const char *, TEXT("a")), LIST(const char *, TEXT("b")), 1,
        OUT(manifest));
  SWEEP(zw_manifest_equal, PTR(manifest), PTR(manifest), PTR(&flag));
  SWEEP(zw_manifest_equal_chunks, PTR(manifest), PTR(manifest), PTR((uint8_t *)values), EXACT(2));
  SWEEP(zw_source_open, TEXT("grid.bin"), OPTIONAL_TEXT("{}"), OUT(source));
  SWEEP(zw_source_describe, PTR(source), OUT(buffer));
  SWEEP(zw_source_read, PTR(source), 0, PTR(values), 24);
  SWEEP(zw_list, TEXT("."), OPTIONAL_TEXT("{}"), OUT(strings));
  zw_source_free(source);
  zw_manifest_free(manifest);
}

static void stores_and_windows(void) {
  zw_store *store;
  zw_windows *windows;
  int64_t size;
  OK(zw_store_new, root, &store);
  OK(zw_windows_new, all, "<i2", NULL, 0, &windows);
  SWEEP(zw_store_new, PTR(root), OUT(store));
  SWEEP(zw_store_get, PTR(store), TEXT("zarr.json"), 0, ZW_OMITTED, OUT(buffer));
  SWEEP(zw_store_is_quick, PTR(store), TEXT("zarr.json"), 0, ZW_OMITTED, PTR(&flag));
  SWEEP(zw_store_size, PTR(store), TEXT("zarr.json"), PTR(&size));
  SWEEP(zw_store_list, PTR(store), TEXT(""), true, OUT(strings));
  SWEEP(zw_windows_new, PTR(all), TEXT("<i2"), NULL, 0, OUT(windows));
  SWEEP(zw_windows_ranges, PTR(windows), PTR(numbers), EXACT(2));
  SWEEP(zw_windows_place, PTR(windows), 0, PTR(numbers), 24, PTR(values), EXACT(24));
  FAILS(ZW_ERROR_CHUNK, "23 bytes", zw_windows_place, windows, 0, numbers, 23, values, 24);
  zw_windows_free(windows);
  zw_store_free(store);
}

static void other_misuse(void) {
  zw_node *node;
  zw_selection *selection;
#define FREE_NULL(name) zw_##name##_free(NULL);
  KINDS(FREE_NULL);
  zw_error_free(NULL);
  EXPECT(!zw_node_is_array(NULL) && zw_plan_len(NULL) == 0 && zw_windows_count(NULL) == 0);
  EXPECT(zw_open(NULL, NULL, &node, NULL) == ZW_ERROR_ARGUMENT);
  FAILS(ZW_ERROR_ARGUMENT, "thread", zw_open, "sample.json", "{\"thread\": 1}", &node);
  FAILS(ZW_ERROR_ARGUMENT, "group", zw_array_shape, root, numbers, 8, NULL);
  FAILS(ZW_ERROR_ARGUMENT, "array", zw_node_child, array, "x", &node);
  FAILS(ZW_ERROR_ARGUMENT, "room", zw_array_shape, array, NULL, 0, &count);
  EXPECT(count == 2);
  FAILS(ZW_ERROR_ARGUMENT, "", zw_array_read, array, origin, shape, NULL, 2, values, SIZE_MAX);
  FAILS(ZW_ERROR_ARGUMENT, "strings", zw_array_read_selection, words, all_words, values, 2, NULL);
  FAILS(ZW_ERROR_INDEX, "", zw_array_read_selection, array, all_chunks, values, 4, NULL);
  FAILS(ZW_ERROR_INDEX, "", zw_array_read, array, U64(4, 0), U64(1, 1), NULL, 2, values, 2);
  FAILS(ZW_ERROR_INDEX, "", zw_array_read, array, U64(UINT64_MAX, 0), U64(2, 1), NULL, 2, values, 4);
  FAILS(ZW_ERROR_INDEX, "", zw_array_read, array, origin, U64(2, 1), I64(INT64_MIN, 1), 2, values, 4);
  FAILS(ZW_ERROR_INDEX, "", zw_array_read, array, origin, U64(2, 1), I64(0, 1), 2, values, 4);
  FAILS(ZW_ERROR_ARGUMENT, "kind", zw_selection_new, shape, 2, &(zw_index){.kind = 99}, 1, 0, &selection);
  FAILS(ZW_ERROR_ARGUMENT, "kind", zw_selection_new, shape, 2, NULL, 0, 99, &selection);
  FAILS(ZW_ERROR_LIMIT, "", zw_selection_new, (uint64_t[ZW_MAX_DIMS + 1]){0}, ZW_MAX_DIMS + 1, NULL, 0, 0, &selection);
  FAILS(ZW_ERROR_INDEX, "", zw_array_part, joined, 2, &node);
  FAILS(ZW_ERROR_FORMAT, "", zw_node_from_bytes, (const uint8_t *)SAMPLE, sizeof SAMPLE, &node);
}

int main(void) {
  write_sample();
  OK(zw_open, "sample.json", NULL, &root);
  OK(zw_node_child, root, "grid", &array);
  OK(zw_node_child, root, "words", &words);
  OK(zw_array_from_folder, ".", GRID_METADATA, NULL, &other);
  OK(zw_concat, (const zw_node *[]){array, other}, 2, 0, NULL, 0, &joined);
  OK(zw_selection_new, shape, 2, NULL, 0, ZW_INDEXING_NUMPY, &all);
  OK(zw_selection_new, U64(2), 1, NULL, 0, ZW_INDEXING_NUMPY, &all_words);
  OK(zw_selection_new, U64(8, 3), 2, NULL, 0, ZW_INDEXING_NUMPY, &all_joined);
  OK(zw_selection_new, chunks, 2, NULL, 0, ZW_INDEXING_NUMPY, &all_chunks);

  nodes();
  arrays();
  reads();
  joins();
  grids_and_plans();
  manifests_and_sources();
  stores_and_windows();
  other_misuse();
  EXPECT(values[12] == 0);

  zw_node *handles[] = {root, array, words, other, joined};
  zw_selection *selections[] = {all, all_words, all_joined, all_chunks};
  for (size_t i = 0; i < 5; i++) zw_node_free(handles[i]);
  for (size_t i = 0; i < 4; i++) zw_selection_free(selections[i]);
  return failures != 0;
}

/* zarrweave: read archives of NetCDF, HDF5, TIFF and Zarr files as one array, without copying them.
 *
 * SPDX-License-Identifier: MIT OR Apache-2.0
 * Made by `make header` from src/ffi. Edit the comments there.
 *
 * These rules hold for every function, and its own comment adds only what is particular to it.
 *
 * Errors.    A function that returns zw_status returns ZW_OK on success. Its last argument, `err`, may be
 *            NULL. Otherwise `*err` is set: to NULL on success, and on failure to an error that is yours to
 *            release with zw_error_free. There is no thread-local or global error. Nothing unwinds into your
 *            code, and the library sets no signal handler.
 *
 * Ownership. What a function stores through an argument of type `T **` is yours. Release it once, with the
 *            zw_*_free of its type; those accept NULL. On failure it is set to NULL. Handles keep alive what
 *            they need, so they may be freed in any order. Pointers inside a returned struct live as long as
 *            that struct. Everything that you pass in stays yours, and is not used after the call returns.
 *
 * Pointers.  A pointer may be NULL only where a comment says so, or where its length is 0. Any other NULL,
 *            and any text that is not UTF-8, gives ZW_ERROR_ARGUMENT. Text ends with a zero byte.
 *
 * Buffers.   You own every buffer that receives values, and pass its length. A wrong length is an error,
 *            and nothing is written beyond it. Values are in C order and native byte order, and indices
 *            count from 0.
 *
 * Threads.   Handles are immutable. Any thread may use one, many at once, until it is freed. Calls block.
 *            A large read uses the library's own worker threads, which are made again after fork.
 */

#ifndef ZARRWEAVE_H
#define ZARRWEAVE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/**
 * The version of this header's ABI. It changes only when old programs would break.
 */
#define ZW_ABI_VERSION 1

/**
 * The most dimensions that an array can have. An array of this length can receive any shape.
 */
#define ZW_MAX_DIMS 32

/**
 * In `location_ids`: the chunk is missing.
 */
#define ZW_MISSING 4294967295

/**
 * In `location_ids`: the chunk is inline, and its offset and length are in `inline_data`.
 */
#define ZW_INLINE 4294967294

/**
 * In `lengths`: the chunk is a whole file.
 */
#define ZW_WHOLE_FILE -1

/**
 * `start` is one position, and the axis is dropped.
 */
#define ZW_INDEX_AT 0

/**
 * `start`, `stop` and `step` have the meaning of a Python slice; ZW_OMITTED leaves a bound out.
 */
#define ZW_INDEX_SLICE 1

/**
 * As many whole axes as the other items leave.
 */
#define ZW_INDEX_ELLIPSIS 2

/**
 * A new axis of length 1.
 */
#define ZW_INDEX_NEW_AXIS 3

/**
 * `values` is an int64_t array of positions, with `shape`, in C order.
 */
#define ZW_INDEX_ARRAY 4

/**
 * `values` is a uint8_t mask over `ndim` axes, with `shape`, in C order.
 */
#define ZW_INDEX_MASK 5

/**
 * Stands for a slice bound that is left out.
 */
#define ZW_OMITTED -9223372036854775807

/**
 * Index arrays are broadcast together, and their points are placed as NumPy does.
 */
#define ZW_INDEXING_NUMPY 0

/**
 * Each index array picks along its own axis.
 */
#define ZW_INDEXING_OUTER 1

/**
 * Index arrays are broadcast together, and their points come first in the output.
 */
#define ZW_INDEXING_POINTS 2

/**
 * The outcome of a call. The numbers never change.
 */
typedef enum zw_status {
  /**
   * Success.
   */
  ZW_OK = 0,
  /**
   * A reference file, index or metadata document is invalid, or a format cannot hold an array.
   */
  ZW_ERROR_FORMAT = 1,
  /**
   * A reference names a location that is not allowed.
   */
  ZW_ERROR_ACCESS = 2,
  /**
   * A source is absent, short or unreadable.
   */
  ZW_ERROR_SOURCE = 3,
  /**
   * A source has changed since it was stamped.
   */
  ZW_ERROR_STALE = 4,
  /**
   * A chunk cannot be decoded.
   */
  ZW_ERROR_CHUNK = 5,
  /**
   * Parts cannot be joined.
   */
  ZW_ERROR_CONCAT = 6,
  /**
   * A stated limit was passed, or memory ran out.
   */
  ZW_ERROR_LIMIT = 7,
  /**
   * A selection does not fit the array.
   */
  ZW_ERROR_INDEX = 8,
  /**
   * There is no member or attribute of that name.
   */
  ZW_ERROR_KEY = 9,
  /**
   * The location to open does not exist.
   */
  ZW_ERROR_NOT_FOUND = 10,
  /**
   * The target of a save exists already.
   */
  ZW_ERROR_EXISTS = 11,
  /**
   * Writing a file failed.
   */
  ZW_ERROR_WRITE = 12,
  /**
   * An argument is NULL, too short, not UTF-8 or otherwise invalid.
   */
  ZW_ERROR_ARGUMENT = 13,
  /**
   * The progress callback asked to stop.
   */
  ZW_ERROR_CANCELLED = 14,
  /**
   * A fault in zarrweave itself. Handles stay valid.
   */
  ZW_ERROR_PANIC = 15,
} zw_status;

/**
 * The type of an array's values. Reads give native byte order.
 */
typedef enum zw_dtype {
  /**
   * One byte, 0 or 1.
   */
  ZW_BOOL = 0,
  ZW_INT8 = 1,
  ZW_INT16 = 2,
  ZW_INT32 = 3,
  ZW_INT64 = 4,
  ZW_UINT8 = 5,
  ZW_UINT16 = 6,
  ZW_UINT32 = 7,
  ZW_UINT64 = 8,
  ZW_FLOAT16 = 9,
  ZW_FLOAT32 = 10,
  ZW_FLOAT64 = 11,
  /**
   * Two floats.
   */
  ZW_COMPLEX64 = 12,
  /**
   * Two doubles.
   */
  ZW_COMPLEX128 = 13,
  /**
   * An int64_t of ticks since 1970; INT64_MIN is "not a time". zw_array_dtype_name gives the tick.
   */
  ZW_DATETIME = 14,
  /**
   * An int64_t of ticks.
   */
  ZW_TIMEDELTA = 15,
  /**
   * Text of a fixed number of bytes, padded with zeros.
   */
  ZW_FIXED_BYTES = 16,
  /**
   * A fixed number of UTF-32 characters, padded with zeros.
   */
  ZW_FIXED_STRING = 17,
  /**
   * A fixed number of opaque bytes.
   */
  ZW_RAW = 18,
  /**
   * UTF-8 of any length; read it with zw_array_read_strings.
   */
  ZW_STRING = 19,
  /**
   * Bytes of any length; read them with zw_array_read_strings.
   */
  ZW_BYTES = 20,
  /**
   * Named fields without padding, listed in the "dtype" of zw_node_describe.
   */
  ZW_RECORD = 21,
} zw_dtype;

/**
 * Why a call failed.
 */
typedef struct zw_error zw_error;

/**
 * An array's chunk layout.
 *
 * It has two grids, and the argument `write` picks one. False means read units: the smallest stored pieces
 * that can be decoded alone. True means write units: what must be written whole. They differ only with shards.
 */
typedef struct zw_grid zw_grid;

/**
 * For each chunk of a grid, where it is: in a file, inline, or nowhere.
 */
typedef struct zw_manifest zw_manifest;

/**
 * An array or a group.
 */
typedef struct zw_node zw_node;

/**
 * The chunks, or the parts, that selections touch, and what each selection takes from each.
 */
typedef struct zw_plan zw_plan;

/**
 * The elements picked from an array of a known shape, and their order in the output.
 */
typedef struct zw_selection zw_selection;

/**
 * A local or remote file, stamped with its size and its modification time or ETag.
 */
typedef struct zw_source zw_source;

/**
 * An array or group seen as the keys and values of a Zarr v3 store, for any Zarr reader.
 *
 * Arrays whose stored chunks such a reader might misread appear as regular, uncompressed ones
 * whose chunks are computed on request.
 */
typedef struct zw_store zw_store;

/**
 * The byte ranges of one uncompressed chunk that a selection needs, and where their values go.
 */
typedef struct zw_windows zw_windows;

/**
 * Bytes that the library made. Where they are text, a zero byte follows the last one.
 */
typedef struct zw_buffer {
  /**
   * The bytes.
   */
  const uint8_t *data;
  /**
   * Their number.
   */
  size_t len;
} zw_buffer;

/**
 * A list of strings. Item `i` starts at `data + offsets[i]`, has `offsets[i + 1] - offsets[i] - 1` bytes,
 * and is followed by a zero byte.
 */
typedef struct zw_strings {
  /**
   * The number of items.
   */
  size_t count;
  /**
   * All items, one after another.
   */
  const char *data;
  /**
   * `count + 1` offsets into `data`.
   */
  const uint64_t *offsets;
  /**
   * The least `width` for zw_strings_pad; 0 if an item ends in a zero byte, which would look like padding.
   */
  size_t width;
} zw_strings;

/**
 * A table of references, one row per chunk.
 */
typedef struct zw_references {
  /**
   * The number of rows.
   */
  size_t count;
  /**
   * Each row's chunk, counted in C order over the grid. NULL means that row `i` is chunk `i`.
   */
  const uint64_t *positions;
  /**
   * Each row's number among `locations`, or ZW_MISSING or ZW_INLINE.
   */
  const uint32_t *location_ids;
  /**
   * Each row's first byte.
   */
  const int64_t *offsets;
  /**
   * Each row's number of bytes, or ZW_WHOLE_FILE.
   */
  const int64_t *lengths;
  /**
   * The distinct locations, one after another, each followed by a zero byte.
   */
  const char *locations;
  /**
   * The bytes in `locations`, zeros included.
   */
  size_t locations_len;
  /**
   * The bytes of all inline chunks.
   */
  const uint8_t *inline_data;
  /**
   * The length of `inline_data`.
   */
  size_t inline_len;
} zw_references;

/**
 * How many chunks of each kind a manifest has, and their bytes.
 */
typedef struct zw_counts {
  /**
   * Chunks in files.
   */
  uint64_t virtual_chunks;
  /**
   * Chunks in the manifest.
   */
  uint64_t inline_chunks;
  /**
   * Chunks that read as the fill value.
   */
  uint64_t missing_chunks;
  /**
   * Bytes of the chunks in files, not counting references to whole files.
   */
  uint64_t virtual_bytes;
  /**
   * Bytes of the inline chunks.
   */
  uint64_t inline_bytes;
} zw_counts;

/**
 * One factor of what is taken from a chunk. A piece takes every combination of its picks' elements.
 *
 * A span (`out` is NULL) takes `count` elements from `start`, `step` apart, to output positions from
 * `out_start`, `out_step` apart. Otherwise element `i` has the indices `coords[i * axis_count ...]` and
 * goes to position `out[i]`. Indices count from the chunk's origin.
 */
typedef struct zw_pick {
  /**
   * The array's axes that it picks along. There are none for a new axis.
   */
  const size_t *axes;
  /**
   * The length of `axes`.
   */
  size_t axis_count;
  /**
   * The next this many output axes are its own, and positions run over them in C order. 0 for an integer index.
   */
  size_t out_ndim;
  /**
   * The number of elements.
   */
  uint64_t count;
  /**
   * A span's lowest index.
   */
  uint64_t start;
  /**
   * A span's step, at least 1.
   */
  uint64_t step;
  /**
   * The output position of a span's first element.
   */
  uint64_t out_start;
  /**
   * 1 or -1.
   */
  int64_t out_step;
  /**
   * Listed indices.
   */
  const uint64_t *coords;
  /**
   * Listed output positions.
   */
  const uint64_t *out;
} zw_pick;

/**
 * What one selection takes from one chunk or part.
 */
typedef struct zw_piece {
  /**
   * The number of the selection in its batch.
   */
  size_t selection;
  /**
   * The length of `coords` and `stored_shape`.
   */
  size_t ndim;
  /**
   * The chunk's coordinates. For a part, its number on the joined axis, and 0 on the others.
   */
  const uint64_t *coords;
  /**
   * The shape that the chunk or part is stored with.
   */
  const uint64_t *stored_shape;
  /**
   * Whether all of it is taken.
   */
  bool is_complete;
  /**
   * The picks, in output order.
   */
  const struct zw_pick *picks;
  /**
   * The length of `picks`.
   */
  size_t pick_count;
  /**
   * From zw_array_plan: the chunk's file, or its shard's. NULL if it is inline or missing.
   */
  const char *location;
  /**
   * From zw_array_plan: whether the chunk is missing.
   */
  bool is_missing;
  /**
   * From zw_array_plan: pairs of a first byte and an end to fetch from `location`. NULL if that takes a
   * shard's index or a file's size to tell.
   */
  const uint64_t *ranges;
  /**
   * The number of pairs in `ranges`.
   */
  size_t range_count;
  /**
   * From zw_grid_plan: bit `i` is set if all that the chunk has along axis `i` is taken.
   */
  uint32_t complete_axes;
  /**
   * In a batch, the next selection's piece of the same chunk, or NULL.
   */
  const struct zw_piece *next;
} zw_piece;

/**
 * Watches a read. The callback runs on the thread that called the read, and must not unwind or jump out.
 */
typedef struct zw_progress {
  /**
   * Gets `context`, the elements done and the total. Returning false cancels the read.
   */
  bool (*callback)(void *context, uint64_t done, uint64_t total);
  /**
   * Passed to the callback.
   */
  void *context;
  /**
   * The least time before the first call and between calls. With 0, it is called after every step.
   */
  uint32_t interval_ms;
} zw_progress;

/**
 * One item of an index expression. Negative positions count from the end. Unused fields are ignored.
 */
typedef struct zw_index {
  /**
   * One of ZW_INDEX_*.
   */
  uint32_t kind;
  /**
   * The position, or the first position of a slice.
   */
  int64_t start;
  /**
   * The position that a slice stops before.
   */
  int64_t stop;
  /**
   * The step of a slice.
   */
  int64_t step;
  /**
   * The positions of an array, or the flags of a mask.
   */
  const void *values;
  /**
   * Their shape.
   */
  const uint64_t *shape;
  /**
   * The length of `shape`.
   */
  size_t ndim;
} zw_index;





#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * The ABI version of the loaded library, to compare with ZW_ABI_VERSION.
 */
uint32_t zw_abi_version(void);

/**
 * The library's version, such as "1.2.3". The text is static.
 */
const char *zw_version(void);

/**
 * Writes the shape to `shape`, which has room for `capacity` numbers, and the rank to `*ndim`.
 * If the room is too small, the call fails, but `*ndim` is still set. `ndim` may be NULL.
 */
enum zw_status zw_array_shape(const struct zw_node *array,
                              uint64_t *shape,
                              size_t capacity,
                              size_t *ndim,
                              struct zw_error **err);

/**
 * Writes the type of the values, and the bytes per element: 0 for ZW_STRING and ZW_BYTES.
 */
enum zw_status zw_array_dtype(const struct zw_node *array,
                              enum zw_dtype *dtype,
                              size_t *item_size,
                              struct zw_error **err);

/**
 * The name of the type as text, such as "float32", "S8" or "datetime64[s]".
 */
enum zw_status zw_array_dtype_name(const struct zw_node *array,
                                   struct zw_buffer **out,
                                   struct zw_error **err);

/**
 * The name of each dimension; an empty string where there is none.
 */
enum zw_status zw_array_dims(const struct zw_node *array, struct zw_strings **out, struct zw_error **err);

/**
 * What a missing chunk holds: the bytes of one element.
 */
enum zw_status zw_array_fill(const struct zw_node *array, struct zw_buffer **out, struct zw_error **err);

/**
 * A lazy slice, which is an array too. The selection may not be pointwise.
 */
enum zw_status zw_array_view(const struct zw_node *array,
                             const struct zw_selection *selection,
                             struct zw_node **out,
                             struct zw_error **err);

/**
 * A lazy view whose values are unpacked and masked as xarray would: scale_factor, add_offset and _Unsigned
 * are applied, and values equal to _FillValue or missing_value become NaN. Ask the view for its type.
 * Reading a masked 64-bit integer that no double holds exactly gives ZW_ERROR_CONCAT.
 */
enum zw_status zw_array_unpacked(const struct zw_node *array, struct zw_node **out, struct zw_error **err);

/**
 * An array with the same values, read now and held as one inline chunk.
 */
enum zw_status zw_array_loaded(const struct zw_node *array, struct zw_node **out, struct zw_error **err);

/**
 * An array of the chunks in `manifest`, described by Zarr v2 or v3 array metadata.
 *
 * Attributes go in the member "attributes", and "attribute_types" may map their names to data types.
 * "name" and "file" label the array in messages, and "threads" bounds its reads. In v3, "data_type"
 * may be a NumPy name, whose byte order and record padding apply if the bytes codec names no order.
 */
enum zw_status zw_array_from_manifest(const struct zw_manifest *manifest,
                                      const char *metadata_json,
                                      struct zw_node **out,
                                      struct zw_error **err);

/**
 * The ordinary Zarr array in the folder at `location`, described by `metadata_json` instead of its own file.
 */
enum zw_status zw_array_from_folder(const char *location,
                                    const char *metadata_json,
                                    const char *options_json,
                                    struct zw_node **out,
                                    struct zw_error **err);

/**
 * Standard Zarr v3 metadata for the stored chunks, as JSON. Fails if Zarr v3 cannot describe them.
 */
enum zw_status zw_array_zarr_metadata(const struct zw_node *array,
                                      struct zw_buffer **out,
                                      struct zw_error **err);

/**
 * The names of a node's attributes.
 */
enum zw_status zw_node_attribute_names(const struct zw_node *node,
                                       struct zw_strings **out,
                                       struct zw_error **err);

/**
 * One attribute as an array, to be read like any other.
 *
 * A number, boolean or string has no dimensions, and a list of them has one. Numbers keep their source's
 * type, or are ZW_INT64 or ZW_FLOAT64. Any other value is a string that holds its JSON.
 */
enum zw_status zw_node_attribute(const struct zw_node *node,
                                 const char *name,
                                 struct zw_node **out,
                                 struct zw_error **err);

/**
 * Makes a grid for an array of `shape`.
 *
 * `chunks_json` lists, per axis, a chunk length; or lengths and [length, count] runs; or {"repeat": lengths}
 * for a periodic pattern; or {"clipped": length} for a last chunk without padding. `shards_json` is the same, or NULL.
 */
enum zw_status zw_grid_new(const uint64_t *shape,
                           size_t ndim,
                           const char *chunks_json,
                           const char *shards_json,
                           struct zw_grid **out,
                           struct zw_error **err);

/**
 * The grid of the array that Zarr v2 or v3 metadata describes. "shape" and "chunk_grid" alone are enough.
 */
enum zw_status zw_grid_from_metadata(const char *metadata_json, struct zw_grid **out, struct zw_error **err);

/**
 * An array's grid. For a view or concatenation it is advice for cutting work: true chunk edges along
 * joined axes, and the commonest part's edges on the others.
 */
enum zw_status zw_array_grid(const struct zw_node *array, struct zw_grid **out, struct zw_error **err);

/**
 * The grid at a new shape, with every surviving chunk stored as before.
 *
 * `added_json` is NULL, or lists per axis how the added region is cut into write units, as `chunks_json` does.
 * Where it says null, a regular or periodic pattern goes on, and a list of lengths gains one chunk.
 */
enum zw_status zw_grid_resize(const struct zw_grid *grid,
                              const uint64_t *shape,
                              size_t ndim,
                              const char *added_json,
                              struct zw_grid **out,
                              struct zw_error **err);

/**
 * Releases a grid.
 */
void zw_grid_free(struct zw_grid *grid);

/**
 * Facts about one of the grids, as a JSON object: "shape", "grid_shape" (chunks per axis), "chunk_shape"
 * (null unless regular), "sharded", and "by_element" (whether single elements can be fetched).
 */
enum zw_status zw_grid_describe(const struct zw_grid *grid,
                                bool write,
                                struct zw_buffer **out,
                                struct zw_error **err);

/**
 * The simplest standard Zarr v3 "chunk_grid" that describes one of the grids, as JSON.
 */
enum zw_status zw_grid_metadata(const struct zw_grid *grid,
                                bool write,
                                struct zw_buffer **out,
                                struct zw_error **err);

/**
 * Writes the number of chunks along each axis, as zw_array_shape does.
 */
enum zw_status zw_grid_shape(const struct zw_grid *grid,
                             bool write,
                             uint64_t *shape,
                             size_t capacity,
                             size_t *ndim,
                             struct zw_error **err);

/**
 * The chunk sizes along `axis`, as uint64_t pairs of a size and how often it repeats.
 * With `stored`, the last chunk counts with its padding.
 */
enum zw_status zw_grid_runs(const struct zw_grid *grid,
                            bool write,
                            size_t axis,
                            bool stored,
                            struct zw_buffer **out,
                            struct zw_error **err);

/**
 * For `count` indices of `ndim` numbers each, writes the coordinates of the chunk that holds each to `chunks`,
 * which has the same size. Negative indices count from the end.
 */
enum zw_status zw_grid_chunk_of(const struct zw_grid *grid,
                                bool write,
                                const int64_t *indices,
                                size_t count,
                                size_t ndim,
                                uint64_t *chunks,
                                struct zw_error **err);

/**
 * Writes the elements that the chunk at `coords` holds: on each of `ndim` axes, from `start` up to `stop`.
 */
enum zw_status zw_grid_region(const struct zw_grid *grid,
                              bool write,
                              const uint64_t *coords,
                              size_t ndim,
                              uint64_t *start,
                              uint64_t *stop,
                              struct zw_error **err);

/**
 * Whether the selection covers every write unit that it touches. If not, writing it needs a read first.
 */
enum zw_status zw_grid_is_aligned(const struct zw_grid *grid,
                                  const struct zw_selection *selection,
                                  bool *out,
                                  struct zw_error **err);

/**
 * Joins `count` arrays, or `count` groups, lazily: along the dimension `dim` or, if that is NULL, along `axis`.
 *
 * Parts may differ in length, chunks, codecs, byte order, type, packing, markers and time units; each value
 * keeps the meaning that it had in its own part. Groups need `dim`, and their other dimension coordinates
 * may differ by `tolerance`. A negative axis counts from the end.
 */
enum zw_status zw_concat(const struct zw_node *const *parts,
                         size_t count,
                         int64_t axis,
                         const char *dim,
                         double tolerance,
                         struct zw_node **out,
                         struct zw_error **err);

/**
 * As zw_concat, along a new axis at `axis`, which `dim` names unless it is NULL.
 */
enum zw_status zw_stack(const struct zw_node *const *parts,
                        size_t count,
                        int64_t axis,
                        const char *dim,
                        double tolerance,
                        struct zw_node **out,
                        struct zw_error **err);

/**
 * Makes a mosaic. `layout_json` is nested lists of numbers into `parts`, such as "[[0, 1], [2, 3]]".
 *
 * `dims` names one dimension for each level of nesting, outermost first. With `dim_count` 0, the last axes serve.
 */
enum zw_status zw_block(const struct zw_node *const *parts,
                        size_t count,
                        const char *layout_json,
                        const char *const *dims,
                        size_t dim_count,
                        double tolerance,
                        struct zw_node **out,
                        struct zw_error **err);

/**
 * Joins groups along `dim_count` dimensions, placing each by its coordinates, and refusing values that
 * repeat or overlap. With `keep_order`, which takes one dimension only, they are joined as given.
 * The joined coordinates are read now, and held inline if they have at most 16 MiB.
 */
enum zw_status zw_combine(const struct zw_node *const *parts,
                          size_t count,
                          const char *const *dims,
                          size_t dim_count,
                          bool keep_order,
                          double tolerance,
                          struct zw_node **out,
                          struct zw_error **err);

/**
 * The number of parts. Like neighbours became one part when joined, and any other array is its own only part.
 */
enum zw_status zw_array_part_count(const struct zw_node *array, size_t *out, struct zw_error **err);

/**
 * One part, which reads as it was stored.
 */
enum zw_status zw_array_part(const struct zw_node *array,
                             size_t number,
                             struct zw_node **out,
                             struct zw_error **err);

/**
 * Writes the part that holds `index` of the joined axis, and the index within that part.
 * A negative index counts from the end.
 */
enum zw_status zw_array_locate(const struct zw_node *array,
                               int64_t index,
                               size_t *part,
                               uint64_t *within,
                               struct zw_error **err);

/**
 * Makes a manifest for a grid of `shape` chunks. Chunks without a row are missing. The table is copied.
 *
 * The references' folder, for relative locations and access, is the working directory. `options_json` is as for zw_open.
 */
enum zw_status zw_manifest_new(const uint64_t *shape,
                               size_t ndim,
                               const struct zw_references *references,
                               const char *options_json,
                               struct zw_manifest **out,
                               struct zw_error **err);

/**
 * As zw_manifest_new, for chunks in one file that the caller named. Location number 0 is `source`, with its
 * stamp and permission, and the table's own `locations` are ignored.
 */
enum zw_status zw_manifest_in_source(const uint64_t *shape,
                                     size_t ndim,
                                     const struct zw_references *references,
                                     const struct zw_source *source,
                                     struct zw_manifest **out,
                                     struct zw_error **err);

/**
 * An array's manifest. For a Zarr folder this lists the chunk files that exist. `*out` is NULL, with ZW_OK,
 * for a view and for a concatenation of parts that share no grid.
 */
enum zw_status zw_array_manifest(const struct zw_node *array,
                                 struct zw_manifest **out,
                                 struct zw_error **err);

/**
 * Releases a manifest.
 */
void zw_manifest_free(struct zw_manifest *manifest);

/**
 * Writes the number of chunks along each axis, as zw_array_shape does.
 */
enum zw_status zw_manifest_shape(const struct zw_manifest *manifest,
                                 uint64_t *shape,
                                 size_t capacity,
                                 size_t *ndim,
                                 struct zw_error **err);

/**
 * Looks up `count` chunks, each given by `ndim` coordinates, in constant time each. The table has one row for each.
 */
enum zw_status zw_manifest_lookup(const struct zw_manifest *manifest,
                                  const uint64_t *coords,
                                  size_t count,
                                  size_t ndim,
                                  struct zw_references **out,
                                  struct zw_error **err);

/**
 * Every chunk that is not missing, in C order. With `with_sizes`, references to whole files get those files' sizes.
 */
enum zw_status zw_manifest_export(const struct zw_manifest *manifest,
                                  bool with_sizes,
                                  struct zw_references **out,
                                  struct zw_error **err);

/**
 * Releases a table that the library made.
 */
void zw_references_free(struct zw_references *references);

/**
 * Counts the chunks of each kind, and their bytes.
 */
enum zw_status zw_manifest_counts(const struct zw_manifest *manifest,
                                  struct zw_counts *out,
                                  struct zw_error **err);

/**
 * The distinct locations.
 */
enum zw_status zw_manifest_sources(const struct zw_manifest *manifest,
                                   struct zw_strings **out,
                                   struct zw_error **err);

/**
 * What another tool needs to know of the sources, as a JSON object from each location to its "path" (null if
 * remote) and "stamp": null, or its "size", "modified" (nanoseconds since 1970) and "etag", each perhaps null.
 * Fails if a location carries a credential.
 */
enum zw_status zw_manifest_export_sources(const struct zw_manifest *manifest,
                                          struct zw_buffer **out,
                                          struct zw_error **err);

/**
 * Joins `count` manifests along `axis`, which with `stack` is a new one. A negative axis counts from the end.
 */
enum zw_status zw_manifest_concat(const struct zw_manifest *const *parts,
                                  size_t count,
                                  int64_t axis,
                                  bool stack,
                                  struct zw_manifest **out,
                                  struct zw_error **err);

/**
 * Repeats the references, inline ones too, to fill a grid of `shape` chunks by NumPy's rule.
 */
enum zw_status zw_manifest_broadcast(const struct zw_manifest *manifest,
                                     const uint64_t *shape,
                                     size_t ndim,
                                     struct zw_manifest **out,
                                     struct zw_error **err);

/**
 * The chunks that a selection made for the manifest's shape picks.
 */
enum zw_status zw_manifest_select(const struct zw_manifest *manifest,
                                  const struct zw_selection *selection,
                                  struct zw_manifest **out,
                                  struct zw_error **err);

/**
 * As zw_node_rename, for a manifest.
 */
enum zw_status zw_manifest_rename(const struct zw_manifest *manifest,
                                  const char *const *old_locations,
                                  const char *const *new_locations,
                                  size_t count,
                                  struct zw_manifest **out,
                                  struct zw_error **err);

/**
 * Whether two manifests have the same shape, references and inline bytes.
 */
enum zw_status zw_manifest_equal(const struct zw_manifest *a,
                                 const struct zw_manifest *b,
                                 bool *out,
                                 struct zw_error **err);

/**
 * For each chunk of two manifests of one shape, in C order, writes 1 if it is the same in both and 0 if not.
 * `len` must be the number of chunks.
 */
enum zw_status zw_manifest_equal_chunks(const struct zw_manifest *a,
                                        const struct zw_manifest *b,
                                        uint8_t *equal,
                                        size_t len,
                                        struct zw_error **err);

/**
 * Opens a Kerchunk JSON file, a Kerchunk Parquet folder, a Zarr folder or a .zw index, by path or URL.
 *
 * `options_json` is NULL or an object with any of: "allow" (prefixes that references may reach beyond
 * their own folder: a list, or a map from prefix to endpoint, headers and credentials), "remap" (old
 * prefix to new), "threads", "verify", "mmap", "timeout" (seconds) and "retries".
 */
enum zw_status zw_open(const char *location,
                       const char *options_json,
                       struct zw_node **out,
                       struct zw_error **err);

/**
 * Opens `len` bytes of Kerchunk JSON. Its folder, for relative locations and access, is the working directory.
 */
enum zw_status zw_open_references(const char *data,
                                  size_t len,
                                  const char *options_json,
                                  struct zw_node **out,
                                  struct zw_error **err);

/**
 * Makes another handle to the same array or group, in constant time.
 */
enum zw_status zw_node_clone(const struct zw_node *node, struct zw_node **out, struct zw_error **err);

/**
 * Releases a handle. Whatever was made from it stays valid.
 */
void zw_node_free(struct zw_node *node);

/**
 * True for an array; false for a group or NULL.
 */
bool zw_node_is_array(const struct zw_node *node);

/**
 * The array or group at `path`, such as "surface/temp". An empty path gives the node itself.
 */
enum zw_status zw_node_child(const struct zw_node *group,
                             const char *path,
                             struct zw_node **out,
                             struct zw_error **err);

/**
 * The names of a group's members.
 */
enum zw_status zw_group_names(const struct zw_node *group, struct zw_strings **out, struct zw_error **err);

/**
 * The names of a group's dimension coordinates, and those that they give for their bounds.
 */
enum zw_status zw_group_coordinate_names(const struct zw_node *group,
                                         struct zw_strings **out,
                                         struct zw_error **err);

/**
 * Makes a group of `count` members.
 *
 * `metadata_json` is NULL or an object with any of "attributes", "attribute_types" (a map from attribute
 * name to data type), "file" (for messages) and "threads".
 */
enum zw_status zw_group_new(const char *const *names,
                            const struct zw_node *const *members,
                            size_t count,
                            const char *metadata_json,
                            struct zw_node **out,
                            struct zw_error **err);

/**
 * Describes a node as a JSON object, in which floats may be NaN or Infinity.
 *
 * Every node has "name", "attributes", "attribute_types" and "file"; what zw_open gave also has
 * "location", "identity", a text that changes when that file does, and "consolidated", whether that file
 * holds all the metadata. An array adds "shape", "dtype"
 * (NumPy's name), "data_type" (Zarr's), "dimension_names", "fill_value", "marker" and "layout"
 * ("chunked", "folder", "concat" or "view"), then "codecs" and "folder" if it has chunks, and "axis" if
 * it has parts. "decodable" is false if its chunks have a codec that the library lacks.
 */
enum zw_status zw_node_describe(const struct zw_node *node, struct zw_buffer **out, struct zw_error **err);

/**
 * Saves the references, atomically, as the name's ending says: .zw, .json, .json.gz, .json.zst or .parq.
 * Given a Zarr group's folder, it declares there a concatenation of the arrays in that folder.
 *
 * `options_json` is NULL or an object with "overwrite" (default false) and "relative" (whether locations
 * below the file's folder are written relative to it; by default only in .zw).
 */
enum zw_status zw_node_save(const struct zw_node *node,
                            const char *location,
                            const char *options_json,
                            struct zw_error **err);

/**
 * The node as bytes for another process of the same user, with each location's permission.
 * Credentials given to "allow" are included only if `with_credentials`.
 */
enum zw_status zw_node_to_bytes(const struct zw_node *node,
                                bool with_credentials,
                                struct zw_buffer **out,
                                struct zw_error **err);

/**
 * The inverse of zw_node_to_bytes. The bytes grant permissions, so they must be trusted.
 */
enum zw_status zw_node_from_bytes(const uint8_t *data,
                                  size_t len,
                                  struct zw_node **out,
                                  struct zw_error **err);

/**
 * The distinct locations that the node's references point to.
 */
enum zw_status zw_node_sources(const struct zw_node *node, struct zw_strings **out, struct zw_error **err);

/**
 * A node in which each of `count` locations, spelled as zw_node_sources gives it, is replaced by a new one.
 * Each keeps its stamp and its permission.
 */
enum zw_status zw_node_rename(const struct zw_node *node,
                              const char *const *old_locations,
                              const char *const *new_locations,
                              size_t count,
                              struct zw_node **out,
                              struct zw_error **err);

/**
 * Looks whether every source is allowed, present, long enough and unchanged; with `deep`, also decodes every chunk.
 * Gives a JSON object with the counts "sources" and "chunks", and "problems", a list of messages.
 */
enum zw_status zw_node_check(const struct zw_node *node,
                             bool deep,
                             struct zw_buffer **out,
                             struct zw_error **err);

/**
 * A node whose sources are all stamped as they are now. Save it to renew an index after a copy or upload.
 */
enum zw_status zw_node_stamped(const struct zw_node *node, struct zw_node **out, struct zw_error **err);

/**
 * Releases a buffer.
 */
void zw_buffer_free(struct zw_buffer *buffer);

/**
 * Copies the items to `dst` as `count` fields of `width` bytes each, padded with zeros. None may be longer.
 */
enum zw_status zw_strings_pad(const struct zw_strings *strings,
                              size_t width,
                              void *dst,
                              size_t dst_len,
                              struct zw_error **err);

/**
 * Releases a list of strings.
 */
void zw_strings_free(struct zw_strings *strings);

/**
 * Plans `count` selections on one of a grid's two grids: the union of the chunks touched, each once, in C order.
 */
enum zw_status zw_grid_plan(const struct zw_grid *grid,
                            bool write,
                            const struct zw_selection *const *selections,
                            size_t count,
                            struct zw_plan **out,
                            struct zw_error **err);

/**
 * Plans a read, or with `write` a write, of any array: the stored chunks, files and byte ranges that it touches.
 * No data is read.
 */
enum zw_status zw_array_plan(const struct zw_node *array,
                             const struct zw_selection *selection,
                             bool write,
                             struct zw_plan **out,
                             struct zw_error **err);

/**
 * Splits a selection over the parts of a concatenation, in logarithmic time per part touched.
 */
enum zw_status zw_array_split(const struct zw_node *array,
                              const struct zw_selection *selection,
                              struct zw_plan **out,
                              struct zw_error **err);

/**
 * Releases a plan.
 */
void zw_plan_free(struct zw_plan *plan);

/**
 * The number of chunks or parts touched; 0 for NULL.
 */
uint64_t zw_plan_len(const struct zw_plan *plan);

/**
 * Writes the coordinates of every chunk touched, chunk after chunk. `len` must be zw_plan_len times
 * the `ndim` of the pieces, which must all have the same.
 */
enum zw_status zw_plan_coords(const struct zw_plan *plan,
                              uint64_t *coords,
                              size_t len,
                              struct zw_error **err);

/**
 * For a grid's plan of one selection, writes how many chunks it touches along each axis, as zw_array_shape does.
 * The pieces are every combination of those, in C order. If index arrays pick points, they are not, and `*ndim` is 0.
 */
enum zw_status zw_plan_shape(const struct zw_plan *plan,
                             uint64_t *shape,
                             size_t capacity,
                             size_t *ndim,
                             struct zw_error **err);

/**
 * What is taken from the `n`th chunk or part. Release it, with those that it links to, by zw_piece_free.
 */
enum zw_status zw_plan_piece(const struct zw_plan *plan,
                             uint64_t n,
                             struct zw_piece **out,
                             struct zw_error **err);

/**
 * The array that the `n`th piece of an array's plan or split belongs to.
 */
enum zw_status zw_plan_part(const struct zw_plan *plan,
                            uint64_t n,
                            struct zw_node **out,
                            struct zw_error **err);

/**
 * Releases what zw_plan_piece gave.
 */
void zw_piece_free(struct zw_piece *piece);

/**
 * Splits a write to any array into one piece for each ordinary Zarr array below it, as zw_array_split does for
 * one level. Fails, naming the part, if the selection touches one that is virtual, packed or otherwise converted.
 */
enum zw_status zw_array_split_write(const struct zw_node *array,
                                    const struct zw_selection *selection,
                                    struct zw_plan **out,
                                    struct zw_error **err);

/**
 * Reads, on each of `ndim` axes, `count` elements from `start`, `step` apart, into `dst`: C order, native byte order.
 *
 * Steps may be negative; NULL means 1. `dst_len` must be exactly the product of `count` and the item size.
 * Chunks that the manifest calls missing read as the fill value, and any other fault is an error, after
 * which the contents of `dst` are unspecified. The call blocks, and may use the library's own threads.
 */
enum zw_status zw_array_read(const struct zw_node *array,
                             const uint64_t *start,
                             const uint64_t *count,
                             const int64_t *step,
                             size_t ndim,
                             void *dst,
                             size_t dst_len,
                             struct zw_error **err);

/**
 * As zw_array_read, watched by `progress` unless that is NULL.
 */
enum zw_status zw_array_read_watched(const struct zw_node *array,
                                     const uint64_t *start,
                                     const uint64_t *count,
                                     const int64_t *step,
                                     size_t ndim,
                                     void *dst,
                                     size_t dst_len,
                                     const struct zw_progress *progress,
                                     struct zw_error **err);

/**
 * Reads `count` whole rows of the first axis from `start`, if one small read of one local file gives them.
 *
 * It is for bindings in which each argument costs time. After false, which an invalid argument gives too,
 * the contents of `dst` are unspecified, and zw_array_read gives the rows or the reason.
 */
bool zw_array_try_read_rows(const struct zw_node *array,
                            uint64_t start,
                            uint64_t count,
                            void *dst,
                            size_t dst_len);

/**
 * As zw_array_read_watched, for a selection of any kind. `dst_len` follows from zw_selection_shape.
 */
enum zw_status zw_array_read_selection(const struct zw_node *array,
                                       const struct zw_selection *selection,
                                       void *dst,
                                       size_t dst_len,
                                       const struct zw_progress *progress,
                                       struct zw_error **err);

/**
 * As zw_array_read_selection, but gives numbers of `dtype`: a zw_dtype that holds every value of the array's.
 *
 * `nan` may be NULL. For ZW_FLOAT64 and ZW_COMPLEX128, it may point at a value to write in place of every NaN.
 */
enum zw_status zw_array_read_as(const struct zw_node *array,
                                const struct zw_selection *selection,
                                uint32_t dtype,
                                const double *nan,
                                void *dst,
                                size_t dst_len,
                                const struct zw_progress *progress,
                                struct zw_error **err);

/**
 * Reads `count` selections, each into its own buffer, fetching and decoding each chunk once.
 * The buffers must not overlap.
 */
enum zw_status zw_array_read_batch(const struct zw_node *array,
                                   const struct zw_selection *const *selections,
                                   void *const *dsts,
                                   const size_t *dst_lens,
                                   size_t count,
                                   const struct zw_progress *progress,
                                   struct zw_error **err);

/**
 * Reads `count` selections of a ZW_STRING or ZW_BYTES array. `out` has room for `count` lists, each in C order.
 *
 * It also reads ZW_FIXED_BYTES and ZW_FIXED_STRING, without their padding and the latter as UTF-8.
 */
enum zw_status zw_array_read_strings(const struct zw_node *array,
                                     const struct zw_selection *const *selections,
                                     size_t count,
                                     const struct zw_progress *progress,
                                     struct zw_strings **out,
                                     struct zw_error **err);

/**
 * As zw_array_read_strings, but lends the strings to `take` a slab at a time. That saves memory when one
 * selection, which starts with a rising slice, takes many strings from local files.
 *
 * It gets `context`, a selection's number and that selection's next strings, on the calling thread.
 * It must not unwind or jump out. Returning false cancels the read.
 */
enum zw_status zw_array_stream_strings(const struct zw_node *array,
                                       const struct zw_selection *const *selections,
                                       size_t count,
                                       bool (*take)(void *context,
                                                    size_t number,
                                                    const struct zw_strings *slab),
                                       void *context,
                                       const struct zw_progress *progress,
                                       struct zw_error **err);

/**
 * Resolves `count` index items against an array of `shape`, with NumPy's meaning. Axes that are left
 * out are taken whole. `indexing` is one of ZW_INDEXING_*. Nothing that is passed in is kept.
 */
enum zw_status zw_selection_new(const uint64_t *shape,
                                size_t ndim,
                                const struct zw_index *indices,
                                size_t count,
                                uint32_t indexing,
                                struct zw_selection **out,
                                struct zw_error **err);

/**
 * The selection that zw_array_read makes of `start`, `count` and `step`, for an array of `shape`.
 */
enum zw_status zw_selection_strided(const uint64_t *shape,
                                    const uint64_t *start,
                                    const uint64_t *count,
                                    const int64_t *step,
                                    size_t ndim,
                                    struct zw_selection **out,
                                    struct zw_error **err);

/**
 * The same selection, for reads into a buffer in Fortran order. Index arrays that pick points together may
 * have only one dimension.
 */
enum zw_status zw_selection_column_major(const struct zw_selection *selection,
                                         struct zw_selection **out,
                                         struct zw_error **err);

/**
 * Writes the shape of the output, as zw_array_shape does.
 */
enum zw_status zw_selection_shape(const struct zw_selection *selection,
                                  uint64_t *shape,
                                  size_t capacity,
                                  size_t *ndim,
                                  struct zw_error **err);

/**
 * Releases a selection.
 */
void zw_selection_free(struct zw_selection *selection);

/**
 * Stamps the file at `location` as it is now. Call it before parsing the file. `options_json` is as for zw_open.
 */
enum zw_status zw_source_open(const char *location,
                              const char *options_json,
                              struct zw_source **out,
                              struct zw_error **err);

/**
 * Releases a source.
 */
void zw_source_free(struct zw_source *source);

/**
 * Describes a source as a JSON object: "name" (fit for messages), "path" (null if remote) and "size" (null if unknown).
 */
enum zw_status zw_source_describe(const struct zw_source *source,
                                  struct zw_buffer **out,
                                  struct zw_error **err);

/**
 * Reads exactly `len` bytes from `offset` into `dst`. It fails if the file no longer matches its stamp,
 * so reading 0 bytes after parsing shows whether the file changed meanwhile.
 */
enum zw_status zw_source_read(const struct zw_source *source,
                              uint64_t offset,
                              void *dst,
                              size_t len,
                              struct zw_error **err);

/**
 * `location` as it may be shown: without a user, password or query.
 */
enum zw_status zw_redact(const char *location, struct zw_buffer **out, struct zw_error **err);

/**
 * The names in a local folder or below an object store prefix. Those of folders end in a slash.
 */
enum zw_status zw_list(const char *location,
                       const char *options_json,
                       struct zw_strings **out,
                       struct zw_error **err);

/**
 * One line that names the cause and the place. It lives as long as `err`. For NULL, it is empty.
 */
const char *zw_error_message(const struct zw_error *err);

/**
 * The status that the failed call returned. For NULL, ZW_OK.
 */
enum zw_status zw_error_status(const struct zw_error *err);

/**
 * Releases an error.
 */
void zw_error_free(struct zw_error *err);

/**
 * Makes a store whose root is `node`.
 */
enum zw_status zw_store_new(const struct zw_node *node, struct zw_store **out, struct zw_error **err);

/**
 * Releases a store.
 */
void zw_store_free(struct zw_store *store);

/**
 * The bytes from `start` up to `end` of the value at `key`. Negative bounds count from the value's end, all
 * are clamped to it, and `end` may be ZW_OMITTED. `*out` is NULL, with ZW_OK, if there is no such key.
 */
enum zw_status zw_store_get(const struct zw_store *store,
                            const char *key,
                            int64_t start,
                            int64_t end,
                            struct zw_buffer **out,
                            struct zw_error **err);

/**
 * Whether the same zw_store_get would need neither a network nor more than a moment, so that an event loop may call it.
 */
enum zw_status zw_store_is_quick(const struct zw_store *store,
                                 const char *key,
                                 int64_t start,
                                 int64_t end,
                                 bool *out,
                                 struct zw_error **err);

/**
 * The size of the value at `key`, or -1 if there is no such key.
 */
enum zw_status zw_store_size(const struct zw_store *store,
                             const char *key,
                             int64_t *out,
                             struct zw_error **err);

/**
 * With `recursive`, every key that starts with `prefix`; without, the names directly below that folder.
 */
enum zw_status zw_store_list(const struct zw_store *store,
                             const char *prefix,
                             bool recursive,
                             struct zw_strings **out,
                             struct zw_error **err);

/**
 * Works out the ranges for `selection`, which is made for the chunk's shape.
 *
 * `dtype` is NumPy's name for the stored type, such as ">f4", or the JSON list of a record's fields. `order` is
 * NULL for C order, or lists every axis from the outermost stored one. Ranges at most `max_gap` bytes apart are merged.
 */
enum zw_status zw_windows_new(const struct zw_selection *selection,
                              const char *dtype,
                              const size_t *order,
                              uint64_t max_gap,
                              struct zw_windows **out,
                              struct zw_error **err);

/**
 * Releases windows.
 */
void zw_windows_free(struct zw_windows *windows);

/**
 * The number of ranges; 0 for NULL.
 */
size_t zw_windows_count(const struct zw_windows *windows);

/**
 * Writes each range as its first byte and its end, counted from the chunk's start, in rising order.
 * `len` must be twice zw_windows_count.
 */
enum zw_status zw_windows_ranges(const struct zw_windows *windows,
                                 uint64_t *ranges,
                                 size_t len,
                                 struct zw_error **err);

/**
 * Takes the `len` bytes of the `n`th range, and writes their values to their places in `dst`, which holds the
 * whole output in C order and native byte order. Ranges may come in any order, but one at a time for each `dst`.
 * A `len` other than the range's is ZW_ERROR_CHUNK, since it means that a fetch came back wrong.
 */
enum zw_status zw_windows_place(const struct zw_windows *windows,
                                size_t n,
                                const void *bytes,
                                size_t len,
                                void *dst,
                                size_t dst_len,
                                struct zw_error **err);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* ZARRWEAVE_H */

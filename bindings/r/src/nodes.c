/* Opening, metadata, joining and manifests; and the table of everything that R may call. */
#include <R_ext/Rdynload.h>
#include <string.h>

#include "binding.h"

#define RETURN_NODE(...)         \
  MAKE(node, node, __VA_ARGS__); \
  UNPROTECT(1);                  \
  return node_box

static SEXP node_open(SEXP location, SEXP options) { RETURN_NODE(zw_open, text_of(location), text_of(options)); }
static SEXP node_child(SEXP group, SEXP path) { RETURN_NODE(zw_node_child, node_of(group), text_of(path)); }
static SEXP node_attribute(SEXP x, SEXP name) { RETURN_NODE(zw_node_attribute, node_of(x), text_of(name)); }
static SEXP node_clone(SEXP x) { RETURN_NODE(zw_node_clone, node_of(x)); }
static SEXP array_unpacked(SEXP array) { RETURN_NODE(zw_array_unpacked, node_of(array)); }
static SEXP array_part(SEXP array, SEXP n) { RETURN_NODE(zw_array_part, node_of(array), (size_t)Rf_asReal(n)); }

static SEXP array_view(SEXP array, SEXP selection) {
  RETURN_NODE(zw_array_view, node_of(array), R_ExternalPtrAddr(selection));
}

static SEXP node_join(SEXP parts, SEXP stack, SEXP axis, SEXP dim, SEXP tolerance) {
  size_t count = (size_t)XLENGTH(parts);
  const zw_node **nodes = (const zw_node **)R_alloc(count, sizeof *nodes);
  for (size_t i = 0; i < count; i++) nodes[i] = node_of(VECTOR_ELT(parts, (R_xlen_t)i));
  const char *name = Rf_isNull(dim) ? NULL : text_of(dim);
  RETURN_NODE((Rf_asLogical(stack) ? zw_stack : zw_concat), nodes, count, Rf_asInteger(axis), name,
              Rf_asReal(tolerance));
}

static SEXP listed(zw_status (*list)(const zw_node *, zw_strings **, zw_error **), SEXP x) {
  MAKE(strings, items, list, node_of(x));
  SEXP result = strings_to_r(items);
  UNPROTECT(1);
  return result;
}

static SEXP group_names(SEXP group) { return listed(zw_group_names, group); }
static SEXP node_attribute_names(SEXP x) { return listed(zw_node_attribute_names, x); }
static SEXP node_sources(SEXP x) { return listed(zw_node_sources, x); }
static SEXP array_dims(SEXP array) { return listed(zw_array_dims, array); }

static SEXP node_is_array(SEXP x) { return Rf_ScalarLogical(zw_node_is_array(node_of(x))); }

static SEXP node_save(SEXP x, SEXP location, SEXP options) {
  CHECK(zw_node_save, node_of(x), text_of(location), text_of(options));
  return R_NilValue;
}

static SEXP array_shape(SEXP array) {
  uint64_t shape[ZW_MAX_DIMS];
  size_t ndim;
  CHECK(zw_array_shape, node_of(array), shape, ZW_MAX_DIMS, &ndim);
  return counts_to_r(shape, ndim);
}

static SEXP array_dtype(SEXP array) {
  MAKE(buffer, name, zw_array_dtype_name, node_of(array));
  SEXP result = Rf_ScalarString(text_to_r((const char *)name->data, name->len));
  UNPROTECT(1);
  return result;
}

static SEXP array_part_count(SEXP array) {
  size_t count;
  CHECK(zw_array_part_count, node_of(array), &count);
  return Rf_ScalarReal((double)count);
}

static SEXP array_locate(SEXP array, SEXP index) {
  size_t part;
  uint64_t within;
  if (XLENGTH(index) != 1) fail_with("index", "an index must be one number");
  CHECK(zw_array_locate, node_of(array), *positions_of(index), &part, &within);
  return counts_to_r((const uint64_t[]){part, within}, 2);
}

/* `indices` has one column for each element, as has the result. */
static SEXP array_chunk_of(SEXP array, SEXP indices) {
  size_t ndim = (size_t)Rf_nrows(indices), count = (size_t)Rf_ncols(indices);
  uint64_t *chunks = (uint64_t *)R_alloc(count * ndim, sizeof *chunks);
  MAKE(grid, grid, zw_array_grid, node_of(array));
  CHECK(zw_grid_chunk_of, grid, true, positions_of(indices), count, ndim, chunks);
  UNPROTECT(1);
  return counts_to_r(chunks, count * ndim);
}

/* `chunks` has one column for each chunk. */
static SEXP array_references(SEXP array, SEXP chunks) {
  MAKE(manifest, manifest, zw_array_manifest, node_of(array));
  if (!manifest) fail_with("argument", "a view, or a concatenation of unlike parts, has no manifest; see zw_parts()");
  R_xlen_t count = Rf_ncols(chunks);
  MAKE(references, table, zw_manifest_lookup, manifest, (const uint64_t *)positions_of(chunks), (size_t)count,
       (size_t)Rf_nrows(chunks));

  const char **locations = (const char **)R_alloc(table->locations_len, sizeof *locations);
  for (size_t at = 0, n = 0; at < table->locations_len; at += strlen(locations[n++]) + 1) {
    locations[n] = table->locations + at;
  }
  SEXP result = PROTECT(Rf_mkNamed(VECSXP, (const char *[]){"location", "offset", "length", "inline", ""}));
  SEXP location = SET_VECTOR_ELT(result, 0, Rf_allocVector(STRSXP, count));
  double *offset = REAL(SET_VECTOR_ELT(result, 1, Rf_allocVector(REALSXP, count)));
  double *length = REAL(SET_VECTOR_ELT(result, 2, Rf_allocVector(REALSXP, count)));
  SEXP bytes = SET_VECTOR_ELT(result, 3, Rf_allocVector(VECSXP, count));
  for (R_xlen_t i = 0; i < count; i++) {
    uint32_t id = table->location_ids[i];
    bool in_file = id != ZW_MISSING && id != ZW_INLINE;
    SET_STRING_ELT(location, i, in_file ? Rf_mkCharCE(locations[id], CE_UTF8) : NA_STRING);
    offset[i] = in_file ? (double)table->offsets[i] : NA_REAL;
    length[i] = in_file && table->lengths[i] != ZW_WHOLE_FILE ? (double)table->lengths[i] : NA_REAL;
    if (id == ZW_INLINE) {
      SET_VECTOR_ELT(bytes, i, raw_to_r(table->inline_data + table->offsets[i], (size_t)table->lengths[i]));
    }
  }
  UNPROTECT(3);
  return result;
}

#define ENTRY(name, arity) {#name, (DL_FUNC)(void (*)(void))name, arity}

static const R_CallMethodDef entries[] = {ENTRY(array_chunk_of, 2), ENTRY(array_dims, 1),
                                          ENTRY(array_dtype, 1),    ENTRY(array_locate, 2),
                                          ENTRY(array_part, 2),     ENTRY(array_part_count, 1),
                                          ENTRY(array_read, 5),     ENTRY(array_references, 2),
                                          ENTRY(array_shape, 1),    ENTRY(array_unpacked, 1),
                                          ENTRY(array_view, 2),     ENTRY(group_names, 1),
                                          ENTRY(node_attribute, 2), ENTRY(node_attribute_names, 1),
                                          ENTRY(node_child, 2),     ENTRY(node_clone, 1),
                                          ENTRY(node_is_array, 1),  ENTRY(node_join, 5),
                                          ENTRY(node_open, 2),      ENTRY(node_save, 3),
                                          ENTRY(node_sources, 1),   ENTRY(select_all, 1),
                                          ENTRY(select_axes, 3),    ENTRY(select_counted, 2),
                                          ENTRY(select_mask, 2),    ENTRY(select_points, 2),
                                          {NULL, NULL, 0}};

void R_init_zarrweave(DllInfo *dll) {
  R_registerRoutines(dll, NULL, entries, NULL, NULL);
  R_useDynamicSymbols(dll, FALSE);
}

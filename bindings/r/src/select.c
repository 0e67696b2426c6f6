/* Turns R's subscripts into a selection. Each select_* function gives a box. */
#include <stdio.h>

#include "binding.h"

static const zw_index whole_axis = {.kind = ZW_INDEX_SLICE, .start = ZW_OMITTED, .stop = ZW_OMITTED, .step = 1};

/* Lists a subscript of plain numbers from 1 to `length`. Says whether it is one. */
static bool list_plain(SEXP subscript, double length, zw_index *index) {
  if (Rf_isObject(subscript) || (TYPEOF(subscript) != INTSXP && TYPEOF(subscript) != REALSXP)) return false;
  size_t count = (size_t)XLENGTH(subscript);
  const int *integers = TYPEOF(subscript) == INTSXP ? INTEGER_RO(subscript) : NULL;
  const double *doubles = integers ? NULL : REAL_RO(subscript);
  uint64_t *shape = (uint64_t *)R_alloc(1 + count, sizeof *shape), *positions = shape + 1;
  *shape = count;
  for (size_t i = 0; i < count; i++) {
    double number = integers ? integers[i] : doubles[i];
    if (!(number >= 1 && number <= length && number < 0x1p53)) return false;
    positions[i] = (uint64_t)number - 1;
  }
  *index = (zw_index){.kind = ZW_INDEX_ARRAY, .values = positions, .shape = shape, .ndim = 1};
  return true;
}

/* Negative numbers, zeros, logicals and errors are left to positions(), which applies R's own rules. */
static zw_index listed(SEXP subscript, double length) {
  zw_index index;
  if (list_plain(subscript, length, &index)) return index;
  SEXP quoted = PROTECT(Rf_lang2(R_QuoteSymbol, subscript));
  SEXP picked = PROTECT(call_package("positions", quoted, PROTECT(Rf_ScalarReal(length))));
  if (!list_plain(picked, length, &index)) fail_with("index", "a subscript is beyond 2^53");
  UNPROTECT(3);
  return index;
}

/* Evenly spaced positions become a slice, which is cheaper to plan and to copy. */
static zw_index simplified(zw_index list) {
  const int64_t *positions = list.values;
  uint64_t count = *list.shape;
  int64_t step = count > 1 ? positions[1] - positions[0] : 1;
  if (count == 0 || step == 0) return list;
  for (uint64_t i = 2; i < count; i++) {
    if (positions[i] - positions[i - 1] != step) return list;
  }
  int64_t stop = positions[count - 1] + step;
  return (zw_index){.kind = ZW_INDEX_SLICE, .start = positions[0], .stop = stop < 0 ? ZW_OMITTED : stop, .step = step};
}

typedef struct {
  uint64_t shape[ZW_MAX_DIMS];
  size_t ndim;
} extent;

static extent extent_of(SEXP array) {
  extent of;
  CHECK(zw_array_shape, node_of(array), of.shape, ZW_MAX_DIMS, &of.ndim);
  return of;
}

static SEXP new_selection(const extent *of, const zw_index *indices, size_t count, uint32_t indexing) {
  MAKE(selection, made, zw_selection_new, of->shape, of->ndim, indices, count, indexing);
  UNPROTECT(1);
  return made_box;
}

SEXP select_all(SEXP array) {
  extent of = extent_of(array);
  return new_selection(&of, NULL, 0, ZW_INDEXING_OUTER);
}

/* The subscripts are the `count` dots of `frame`, one for each dimension. Any may be empty, as in x[, 1]. */
SEXP select_axes(SEXP array, SEXP frame, SEXP count) {
  extent of = extent_of(array);
  char text[80];
  if ((size_t)Rf_asInteger(count) != of.ndim) {
    snprintf(text, sizeof text, "the array has %zu dimensions, but %d were indexed", of.ndim, Rf_asInteger(count));
    fail_with("index", text);
  }
  zw_index indices[ZW_MAX_DIMS];
  for (size_t n = 1; n <= of.ndim; n++) {
    size_t axis = of.ndim - n;
    snprintf(text, sizeof text, "..%zu", n);
    SEXP dot = Rf_install(text);
    bool is_empty = Rf_asLogical(Rf_eval(PROTECT(Rf_lang2(Rf_install("missing"), dot)), frame));
    SEXP subscript = PROTECT(is_empty ? R_NilValue : Rf_eval(dot, frame));
    indices[axis] = is_empty ? whole_axis : simplified(listed(subscript, (double)of.shape[axis]));
    UNPROTECT(2);
  }
  return new_selection(&of, indices, of.ndim, ZW_INDEXING_OUTER);
}

/* `coordinates` is a list of one vector for each dimension. */
SEXP select_points(SEXP array, SEXP coordinates) {
  extent of = extent_of(array);
  zw_index indices[ZW_MAX_DIMS];
  for (size_t axis = 0; axis < of.ndim; axis++) {
    indices[axis] = listed(VECTOR_ELT(coordinates, (R_xlen_t)(of.ndim - 1 - axis)), (double)of.shape[axis]);
  }
  return new_selection(&of, indices, of.ndim, ZW_INDEXING_POINTS);
}

/* `subscript` counts through the elements. */
SEXP select_counted(SEXP array, SEXP subscript) {
  extent of = extent_of(array);
  double length = 1;
  for (size_t axis = 0; axis < of.ndim; axis++) length *= (double)of.shape[axis];
  const zw_index flat = listed(subscript, length);
  const uint64_t *positions = flat.values, count = *flat.shape;
  uint64_t *coordinates = (uint64_t *)R_alloc(count * of.ndim + 1, sizeof *coordinates);
  for (size_t i = 0; i < count; i++) {
    uint64_t rest = positions[i];
    for (size_t axis = of.ndim; axis--; rest /= of.shape[axis]) coordinates[axis * count + i] = rest % of.shape[axis];
  }
  zw_index indices[ZW_MAX_DIMS];
  for (size_t axis = 0; axis < of.ndim; axis++) indices[axis] = flat, indices[axis].values = coordinates + axis * count;
  return new_selection(&of, indices, of.ndim, ZW_INDEXING_POINTS);
}

/* `mask` has a logical for each element. */
SEXP select_mask(SEXP array, SEXP mask) {
  extent of = extent_of(array);
  size_t count = (size_t)XLENGTH(mask);
  const int *logicals = LOGICAL_RO(mask);
  uint8_t *flags = (uint8_t *)R_alloc(count, 1);
  int bits = 0;
  for (size_t i = 0; i < count; i++) {
    int logical = logicals[i];
    bits |= logical, flags[i] = (uint8_t)logical;
  }
  if (bits < 0) fail_with("index", "a subscript is NA"); /* Only NA has the sign bit. */
  zw_index index = {.kind = ZW_INDEX_MASK, .values = flags, .shape = of.shape, .ndim = of.ndim};
  return new_selection(&of, &index, 1, ZW_INDEXING_POINTS);
}

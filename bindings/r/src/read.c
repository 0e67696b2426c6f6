/* Reads into R's few vector types. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "binding.h"

static void check_interrupt(void *unused) {
  (void)unused;
  R_CheckUserInterrupt();
}

/* R_ToplevelExec stops the interrupt's longjmp short of the library, which is cancelled instead. */
static bool uninterrupted(void *context, uint64_t done, uint64_t total) {
  (void)done, (void)total;
  return R_ToplevelExec(check_interrupt, context);
}

static const zw_progress interruptible = {uninterrupted, NULL, 100};

typedef struct {
  const zw_node *array;
  const zw_selection *selection;
  zw_dtype dtype;
  size_t count, item_size;
} request;

static SEXP read_integers(const request *r) {
  SEXP result = PROTECT(Rf_allocVector(r->dtype == ZW_BOOL ? LGLSXP : INTSXP, (R_xlen_t)r->count));
  int *out = INTEGER(result), has_lowest = 0;
  CHECK(zw_array_read_as, r->array, r->selection, ZW_INT32, NULL, out, r->count * sizeof *out, &interruptible);
  if (r->dtype == ZW_INT32) {
    for (size_t i = 0; i < r->count; i++) has_lowest |= out[i] == INT32_MIN;
  }
  if (has_lowest) { /* R would take -2^31 for NA, so only doubles can hold these values. */
    result = Rf_allocVector(REALSXP, (R_xlen_t)r->count);
    double *wide = REAL(result);
    for (size_t i = 0; i < r->count; i++) wide[i] = out[i];
  }
  UNPROTECT(1);
  return result;
}

static SEXP read_doubles(const request *r, bool nan_is_na) {
  bool is_complex = r->dtype == ZW_COMPLEX64 || r->dtype == ZW_COMPLEX128;
  SEXP result = PROTECT(Rf_allocVector(is_complex ? CPLXSXP : REALSXP, (R_xlen_t)r->count));
  void *out = is_complex ? (void *)COMPLEX(result) : REAL(result);
  CHECK(zw_array_read_as, r->array, r->selection, is_complex ? ZW_COMPLEX128 : ZW_FLOAT64, nan_is_na ? &NA_REAL : NULL,
        out, r->count * (is_complex ? sizeof(Rcomplex) : sizeof(double)), &interruptible);
  UNPROTECT(1);
  return result;
}

static void format_int64(char text[static 24], uint64_t bits, bool is_signed) {
  if (is_signed) snprintf(text, 24, "%" PRId64, (int64_t)bits);
  else snprintf(text, 24, "%" PRIu64, bits);
}

/* `how` is "exact", "double" or "character". */
static SEXP read_int64(const request *r, const char *how) {
  bool is_signed = r->dtype != ZW_UINT64, is_time = r->dtype == ZW_DATETIME || r->dtype == ZW_TIMEDELTA;
  bool as_text = !strcmp(how, "character"), exactly = !strcmp(how, "exact");
  SEXP numbers = PROTECT(Rf_allocVector(REALSXP, (R_xlen_t)r->count));
  SEXP texts = PROTECT(Rf_allocVector(STRSXP, as_text ? (R_xlen_t)r->count : 0));
  double *out = REAL(numbers);
  CHECK(zw_array_read_selection, r->array, r->selection, out, r->count * sizeof *out, &interruptible);
  for (size_t i = 0; i < r->count; i++) {
    uint64_t bits;
    char text[24];
    memcpy(&bits, out + i, sizeof bits);
    bool is_missing = is_time && (int64_t)bits == INT64_MIN;
    double value = is_signed ? (double)(int64_t)bits : (double)bits;
    bool is_exact =
        is_signed ? value < 0x1p63 && (int64_t)value == (int64_t)bits : value < 0x1p64 && (uint64_t)value == bits;
    if (as_text) {
      format_int64(text, bits, is_signed);
      SET_STRING_ELT(texts, (R_xlen_t)i, is_missing ? NA_STRING : Rf_mkChar(text));
    } else if (exactly && !is_exact) {
      char message[160];
      format_int64(text, bits, is_signed);
      snprintf(message, sizeof message, "no double equals %s; read with int64 = \"character\", or \"double\" to round",
               text);
      fail_with("precision", message);
    }
    out[i] = is_missing ? NA_REAL : value;
  }
  UNPROTECT(2);
  return as_text ? texts : numbers;
}

static SEXP read_opaque(const request *r) {
  if (r->item_size && r->count > (size_t)R_XLEN_T_MAX / r->item_size) fail_with("limit", "the selection is too large");
  SEXP result = PROTECT(Rf_allocVector(RAWSXP, (R_xlen_t)(r->count * r->item_size)));
  CHECK(zw_array_read_selection, r->array, r->selection, RAW(result), r->count * r->item_size, &interruptible);
  UNPROTECT(1);
  return result;
}

static SEXP read_strings(const request *r) {
  MAKE(strings, list, zw_array_read_strings, r->array, &r->selection, 1, &interruptible);
  SEXP result = PROTECT(r->dtype != ZW_BYTES ? strings_to_r(list) : Rf_allocVector(VECSXP, (R_xlen_t)r->count));
  for (size_t i = 0; r->dtype == ZW_BYTES && i < r->count; i++) {
    const uint64_t *offset = list->offsets + i;
    SET_VECTOR_ELT(result, (R_xlen_t)i, raw_to_r(list->data + offset[0], offset[1] - offset[0] - 1));
  }
  release_strings(list_box);
  UNPROTECT(2);
  return result;
}

static SEXP read_values(const request *r, bool nan_is_na, const char *int64) {
  switch (r->dtype) {
    case ZW_BOOL:
    case ZW_INT8:
    case ZW_UINT8:
    case ZW_INT16:
    case ZW_UINT16:
    case ZW_INT32: return read_integers(r);
    case ZW_UINT32:
    case ZW_FLOAT16:
    case ZW_FLOAT32:
    case ZW_FLOAT64:
    case ZW_COMPLEX64:
    case ZW_COMPLEX128: return read_doubles(r, nan_is_na);
    case ZW_INT64:
    case ZW_UINT64:
    case ZW_DATETIME:
    case ZW_TIMEDELTA: return read_int64(r, int64);
    case ZW_FIXED_BYTES:
    case ZW_FIXED_STRING:
    case ZW_STRING:
    case ZW_BYTES: return read_strings(r);
    default: return read_opaque(r);
  }
}

/* Gives `values` the reverse of `shape`. A result of one dimension stays a plain vector. */
static void set_dim(SEXP values, const uint64_t *shape, size_t ndim, bool drop) {
  uint64_t kept[ZW_MAX_DIMS + 1];
  size_t count = 0;
  while (ndim--) {
    if (!drop || shape[ndim] != 1) kept[count++] = shape[ndim];
  }
  if (count < 2) return;
  Rf_setAttrib(values, R_DimSymbol, PROTECT(counts_to_r(kept, count)));
  UNPROTECT(1);
}

/* Releases `selection`, which for points is large, without waiting for a collection. */
SEXP array_read(SEXP array, SEXP selection, SEXP drop, SEXP nan_is_na, SEXP int64) {
  request r = {.array = node_of(array), .selection = R_ExternalPtrAddr(selection), .count = 1};
  CHECK(zw_array_dtype, r.array, &r.dtype, &r.item_size);
  uint64_t shape[ZW_MAX_DIMS + 1];
  size_t ndim;
  CHECK(zw_selection_shape, r.selection, shape, ZW_MAX_DIMS, &ndim);
  for (size_t axis = 0; axis < ndim; axis++) r.count *= shape[axis];
  SEXP result = PROTECT(read_values(&r, Rf_asLogical(nan_is_na), text_of(int64)));
  release_selection(selection);
  if (TYPEOF(result) == RAWSXP) shape[ndim++] = r.item_size; /* The bytes of each element come first. */
  set_dim(result, shape, ndim, Rf_asLogical(drop));
  UNPROTECT(1);
  return result;
}

/* Selections, and reads into R's few vector types. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "binding.h"

/* NULL takes the whole axis. Evenly spaced positions become a slice, which is cheaper to plan and to copy. */
static zw_index index_of(SEXP numbers, bool points) {
  zw_index index = {.kind = ZW_INDEX_SLICE, .start = ZW_OMITTED, .stop = ZW_OMITTED, .step = 1};
  if (Rf_isNull(numbers)) return index;
  const int64_t *positions = positions_of(numbers);
  uint64_t *count = (uint64_t *)R_alloc(1, sizeof *count);
  *count = (uint64_t)XLENGTH(numbers);
  int64_t step = *count > 1 ? positions[1] - positions[0] : 1;
  bool even = !points && *count > 0 && step != 0;
  for (uint64_t i = 2; even && i < *count; i++) even = positions[i] - positions[i - 1] == step;
  if (!even) return (zw_index){.kind = ZW_INDEX_ARRAY, .values = positions, .shape = count, .ndim = 1};
  int64_t stop = positions[*count - 1] + step;
  return (zw_index){.kind = ZW_INDEX_SLICE, .start = positions[0], .stop = stop < 0 ? ZW_OMITTED : stop, .step = step};
}

/* The positions must be in bounds, because a slice is clipped where a list is refused. Gives a box. */
static SEXP new_selection(const zw_node *array, SEXP indices, bool points) {
  uint64_t shape[ZW_MAX_DIMS];
  size_t ndim, count = (size_t)XLENGTH(indices);
  CHECK(zw_array_shape, array, shape, ZW_MAX_DIMS, &ndim);
  zw_index *items = (zw_index *)R_alloc(count, sizeof *items);
  for (size_t i = 0; i < count; i++) items[i] = index_of(VECTOR_ELT(indices, (R_xlen_t)i), points);
  MAKE(selection, made, zw_selection_new, shape, ndim, items, count, points ? ZW_INDEXING_POINTS : ZW_INDEXING_OUTER);
  UNPROTECT(1);
  return made_box;
}

SEXP array_view(SEXP array, SEXP indices) {
  SEXP selection = PROTECT(new_selection(node_of(array), indices, false));
  MAKE(node, view, zw_array_view, node_of(array), R_ExternalPtrAddr(selection));
  UNPROTECT(2);
  return view_box;
}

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

/* The library asks for huge pages where it writes. Widening also writes before that, and would fault page by page. */
static void prefer_huge_pages(char *start, char *end) {
#ifdef MADV_HUGEPAGE
  const uintptr_t huge = 2 << 20, first = ((uintptr_t)start + huge - 1) / huge * huge,
                  last = (uintptr_t)end / huge * huge;
  if (first < last) madvise((void *)first, last - first, MADV_HUGEPAGE);
#else
  (void)start, (void)end;
#endif
}

/* Reads into the end of `room` bytes, so that the values can be widened in place from the front. */
static const char *read_tail(const request *r, void *out, size_t room) {
  size_t len = r->count * r->item_size;
  char *tail = (char *)out + (room - len);
  prefer_huge_pages(out, tail);
  CHECK(zw_array_read_selection, r->array, r->selection, tail, len, &interruptible);
  return tail;
}

/* Sets out[i] to `convert`, an expression of `value`. Whole blocks of a fixed length let the compiler vectorize. */
#define WIDEN(type, count, convert)                       \
  for (size_t first = 0; first < (count); first += 512) { \
    type block[512];                                      \
    size_t left = (count) - first;                        \
    if (left >= 512) {                                    \
      WIDEN_BLOCK(type, 512, convert);                    \
    } else {                                              \
      WIDEN_BLOCK(type, left, convert);                   \
    }                                                     \
  }
#define WIDEN_BLOCK(type, length, convert)                           \
  memcpy(block, tail + first * sizeof(type), length * sizeof(type)); \
  for (size_t i = 0; i < length; i++) {                              \
    type value = block[i];                                           \
    out[first + i] = (convert);                                      \
  }

static SEXP read_integers(const request *r) {
  SEXP result = PROTECT(Rf_allocVector(r->dtype == ZW_BOOL ? LGLSXP : INTSXP, (R_xlen_t)r->count));
  int *out = INTEGER(result);
  const char *tail = read_tail(r, out, r->count * sizeof *out);
  int has_lowest = 0;
  switch (r->dtype) {
    case ZW_BOOL: WIDEN(uint8_t, r->count, value != 0); break;
    case ZW_INT8: WIDEN(int8_t, r->count, value); break;
    case ZW_UINT8: WIDEN(uint8_t, r->count, value); break;
    case ZW_INT16: WIDEN(int16_t, r->count, value); break;
    case ZW_UINT16: WIDEN(uint16_t, r->count, value); break;
    default:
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

static double from_half(uint16_t bits) {
  int exponent = bits >> 10 & 31, fraction = bits & 1023;
  double size = exponent == 31  ? (fraction ? R_NaN : R_PosInf)
                : exponent == 0 ? ldexp(fraction, -24)
                                : ldexp(fraction + 1024, exponent - 25);
  return bits >> 15 ? -size : size;
}

static inline double with_nan(double value, double nan) { return isnan(value) ? nan : value; }

static SEXP read_doubles(const request *r, bool nan_is_na) {
  bool is_complex = r->dtype == ZW_COMPLEX64 || r->dtype == ZW_COMPLEX128;
  SEXP result = PROTECT(Rf_allocVector(is_complex ? CPLXSXP : REALSXP, (R_xlen_t)r->count));
  double *out = is_complex ? (double *)COMPLEX(result) : REAL(result);
  const double nan = nan_is_na ? NA_REAL : R_NaN;
  size_t count = is_complex ? 2 * r->count : r->count;
  const char *tail = read_tail(r, out, count * sizeof *out);
  switch (r->dtype) {
    case ZW_UINT32: WIDEN(uint32_t, count, value); break;
    case ZW_FLOAT16: WIDEN(uint16_t, count, with_nan(from_half(value), nan)); break;
    case ZW_FLOAT32:
    case ZW_COMPLEX64: WIDEN(float, count, with_nan(value, nan)); break;
    default:
      for (size_t i = 0; nan_is_na && i < count; i++) {
        if (isnan(out[i])) out[i] = nan;
      }
  }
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
  const char *tail = read_tail(r, out, r->count * sizeof *out);
  for (size_t i = 0; i < r->count; i++) {
    uint64_t bits;
    char text[24];
    memcpy(&bits, tail + i * sizeof bits, sizeof bits);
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

/* Writes at most four bytes for each of `count` UTF-32 characters, and gives their number. */
static size_t encode_utf8(const char *utf32, size_t count, char *out) {
  static const uint8_t leads[] = {0x00, 0xc0, 0xe0, 0xf0};
  size_t len = 0;
  for (size_t i = 0; i < count; i++) {
    uint32_t code;
    memcpy(&code, utf32 + 4 * i, 4);
    if (code > 0x10ffff) fail_with("chunk", "a string is not UTF-32");
    int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    out[len++] = (char)(leads[more] | code >> 6 * more);
    while (more--) out[len++] = (char)(0x80 | (code >> 6 * more & 0x3f));
  }
  return len;
}

/* Padded text loses its padding. Opaque bytes and records become a list of raw vectors. */
static SEXP read_fixed(const request *r) {
  bool is_text = r->dtype == ZW_FIXED_BYTES || r->dtype == ZW_FIXED_STRING;
  if (r->item_size && r->count > (size_t)R_XLEN_T_MAX / r->item_size) fail_with("limit", "the selection is too large");
  size_t room = r->count * r->item_size;
  SEXP bytes = PROTECT(Rf_allocVector(RAWSXP, (R_xlen_t)room));
  const char *item = read_tail(r, RAW(bytes), room);
  SEXP result = PROTECT(Rf_allocVector(is_text ? STRSXP : VECSXP, (R_xlen_t)r->count));
  char *utf8 = R_alloc(r->item_size + 1, 1);
  for (R_xlen_t i = 0; i < (R_xlen_t)r->count; i++, item += r->item_size) {
    if (!is_text) {
      SET_VECTOR_ELT(result, i, raw_to_r(item, r->item_size));
      continue;
    }
    size_t len = r->dtype == ZW_FIXED_STRING ? encode_utf8(item, r->item_size / 4, utf8) : r->item_size;
    const char *text = r->dtype == ZW_FIXED_STRING ? utf8 : item;
    while (len > 0 && text[len - 1] == 0) len--;
    SET_STRING_ELT(result, i, text_to_r(text, len));
  }
  UNPROTECT(2);
  return result;
}

static SEXP read_variable(const request *r) {
  MAKE(strings, list, zw_array_read_strings, r->array, &r->selection, 1, &interruptible);
  SEXP result = PROTECT(r->dtype == ZW_STRING ? strings_to_r(list) : Rf_allocVector(VECSXP, (R_xlen_t)r->count));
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
    case ZW_STRING:
    case ZW_BYTES: return read_variable(r);
    default: return read_fixed(r);
  }
}

SEXP array_read(SEXP array, SEXP indices, SEXP points, SEXP nan_is_na, SEXP int64) {
  request r = {.array = node_of(array), .count = 1};
  CHECK(zw_array_dtype, r.array, &r.dtype, &r.item_size);
  SEXP selection = PROTECT(new_selection(r.array, indices, Rf_asLogical(points)));
  r.selection = R_ExternalPtrAddr(selection);
  uint64_t shape[ZW_MAX_DIMS];
  size_t ndim;
  CHECK(zw_selection_shape, r.selection, shape, ZW_MAX_DIMS, &ndim);
  for (size_t axis = 0; axis < ndim; axis++) r.count *= shape[axis];
  SEXP result = read_values(&r, Rf_asLogical(nan_is_na), text_of(int64));
  release_selection(selection);
  UNPROTECT(1);
  return result;
}

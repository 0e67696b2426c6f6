/* Boxes, conditions, and conversions of small values. */
#include <limits.h>
#include <string.h>

#include "binding.h"

SEXP new_box(R_CFinalizer_t release) {
  SEXP box = PROTECT(R_MakeExternalPtr(NULL, Rf_install("zarrweave"), R_NilValue));
  R_RegisterCFinalizerEx(box, release, TRUE);
  UNPROTECT(1);
  return box;
}

#define RELEASE(type)                         \
  void release_##type(SEXP box) {             \
    zw_##type##_free(R_ExternalPtrAddr(box)); \
    R_ClearExternalPtr(box);                  \
  }
RELEASE(buffer)
RELEASE(grid)
RELEASE(manifest)
RELEASE(node)
RELEASE(references)
RELEASE(selection)
RELEASE(strings)

SEXP call_package(const char *function, SEXP first, SEXP second) {
  SEXP package = PROTECT(R_FindNamespace(PROTECT(Rf_mkString("zarrweave"))));
  SEXP result = Rf_eval(PROTECT(Rf_lang3(Rf_install(function), first, second)), package);
  UNPROTECT(3);
  return result;
}

void fail_with(const char *kind, const char *message) {
  SEXP r_kind = PROTECT(Rf_mkString(kind));
  call_package("fail", r_kind, PROTECT(Rf_ScalarString(Rf_mkCharCE(message, CE_UTF8))));
  UNPROTECT(2);
}

static SEXP signal_error(void *err) {
  static const char *const kinds[] = {"ok",     "format",   "access",    "source", "stale",     "chunk",
                                      "concat", "limit",    "index",     "key",    "not_found", "exists",
                                      "write",  "argument", "cancelled", "panic"};
  size_t status = zw_error_status(err);
  fail_with(status < sizeof kinds / sizeof *kinds ? kinds[status] : "unknown", zw_error_message(err));
  return R_NilValue;
}

static void release_error(void *err) { zw_error_free(err); }

void fail(zw_error *err) { R_ExecWithCleanup(signal_error, err, release_error, err); }

const zw_node *node_of(SEXP box) {
  if (TYPEOF(box) != EXTPTRSXP || R_ExternalPtrTag(box) != Rf_install("zarrweave")) {
    fail_with("argument", "expected an array or group from zw_open()");
  }
  if (!R_ExternalPtrAddr(box)) {
    fail_with("argument", "this object was saved or sent to another process; open it again with zw_open()");
  }
  return R_ExternalPtrAddr(box);
}

const char *text_of(SEXP string) {
  if (!Rf_isString(string) || XLENGTH(string) != 1 || STRING_ELT(string, 0) == NA_STRING) {
    fail_with("argument", "a name or location must be one string");
  }
  return Rf_translateCharUTF8(STRING_ELT(string, 0));
}

SEXP text_to_r(const char *text, size_t len) {
  if (len > INT_MAX || memchr(text, 0, len)) {
    fail_with("precision", "R cannot hold a string that contains a zero byte or has 2^31 bytes");
  }
  return Rf_mkCharLenCE(text, (int)len, CE_UTF8);
}

SEXP strings_to_r(const zw_strings *strings) {
  SEXP out = PROTECT(Rf_allocVector(STRSXP, (R_xlen_t)strings->count));
  for (size_t i = 0; i < strings->count; i++) {
    const uint64_t *offset = strings->offsets + i;
    SET_STRING_ELT(out, (R_xlen_t)i, text_to_r(strings->data + offset[0], offset[1] - offset[0] - 1));
  }
  UNPROTECT(1);
  return out;
}

SEXP raw_to_r(const void *bytes, size_t len) {
  SEXP out = Rf_allocVector(RAWSXP, (R_xlen_t)len);
  if (len) memcpy(RAW(out), bytes, len);
  return out;
}

SEXP counts_to_r(const uint64_t *counts, size_t len) {
  SEXP result = Rf_allocVector(REALSXP, (R_xlen_t)len);
  for (size_t i = 0; i < len; i++) REAL(result)[i] = (double)counts[i];
  return result;
}

int64_t *positions_of(SEXP numbers) {
  R_xlen_t count = XLENGTH(numbers);
  const double *values = REAL_RO(numbers);
  int64_t *positions = (int64_t *)R_alloc((size_t)count, sizeof *positions);
  for (R_xlen_t i = 0; i < count; i++) {
    if (!(values[i] >= 0 && values[i] < 0x1p53)) fail_with("index", "an index is NA or out of bounds");
    positions[i] = (int64_t)values[i];
  }
  return positions;
}

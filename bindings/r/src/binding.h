/* What the files of the R binding share.
 *
 * R leaves a function by longjmp, on any error and from any allocation. So whatever the library makes goes
 * straight into a box that was allocated beforehand, and whose finalizer releases it.
 *
 * Shapes and indices here are in C's order and count from 0. Only select.c takes R's own.
 */
#ifndef ZARRWEAVE_R_BINDING_H
#define ZARRWEAVE_R_BINDING_H

#define R_NO_REMAP
#include <R.h>
#include <Rinternals.h>
#include <zarrweave.h>

/* Calls `function(..., err)`, and signals a condition if it fails. */
#define CHECK(function, ...)                               \
  do {                                                     \
    zw_error *err_;                                        \
    if (function(__VA_ARGS__, &err_) != ZW_OK) fail(err_); \
  } while (0)

/* Declares `name`, made by `function(..., &name, err)`, and `name_box`, which owns it and is left protected. */
#define MAKE(type, name, function, ...)               \
  SEXP name##_box = PROTECT(new_box(release_##type)); \
  zw_##type *name;                                    \
  CHECK(function, __VA_ARGS__, &name);                \
  R_SetExternalPtrAddr(name##_box, name)

SEXP new_box(R_CFinalizer_t release);
void release_buffer(SEXP box);
void release_grid(SEXP box);
void release_manifest(SEXP box);
void release_node(SEXP box);
void release_references(SEXP box);
void release_selection(SEXP box);
void release_strings(SEXP box);

/* Calls one of the package's R functions. */
SEXP call_package(const char *function, SEXP first, SEXP second);

/* Signals the R condition for `err`, which it releases, or for a failure of the binding's own. Neither returns. */
void fail(zw_error *err);
void fail_with(const char *kind, const char *message);

const zw_node *node_of(SEXP box);
const char *text_of(SEXP string);
SEXP strings_to_r(const zw_strings *strings);
SEXP counts_to_r(const uint64_t *counts, size_t len);
SEXP raw_to_r(const void *bytes, size_t len);
SEXP text_to_r(const char *text, size_t len);

/* Whole numbers held as doubles. The memory lasts until the .Call returns. */
int64_t *positions_of(SEXP numbers);

SEXP select_all(SEXP array);
SEXP select_axes(SEXP array, SEXP frame, SEXP count);
SEXP select_counted(SEXP array, SEXP subscript);
SEXP select_mask(SEXP array, SEXP mask);
SEXP select_points(SEXP array, SEXP coordinates);
SEXP array_read(SEXP array, SEXP selection, SEXP drop, SEXP nan_is_na, SEXP int64);

#endif

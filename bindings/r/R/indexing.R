# Turns R's subscripts into one read.
#
# Reversing the axes makes column-major order the same as C order, so values are never rearranged.

# What `index` picks from `n` places by R's own rules. seq_len() allocates nothing.
positions <- function(index, n) {
  if (is.object(index) || !(is.null(index) || is.numeric(index) || is.logical(index))) {
    fail("index", "a subscript must be plain numbers or logicals")
  }
  if (is.logical(index) && length(index) > n) fail("index", "a logical subscript is too long")
  picked <- tryCatch(seq_len(n)[as.vector(index)], error = function(e) fail("index", conditionMessage(e)))
  if (anyNA(picked)) fail("index", sprintf("a subscript is NA, or beyond the length %.0f", n))
  picked
}

# Single elements: by a matrix's rows, by a mask, or by counting through the array.
select_elements <- function(x, index) {
  lengths <- extents(x)
  if (is.logical(index) && !is.object(index) && length(index) == prod(lengths)) return(.Call(C_select_mask, x, index))
  if (is.matrix(index) && is.numeric(index) && ncol(index) == length(lengths)) {
    if (any(index < 1, na.rm = TRUE)) fail("index", "a matrix subscript must be positive")
    return(.Call(C_select_points, x, lapply(seq_along(lengths), function(axis) index[, axis])))
  }
  .Call(C_select_counted, x, index)
}

`[.zarrweave_array` <- function(x, ..., drop = TRUE, int64 = NULL) {
  settings <- settings_of(x)
  if (is.null(int64)) int64 <- settings$int64 else require_int64(int64)
  if (!missing(drop)) require_flag(drop, "drop")
  count <- ...length()
  if (count == 0 || (count == 1 && missing(..1))) {
    selection <- .Call(C_select_all, x)
    drop <- FALSE
  } else if (count > 1 || (rank <- length(.Call(C_array_shape, x))) == 1) {
    selection <- .Call(C_select_axes, x, environment(), count)
  } else if (rank == 0) {
    return(x[int64 = int64][positions(..1, 1)])
  } else {
    selection <- select_elements(x, ..1)
  }
  .Call(C_array_read, x, selection, drop, settings$unpack, int64)
}

zw_view <- function(x, ...) {
  wrap(.Call(C_array_view, stored_node(x), .Call(C_select_axes, x, environment(), ...length())), settings_of(x))
}

# Whatever needs all the values reads them once.

in_memory <- function(x) if (inherits(x, "zarrweave_array")) x[] else x

as.array.zarrweave_array <- function(x, ...) as.array(x[])

as.vector.zarrweave_array <- function(x, mode = "any") as.vector(x[], mode)

as.double.zarrweave_array <- function(x, ...) as.double(x[])

summary.zarrweave_array <- function(object, ...) summary(as.vector(object), ...)

# The default method finds all external pointers equal.
all.equal.zarrweave_node <- function(target, current, ...) {
  contents <- function(x) if (inherits(x, "zarrweave_group")) as.list(x) else in_memory(x)
  all.equal(contents(target), contents(current), ...)
}

is.na.zarrweave_array <- function(x) is.na(x[])

mean.zarrweave_array <- function(x, ...) mean(x[], ...)

globalVariables(".Generic")

Math.zarrweave_array <- function(x, ...) match.fun(.Generic)(x[], ...)

Ops.zarrweave_array <- function(e1, e2) {
  if (missing(e2)) match.fun(.Generic)(e1[]) else match.fun(.Generic)(in_memory(e1), in_memory(e2))
}

Summary.zarrweave_array <- function(..., na.rm = FALSE) {
  do.call(.Generic, c(lapply(list(...), in_memory), na.rm = na.rm))
}

# Turns R's subscripts into one read.
#
# Reversing the axes makes column-major order the same as C order, so values are never rearranged.

# What `index` picks from `n` places by R's own rules, counted from 0. seq_len() allocates nothing.
positions <- function(index, n) {
  if (is.object(index) || !(is.null(index) || is.numeric(index) || is.logical(index))) {
    fail("index", "a subscript must be plain numbers or logicals")
  }
  if (is.logical(index) && length(index) > n) fail("index", "a logical subscript is too long")
  picked <- tryCatch(seq_len(n)[as.vector(index)], error = function(e) fail("index", conditionMessage(e)))
  if (anyNA(picked)) fail("index", sprintf("a subscript is NA, or beyond the length %.0f", n))
  picked - 1
}

# Which of the caller's `...` were left empty, as in x[, 1].
empty_dots <- function(caller = parent.frame()) {
  is_empty <- function(n) eval(call("missing", as.name(paste0("..", n))), caller)
  vapply(seq_len(eval(quote(...length()), caller)), is_empty, NA)
}

# The positions on each axis, with NULL for all of it.
axis_positions <- function(lengths, ...) {
  empty <- empty_dots()
  if (length(empty) != length(lengths)) {
    fail("index", sprintf("the array has %d dimensions, but %d were indexed", length(lengths), length(empty)))
  }
  lapply(seq_along(lengths), function(axis) if (!empty[axis]) positions(...elt(axis), lengths[axis]))
}

# The coordinates of single elements, one vector for each axis: from a matrix's rows, or by counting through the array.
point_positions <- function(lengths, index) {
  if (is.matrix(index) && is.numeric(index) && ncol(index) == length(lengths)) {
    if (any(index < 1, na.rm = TRUE)) fail("index", "a matrix subscript must be positive")
    return(lapply(seq_along(lengths), function(axis) positions(index[, axis], lengths[axis])))
  }
  flat <- positions(index, prod(lengths))
  strides <- cumprod(c(1, lengths))
  lapply(seq_along(lengths), function(axis) flat %/% strides[axis] %% lengths[axis])
}

`[.zarrweave_array` <- function(x, ..., drop = TRUE, int64 = NULL) {
  settings <- settings_of(x)
  if (is.null(int64)) int64 <- settings$int64
  require_int64(int64)
  require_flag(drop, "drop")
  lengths <- extents(x)
  read <- function(picked, points) .Call(C_array_read, x, rev(picked), points, settings$unpack, int64)

  if (...length() <= 1 && all(empty_dots())) {
    picked <- list()
    drop <- FALSE
  } else if (...length() == 1 && length(lengths) == 0) {
    return(read(list(), FALSE)[positions(..1, 1) + 1])
  } else if (...length() == 1 && length(lengths) > 1) {
    return(read(point_positions(lengths, ..1), TRUE))
  } else {
    picked <- axis_positions(lengths, ...)
    listed <- !vapply(picked, is.null, NA)
    lengths[listed] <- base::lengths(picked[listed])
  }
  if (drop) lengths <- lengths[lengths != 1]
  values <- read(picked, FALSE)
  if (length(lengths) > 1) dim(values) <- lengths
  values
}

zw_view <- function(x, ...) {
  wrap(.Call(C_array_view, stored_node(x), rev(axis_positions(extents(x), ...))), settings_of(x))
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

# Writes arrays as raw files with Kerchunk references. Sizes are given in R's order.

library(zarrweave)

# The references of an array that is one chunk of `bytes`.
references <- function(bytes, dtype, dim, attributes = NULL, ...) {
  path <- tempfile()
  writeBin(bytes, path)
  shape <- as.list(rev(dim))
  refs <- list(.zarray = list(zarr_format = 2, shape = shape, chunks = shape, dtype = dtype, ...))
  refs$.zattrs <- attributes
  refs[[paste(rep("0", max(length(dim), 1)), collapse = ".")]] <- list(path, 0, length(bytes))
  refs
}

group <- function(..., attributes = NULL) {
  members <- Map(function(name, refs) setNames(refs, paste0(name, "/", names(refs))), ...names(), list(...))
  refs <- c(list(.zgroup = list(zarr_format = 2)), do.call(c, unname(members)))
  refs$.zattrs <- attributes
  refs
}

saved <- function(refs) {
  path <- tempfile(fileext = ".json")
  writeLines(zarrweave:::json(refs), path, useBytes = TRUE)
  path
}

lazy <- function(...) zw_open(saved(references(...)))

bytes <- function(values, size) writeBin(as.vector(values), raw(), size = size)

# Little-endian bytes from numbers written in hexadecimal.
hex <- function(...) {
  one <- function(text) rev(as.raw(strtoi(substring(text, seq(1, nchar(text), 2), seq(2, nchar(text), 2)), 16)))
  unlist(lapply(c(...), one))
}

same <- function(found, expected) {
  if (!identical(found, expected)) {
    stop(deparse1(substitute(found)), " is ", deparse1(found), ", not ", deparse1(expected))
  }
}

fails <- function(expression, kind) {
  found <- tryCatch({ expression; "no error" }, zarrweave_error = function(e) class(e)[1])
  if (found != sprintf("zarrweave_%s_error", kind)) stop(deparse1(substitute(expression)), " gave ", found)
}

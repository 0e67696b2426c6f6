# What the drivers for the R package and for ncdf4 share. run.py describes the arguments and the protocol.

job <- as.list(commandArgs(trailingOnly = TRUE))
if (length(job) == 0) quit()
names(job) <- c("operation", "location", "name", "argument", "threads")

numbers <- function() readBin(job$argument, "integer", file.size(job$argument) / 8, size = 8)

# For each key, a matrix with the rows start, count and step, and a column for each of R's dimensions.
slices <- function(ndim) {
  keys <- asplit(array(numbers() + c(1L, 0L, 0L), c(3, ndim, length(numbers()) / (3 * ndim))), 3)
  lapply(keys, function(key) key[, ndim:1, drop = FALSE])
}

# `perform` gives a list of results. `prepare` runs before every round.
serve <- function(perform, prepare = function() NULL) {
  input <- file("stdin", "r")
  prepare()
  while (length(dump <- readLines(input, 1))) {
    start <- Sys.time()
    results <- perform()
    seconds <- as.double(Sys.time()) - as.double(start)
    if (nzchar(dump)) {
      results <- unlist(results)
      writeBin(if (is.character(results) || is.raw(results)) results else as.double(results), dump)
    }
    rm(results)
    prepare()
    gc(full = FALSE)
    cat(seconds, "\n")
    flush(stdout())
  }
}

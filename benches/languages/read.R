# The R driver.
library(zarrweave)
source("driver.R")

opened <- function() zw_open(job$location, unpack = FALSE)
root <- opened()
x <- root[[job$name]]
lengths <- dim(x)

# The subscripts of each read. One that takes a whole dimension is left empty.
everything <- rep(alist(, )[1], length(lengths))
subscripts <- function(key) {
  partial <- which(key[2, ] < lengths)
  replace(everything, partial, lapply(partial, function(n) seq(key[1, n], by = key[3, n], length.out = key[2, n])))
}
keys <- switch(job$operation,
  save = list(),
  rows = list(replace(everything, length(lengths), list(numbers() + 1L))),
  points = list(list(matrix(numbers() + 1L, ncol = length(lengths))[, length(lengths):1])),
  mask = list(list(replace(array(FALSE, lengths), numbers() + 1L, TRUE))),
  lapply(slices(length(lengths)), subscripts)
)
reads <- lapply(keys, function(key) as.call(c(quote(`[`), quote(x), key)))

serve(function() {
  if (job$operation == "save") zw_save(root, job$argument, overwrite = TRUE)
  if (job$operation == "open") x <- opened()[[job$name]]
  lapply(reads, eval, environment())
})

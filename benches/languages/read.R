# Prints the median seconds of a whole-array read into a new array: read.R LOCATION ARRAY ROUNDS
library(zarrweave)

arguments <- commandArgs(trailingOnly = TRUE)
array <- zw_open(arguments[1])[[arguments[2]]]

# system.time() collects first, so freeing the last round's values is not timed.
seconds <- replicate(as.integer(arguments[3]), system.time(array[])[["elapsed"]])
cat(sprintf("%.6f\n", median(seconds)))

library(zarrweave)

arguments <- commandArgs(trailingOnly = TRUE)
temp <- zw_open(arguments[1])$temp
values <- c(temp[], temp[c(FALSE, TRUE), 4, seq(dim(temp)[3], 1, by = -7)])
stopifnot(!is.nan(values))
writeBin(values, arguments[2])

# The driver for ncdf4. LOCATION is a pattern of files, which are joined along the last dimension.
library(ncdf4)
source("driver.R")

# Opens again, so that no round finds the chunks that the last one decoded.
files <- list()
reopen <- function() {
  lapply(files, nc_close)
  files <<- lapply(Sys.glob(job$location), nc_open)
}
reopen()
ndim <- files[[1]]$var[[job$name]]$ndims
keys <- slices(ndim)

read <- function(key) {
  if (length(files) == 1) return(ncvar_get(files[[1]], job$name, key[1, ], key[2, ]))
  parts <- lapply(files, ncvar_get, job$name, key[1, ], replace(key[2, ], ndim, -1))
  `dim<-`(unlist(parts), key[2, ])
}

serve(function() lapply(keys, read), reopen)

# Every failure, the C code's too, is signalled here.
fail <- function(kind, message) {
  if (kind == "cancelled") {
    # The library has stopped for an interrupt, which now goes on as R's own would.
    signalCondition(structure(list(), class = c("interrupt", "condition")))
    invokeRestart("abort")
  }
  stop(errorCondition(message, class = c(sprintf("zarrweave_%s_error", kind), "zarrweave_error")))
}

require_flag <- function(value, name) {
  if (!isTRUE(value) && !isFALSE(value)) fail("argument", sprintf("`%s` must be TRUE or FALSE", name))
}

require_int64 <- function(value) {
  if (length(value) != 1 || !value %in% c("exact", "double", "character")) {
    fail("argument", '`int64` must be "exact", "double" or "character"')
  }
}

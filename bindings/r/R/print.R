# Display. It reads no values, and escapes what came from a file.

format.zarrweave_array <- function(x, ...) {
  names <- encodeString(zw_dims(x))
  axes <- paste0(names, ifelse(nzchar(names), ": ", ""), sprintf("%.0f", extents(x)), collapse = ", ")
  sprintf("%s [%s]", encodeString(zw_dtype(x)), axes)
}

format.zarrweave_group <- function(x, ...) sprintf("group of %d", length(x))

print.zarrweave_node <- function(x, ...) {
  member <- function(name) tryCatch(format(x[[name]]), zarrweave_error = conditionMessage)
  attribute <- function(value) {
    toString(if (is.character(value)) encodeString(value, quote = '"') else value, width = getOption("width"))
  }
  members <- if (inherits(x, "zarrweave_group")) names(x) else character()
  attributes <- zw_attributes(x)
  writeLines(c(
    paste("<zarrweave>", format(x)),
    sprintf("  $%s %s", format(encodeString(members)), vapply(members, member, "")),
    sprintf("  %s = %s", encodeString(as.character(names(attributes))), vapply(attributes, attribute, ""))
  ))
  invisible(x)
}

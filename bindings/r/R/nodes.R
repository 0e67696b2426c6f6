# Arrays and groups: opening, metadata and saving.
#
# An object is an external pointer to what reads use. It carries the same node before unpacking ("stored"),
# and the choices made in zw_open() ("settings").

wrap <- function(stored, settings) {
  is_array <- .Call(C_node_is_array, stored)
  node <- if (is_array && settings$unpack) .Call(C_array_unpacked, stored) else .Call(C_node_clone, stored)
  kind <- if (is_array) "zarrweave_array" else "zarrweave_group"
  structure(node, stored = stored, settings = settings, class = c(kind, "zarrweave_node"))
}

stored_node <- function(x) attr(x, "stored", exact = TRUE)
settings_of <- function(x) attr(x, "settings", exact = TRUE)
expanded <- function(location) if (is.character(location)) path.expand(location)

zw_open <- function(location, ..., unpack = TRUE, int64 = "exact") {
  require_flag(unpack, "unpack")
  require_int64(int64)
  wrap(.Call(C_node_open, expanded(location), json_options(...)), list(unpack = unpack, int64 = int64))
}

zw_save <- function(x, location, overwrite = FALSE, ...) {
  .Call(C_node_save, stored_node(x), expanded(location), json_options(overwrite = overwrite, ...))
  invisible(x)
}

zw_stored <- function(x) wrap(stored_node(x), list(unpack = FALSE, int64 = settings_of(x)$int64))

zw_sources <- function(x) .Call(C_node_sources, stored_node(x))

zw_attributes <- function(x) {
  value <- function(name) {
    node <- .Call(C_node_attribute, x, name)
    read <- function(int64) .Call(C_array_read, node, .Call(C_select_all, node), FALSE, FALSE, int64)
    tryCatch(read("exact"), zarrweave_precision_error = function(e) read("character"))
  }
  sapply(.Call(C_node_attribute_names, x), value, simplify = FALSE)
}

zw_dims <- function(x) rev(.Call(C_array_dims, x))

zw_dtype <- function(x) .Call(C_array_dtype, x)

# dim() is NULL for a scalar, as it is for R's own.
extents <- function(x) rev(.Call(C_array_shape, x))

dim.zarrweave_array <- function(x) {
  lengths <- extents(x)
  if (length(lengths) == 0) NULL else if (all(lengths <= .Machine$integer.max)) as.integer(lengths) else lengths
}

length.zarrweave_array <- function(x) prod(extents(x))

names.zarrweave_group <- function(x) .Call(C_group_names, x)

length.zarrweave_group <- function(x) length(names(x))

`[[.zarrweave_group` <- function(x, i) {
  if (is.numeric(i)) i <- names(x)[[i]]
  wrap(.Call(C_node_child, x, i), settings_of(x))
}

`$.zarrweave_group` <- function(x, name) x[[name]]

as.list.zarrweave_group <- function(x, ...) sapply(names(x), function(name) x[[name]], simplify = FALSE)

# Options travel as JSON. Whatever has names is an object, and a vector of length 1 is a scalar.
json <- function(x) {
  if (is.null(x)) return("null")
  each <- function() vapply(x, json, "", USE.NAMES = FALSE)
  if (!is.null(names(x))) {
    return(paste0("{", paste(json_strings(names(x)), each(), sep = ":", collapse = ","), "}"))
  }
  if (is.list(x) || length(x) != 1) return(paste0("[", paste(each(), collapse = ","), "]"))
  if (is.na(x)) fail("argument", "an option is NA")
  if (is.character(x)) json_strings(x) else if (is.logical(x)) tolower(x) else sprintf("%.17g", x)
}

json_strings <- function(texts) {
  vapply(enc2utf8(texts), USE.NAMES = FALSE, FUN.VALUE = "", function(text) {
    codes <- utf8ToInt(text)
    if (anyNA(codes)) fail("argument", "an option is not UTF-8")
    special <- codes < 32 | codes %in% utf8ToInt("\"\\")
    characters <- ifelse(special, sprintf("\\u%04x", codes), intToUtf8(codes, multiple = TRUE))
    paste0('"', paste(characters, collapse = ""), '"')
  })
}

json_options <- function(...) if (...length() == 0) "{}" else json(list(...))

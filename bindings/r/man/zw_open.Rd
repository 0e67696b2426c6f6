\name{zw_open}
\alias{zw_open}
\alias{zw_save}
\alias{zw_stored}
\alias{zw_sources}
\alias{zw_attributes}
\alias{zw_dims}
\alias{zw_dtype}
\alias{zarrweave}
\title{Open, Describe and Save Arrays and Groups}
\description{
  Opens a \file{.zw} index, Kerchunk references or a Zarr folder. No values are read until an array is
  indexed; see \code{\link{zw_view}}. A group's members are listed by \code{names} and taken by \code{$} or
  \code{[[}, which also accepts a path such as \code{"surface/temp"}.
}
\usage{
zw_open(location, ..., unpack = TRUE, int64 = "exact")
zw_save(x, location, overwrite = FALSE, ...)
zw_stored(x)
zw_sources(x)
zw_attributes(x)
zw_dims(x)
zw_dtype(x)
}
\arguments{
  \item{location}{A path or URL. For saving, its ending picks the format: \file{.zw}, \file{.json},
    \file{.json.zst} or \file{.parq}.}
  \item{...}{For opening: \code{allow} (prefixes that references may reach beyond their own folder),
    \code{remap}, \code{threads}, \code{verify}, \code{mmap}, \code{timeout} and \code{retries}.
    For saving: \code{relative}.}
  \item{unpack}{Whether to apply \code{scale_factor} and \code{add_offset}, and give \code{NA} for missing values.}
  \item{int64}{How 64-bit integers are read: \code{"exact"} gives doubles, and fails if one would be rounded;
    \code{"double"} rounds; \code{"character"} gives their digits.}
  \item{x}{An array or group; for \code{zw_dims} and \code{zw_dtype}, an array.}
  \item{overwrite}{Whether to replace a file that exists.}
}
\value{
  \code{zw_open} gives an array or a group, and \code{zw_stored} the same one without unpacking.
  \code{zw_attributes} gives a named list, in which a 64-bit integer that no double equals is a string.
  \code{zw_sources} gives the files that \code{x} refers to, \code{zw_dims} the names of its dimensions, and
  \code{zw_dtype} the library's name for its type. \code{zw_save} gives \code{x}, invisibly.
}
\section{Conditions}{
  Errors have the class \code{zarrweave_error}, and one of the form \code{zarrweave_KIND_error}, where
  the kind is \code{format}, \code{access}, \code{source}, \code{stale}, \code{chunk}, \code{concat},
  \code{limit}, \code{index}, \code{key}, \code{not_found}, \code{exists}, \code{write}, \code{argument},
  \code{precision} or \code{panic}.
}
\examples{
root <- zw_open(system.file("extdata", "example.json", package = "zarrweave"))
root
zw_attributes(zw_stored(root$temp))
}

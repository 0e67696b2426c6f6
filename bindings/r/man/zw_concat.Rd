\name{zw_concat}
\alias{zw_concat}
\alias{zw_stack}
\alias{zw_parts}
\alias{zw_locate}
\title{Join Arrays or Groups Without Reading Them}
\description{
  Parts may differ in length, chunks, codecs, type, packing and time units. Each value keeps the meaning
  that it had in its own part.
}
\usage{
zw_concat(parts, along, tolerance = 0)
zw_stack(parts, along = NULL, name = NULL, tolerance = 0)
zw_parts(x)
zw_locate(x, index)
}
\arguments{
  \item{parts}{A list of arrays, or of groups.}
  \item{along}{The number of a dimension or, for \code{zw_concat}, its name, which groups need.
    \code{zw_stack} makes a new dimension there, by default the last.}
  \item{name}{The name of the new dimension.}
  \item{tolerance}{By how much the other coordinates of groups may differ.}
  \item{x}{An array.}
  \item{index}{Positions on the joined dimension.}
}
\value{
  \code{zw_concat} and \code{zw_stack} give an array or group. \code{zw_parts} gives a list of arrays, in which
  like neighbours have become one. \code{zw_locate} gives a data frame of each position's \code{part} and its
  \code{index} there.
}
\examples{
temp <- zw_open(system.file("extdata", "example.json", package = "zarrweave"))$temp
zw_concat(list(temp, temp), "time")[]
}

\name{zw_references}
\alias{zw_references}
\alias{zw_chunk_of}
\title{Find Where Chunks Are Stored}
\description{Looks up the chunk that holds an element, and the bytes that hold a chunk.}
\usage{
zw_chunk_of(x, indices)
zw_references(x, chunks)
}
\arguments{
  \item{x}{An array. For a concatenation of unlike parts, use one of its \code{\link{zw_parts}}.}
  \item{indices, chunks}{One number for each dimension, or a matrix with one such row for each element or chunk.}
}
\value{
  \code{zw_chunk_of} gives a matrix of chunks. \code{zw_references} gives a data frame with each chunk's
  \code{location}, \code{offset} (counted from 0, as \code{seek} does) and \code{length} (\code{NA} for a
  whole file). They are \code{NA} for a chunk that is missing, or whose bytes are in the column \code{inline}.
}
\examples{
temp <- zw_open(system.file("extdata", "example.json", package = "zarrweave"))$temp
zw_references(temp, zw_chunk_of(temp, c(3, 2)))
}

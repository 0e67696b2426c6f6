//! Attributes for callers that have no JSON parser.

use std::ffi::c_char;

use super::node::{node_at, put_node, zw_node};
use super::owned::{Owned, strings, zw_strings};
use super::status::{boundary, zw_error, zw_status};
use super::text;
use crate::array::Array;
use crate::error::error;

/// The names of a node's attributes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_node_attribute_names(
    node: *const zw_node,
    out: *mut *mut zw_strings,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || Owned::put(out, || Ok(strings(node_at(node)?.attrs().iter().map(|(name, _)| name)))))
}

/// One attribute as an array, to be read like any other.
///
/// A number, boolean or string has no dimensions, and a list of them has one. Numbers keep their source's
/// type, or are ZW_INT64 or ZW_FLOAT64. Any other value is a string that holds its JSON.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_node_attribute(
    node: *const zw_node,
    name: *const c_char,
    out: *mut *mut zw_node,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || {
        put_node(out, || {
            let name = text(name, "name")?;
            Array::from_attr(
                node_at(node)?
                    .attrs()
                    .get(name)
                    .ok_or_else(|| error!(Key, "there is no attribute {name:?}"))?,
            )
        })
    })
}

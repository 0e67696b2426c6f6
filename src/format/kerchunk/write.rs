//! Writes Kerchunk JSON, version 1.

use std::io::Write;

use crate::array::KeyEncoding;
use crate::error::{Result, ensure, write_failed};
use crate::format::export::Export;
use crate::format::locations::Locations;
use crate::json::Quoted;
use crate::manifest::Reference;
use crate::meta::to_base64;

/// Inline chunks are always base64, since readers mangle some that are written as text.
pub(crate) fn write(export: &Export, locations: &mut Locations, out: &mut dyn Write) -> Result<()> {
    let documents = export
        .documents
        .iter()
        .map(|(key, document)| format!("{}:{}", Quoted(key), Quoted(&document.to_string())));
    write!(out, "{{\"version\":1,\"refs\":{{\n{}", documents.collect::<Vec<_>>().join(",\n"))
        .map_err(write_failed)?;
    let (mut last, mut location) = (None, String::new());
    for (prefix, manifest) in &export.manifests {
        let prefix = Quoted(prefix).to_string();
        let prefix = &prefix[..prefix.len() - 1];
        manifest.for_each(|coords, reference| {
            let key = KeyEncoding::V2.key(coords);
            let written = match reference {
                Reference::Virtual { source, range } => {
                    if !last.as_ref().is_some_and(|last| std::sync::Arc::ptr_eq(last, &source)) {
                        location = Quoted(&locations.written(&source)?).to_string();
                        let is_template = location.contains("{{") || location.contains("{%");
                        ensure!(
                            !is_template,
                            Format,
                            "Kerchunk would take the location {source} for a template; save as .zw instead"
                        );
                        last = Some(source);
                    }
                    match range {
                        Some(range) => write!(
                            out,
                            ",\n{prefix}{key}\":[{location},{},{}]",
                            range.start,
                            range.end - range.start
                        ),
                        None => write!(out, ",\n{prefix}{key}\":[{location}]"),
                    }
                }
                Reference::Inline(bytes) => {
                    write!(out, ",\n{prefix}{key}\":\"base64:{}\"", to_base64(&bytes))
                }
                Reference::Missing => Ok(()),
            };
            written.map_err(write_failed)
        })?;
    }
    out.write_all(b"\n}}\n").map_err(write_failed)
}

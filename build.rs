//! Gives the shared library a soname, so that programs linked to it survive compatible upgrades.

fn main() {
    let source = std::fs::read_to_string("src/ffi/mod.rs").expect("the C ABI's source is part of the crate");
    let declared = source.lines().find_map(|line| line.strip_prefix("pub const ZW_ABI_VERSION: u32 = "));
    let abi = declared.expect("the C ABI declares its version").trim_end_matches(';');
    match std::env::var("CARGO_CFG_TARGET_OS").as_deref() {
        Ok("macos") => {
            println!("cargo::rustc-cdylib-link-arg=-Wl,-install_name,@rpath/libzarrweave.{abi}.dylib")
        }
        // Some dependencies export C symbols of their own. Hiding them this way needs LTO to stay off.
        _ => println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libzarrweave.so.{abi},--exclude-libs,ALL"),
    }
    println!("cargo::rerun-if-changed=src/ffi/mod.rs");
}

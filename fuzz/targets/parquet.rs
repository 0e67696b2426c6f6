#![no_main]

/// The parquet crate panics on some damaged files, and zarrweave turns that into an error.
fn abort_only_on_our_panics() {
    let abort = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        let file = panic.location().map_or("", |location| location.file());
        if file.starts_with(env!("CARGO_MANIFEST_DIR").trim_end_matches("fuzz")) {
            abort(panic);
        }
    }));
}

libfuzzer_sys::fuzz_target!(init: abort_only_on_our_panics(), |input: &[u8]| {
    zarrweave_fuzz::parquet(input);
});

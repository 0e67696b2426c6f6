#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    zarrweave_fuzz::kerchunk(input);
});

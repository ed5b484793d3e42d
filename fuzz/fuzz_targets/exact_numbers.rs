#![no_main]

libfuzzer_sys::fuzz_target!(|input: &str| rejoin::fuzzing::exact_numbers(input));

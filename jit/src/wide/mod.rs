//! The x86-64 back end for AVX2 and AVX-512.

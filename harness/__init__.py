"""Infrastructure shared by the tests and the benchmarks."""

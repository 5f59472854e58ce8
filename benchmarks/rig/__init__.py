"""What the benchmarks share: servers, load, sample data and reports."""

"""Independent judges, generators of cells and scripted servers, which tests, benchmarks and campaigns share."""

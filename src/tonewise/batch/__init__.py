"""Analysis of many files, in worker processes or on a Ray cluster."""

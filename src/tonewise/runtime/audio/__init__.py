"""Audio input: file discovery, decoding and resampling."""

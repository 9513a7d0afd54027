"""One `TableReader` per file format."""

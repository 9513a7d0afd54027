"""The model file: archive, schema and migrations."""

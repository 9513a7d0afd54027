"""Reading and writing table files. `reader.py` and `writer.py` are the entry points."""

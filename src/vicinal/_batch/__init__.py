"""Streaming and distributed prediction over files."""

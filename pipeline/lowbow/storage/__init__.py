"""Corpus readers, the store on disk, and export files."""

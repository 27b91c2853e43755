"""Corpus readers, the store on a disk or on S3, and export files."""

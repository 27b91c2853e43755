"""The job file: its keys, their defaults and their checks."""

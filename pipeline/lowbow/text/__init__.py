"""From strings to numbered words: arrays in, arrays out."""

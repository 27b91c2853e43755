"""Conclusions from neighbours and labels: arrays in, arrays out."""

"""Curves on the simplex and the distances between them: arrays in, arrays out."""

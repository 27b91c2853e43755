"""Figures and the HTML report, from tables handed to it."""

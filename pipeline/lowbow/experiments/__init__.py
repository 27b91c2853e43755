"""Try settings on labelled rows in memory: draws of training rows, trials, and the weights of samples."""

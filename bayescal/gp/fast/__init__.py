"""The fast path, for a GP of one length scale and Gaussian noise: a table of its likelihood."""

"""Training losses. A term is a module that maps (output, clear), RGB in [0, 1], to a scalar."""

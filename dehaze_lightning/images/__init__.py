"""Image files and arrays. An image is RGB, height x width x 3: uint8, uint16, or float in [0, 1]."""

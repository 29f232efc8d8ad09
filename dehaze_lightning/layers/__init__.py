"""Building blocks. Those that a config can swap share a signature.

Attention:   Block(channels, *, scale), where `scale` is the image pixels per feature pixel along one side.
Convolution: Block(in_channels, out_channels).

Both map (batch, channels, height, width) to the same height and width. A block with a `set_progress(fraction)`
method is told before each step how much of training is done.
"""

"""Building blocks. Those that a config can swap share a signature.

Attention:   Block(channels, *, scale), where `scale` is the image pixels per feature pixel along one side.
Convolution: Block(in_channels, out_channels).

Both map (batch, channels, height, width) to the same height and width.
"""

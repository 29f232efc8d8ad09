# CBAM, after the convolution of every residual block.
block_attention:
  _target_: dehaze_lightning.layers.pooled_attention.PooledAttention
  _partial_: true
  order: [channel, spatial]
  batch_norm: true
  region: ${data.crop} # maxima are taken over squares of this many image pixels a side; null for the whole image
  reduction: 16

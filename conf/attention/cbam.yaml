# CBAM, in CAB's position.
block_attention:
  _target_: dehaze_lightning.layers.pooled_attention.PooledAttention
  _partial_: true
  order: [channel, spatial]
  batch_norm: true
  region: ${data.crop} # the largest side, in image pixels, of a maximum; null for the whole image
  reduction: 16

# SIA-MT's serial integrated attention.
shallow_attention:
  _target_: dehaze_lightning.layers.pooled_attention.PooledAttention
  _partial_: true
  order: [spatial, channel]
  region: ${data.crop} # the largest side, in image pixels, of a maximum; null for the whole image
  reduction: 16

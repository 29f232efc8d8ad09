# SIA-MT's serial integrated attention.
shallow_attention:
  _target_: dehaze_lightning.layers.pooled_attention.PooledAttention
  _partial_: true
  order: [spatial, channel]
  region: ${data.crop} # maxima are taken over squares of this many image pixels a side; null for the whole image
  reduction: 16

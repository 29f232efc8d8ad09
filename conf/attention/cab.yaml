# A cross attention block after the convolution of every residual block.
block_attention:
  _target_: dehaze_lightning.layers.cross_attention.CrossAttentionBlock
  _partial_: true
  region: ${data.crop} # the largest side, in image pixels, that patches attend across; null for the whole image
  overlap: 32 # image pixels over which neighbouring regions fade into each other
  patch: 8
  head_width: 24
  mlp_ratio: 4

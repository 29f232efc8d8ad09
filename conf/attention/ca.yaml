# Coordinate attention after each fusion.
fusion_attention:
  _target_: dehaze_lightning.layers.coordinate_attention.CoordinateAttention
  _partial_: true
  reduction: 32

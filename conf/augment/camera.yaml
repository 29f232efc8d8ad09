# Sensor noise and compression. Transforms that only change pixel values are applied to the hazy image alone.
_target_: albumentations.Compose
transforms:
  - _target_: albumentations.GaussNoise
    std_range: [0.0, 0.03]
    p: 0.5
  - _target_: albumentations.ImageCompression
    quality_range: [50, 95]
    p: 0.5

# Synthetic haze over the photographs that come with scikit-image.
_target_: dehaze_lightning.data.demo.demo_pairs

# Your own Dataset or LightningDataModule. Its arguments are added as +data.dataset.NAME=VALUE.
_target_: dehaze_lightning.data.own_data.own_pairs
dataset:
  _target_: ???
split: standard # these are as in data=folder
split_seed: 0
val_fraction: 0.1
test_fraction: 0.1
accept: null

# Several sets, trained on together. Each keeps its own split, and no scene that one holds out is trained on in another.
_target_: dehaze_lightning.data.mixing.mixed_pairs
sets: null # folders or CSV files, as in [A,B]; or any sources by name, as +data@data.sets.NAME=synthetic adds them
weights: null # each set's share of the samples, as in [3,1] or {A:3,B:1}; by default, in proportion to its size
skip_faulty: false # these two are as in data=folder, for the sets that are given as paths
accept: null

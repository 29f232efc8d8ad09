# Pairs in any layout that `dehaze audit` recognises, or in two folders named by hazy and clear.
_target_: dehaze_lightning.data.folders.source.folder_pairs
root: null
hazy: null # relative to root, if that is given
clear: null
test_root: null # a test set that is kept elsewhere
public_set: null # by default, recognised from the names of folders and files
split: standard # published keeps scenes that are in two parts; fit_check trains and scores on every pair
split_seed: 0
val_fraction: 0.1 # of the training pairs, where the data has no validation part
test_fraction: 0.1 # of the pairs, where the data has no test part
skip_faulty: false # leave out unpaired, unreadable and mismatched files, and record them

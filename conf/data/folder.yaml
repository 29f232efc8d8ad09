# Pairs in any layout that `dehaze audit` recognises, or in two folders named by hazy and clear.
_target_: dehaze_lightning.data.folders.source.folder_pairs
root: null # a folder, or a CSV file with the columns hazy and clear
hazy: null # relative to root, if that is given
clear: null
test_part: null # the folder that holds this data's own test part, if that is not under root
public_set: null # by default, recognised from the names of folders and files
split: standard # or published, sia_scenes, sia_tiles or fit_check
tiles: null # cut each pair into 4, 9, 16 ... tiles; the sia splits default to the number in the SIA-MT paper
split_seed: 0
val_fraction: 0.1 # of the training pairs, where the data has no validation part
test_fraction: 0.1 # of the pairs, where the data has no test part
skip_faulty: false # leave out unpaired, unreadable and mismatched files, and record them
accept: null # kinds of pair to keep though they seem wrong: copies, swapped, mismatched or dark; or a list of them

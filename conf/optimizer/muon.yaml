# timm's Muon, because torch's takes only matrices. It flattens convolution kernels, and gives the rest to AdamW.
_target_: timm.optim.Muon
momentum: 0.95
nesterov: true
betas: ${recipe.betas}

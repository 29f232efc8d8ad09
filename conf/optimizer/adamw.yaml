# AdamW, unless the recipe sets decoupled_weight_decay to false. Any optimiser gets the recipe's lr and weight_decay.
_target_: torch.optim.Adam
betas: ${recipe.betas}
decoupled_weight_decay: ${recipe.decoupled_weight_decay}

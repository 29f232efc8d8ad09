# Adam, with the recipe's weight_decay as an L2 penalty.
_target_: torch.optim.Adam
betas: ${recipe.betas}
decoupled_weight_decay: false

# The recipes' rates were chosen for Adam. SGD usually needs a higher recipe.lr.
_target_: torch.optim.SGD
momentum: 0.9

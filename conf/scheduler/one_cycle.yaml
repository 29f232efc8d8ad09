# It peaks at recipe.lr, and spans the run.
_target_: torch.optim.lr_scheduler.OneCycleLR
pct_start: 0.3

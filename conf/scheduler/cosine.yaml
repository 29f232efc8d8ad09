# The recipe's own curve: a linear warm-up, then a cosine down to final_lr_ratio, with any drops that it asks for.
_target_: dehaze_lightning.training.schedule.RecipeScheduler

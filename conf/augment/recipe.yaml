# Only the random crop, and the flips that the recipe names in data.augment.
{}

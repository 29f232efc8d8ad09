_target_: hydra_plugins.dehaze_sweeper.StudySweeper
params: null # a grid, as for Hydra's basic sweeper: {loss: "l1,fusion"}

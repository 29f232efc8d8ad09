"""Which of a network's layers are in training mode, and telling them how far training has got."""

from inspect import ismethod

from torch import nn

_BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d, nn.SyncBatchNorm)


class TrainingModes:
    """Puts a network into training mode, except for the parts that it keeps in eval mode itself.

    A network may freeze a part once, in its constructor, or each time in its own `train` method. Both are respected.
    """

    def __init__(self, network: nn.Module) -> None:
        frozen = [module for module in network.modules() if not module.training] if network.training else []
        network.train()
        for module in frozen:
            module.training = False
        self.norms = [module for module in network.modules() if isinstance(module, _BATCH_NORMS)]
        hooks = (getattr(module, "set_progress", None) for module in network.modules())
        self.followers = [hook for hook in hooks if ismethod(hook)]
        self.frozen_by_recipe: set[nn.Module] = set()

    def advance(self, progress: float, *, freeze_batch_norm: bool) -> None:
        for norm in self.norms if freeze_batch_norm else ():
            if norm.training:
                self.frozen_by_recipe.add(norm.eval())
        for set_progress in self.followers:
            set_progress(progress)

    def thaw(self) -> None:
        """Undo the recipe's freezing, so that the network can be trained again."""
        while self.frozen_by_recipe:
            self.frozen_by_recipe.pop().train()

"""The one place where a loss term declares what it does beyond comparing two tensors."""

from collections.abc import Mapping

from torch import Tensor, nn


class LossTerm(nn.Module):
    """Any module that maps two tensors to a scalar is a term. Extend this class for a term that needs more."""

    def __init__(self) -> None:
        super().__init__()
        # The one part of the term that is trained, and saved in checkpoints. The rest is built anew on resuming.
        self.learned: nn.Module | None = None
        # `learned` is trained at this multiple of the network's learning rate.
        self.rate_factor = 1.0
        # What the term chose for itself, as JSON values. It is recorded with the run, and counts in the run's id.
        self.details: Mapping[str, object] = {}

    def prediction(self, network: nn.Module, hazy: Tensor, output: Tensor) -> Tensor:
        """Override this to score something else in place of the network's `output`."""
        return output

    def critic_loss(self, made: Tensor, real: Tensor) -> Tensor:
        """Override this to give `learned` a loss of its own. It is minimised too, and logged as `NAME_critic`."""
        raise NotImplementedError

    @property
    def has_prediction(self) -> bool:
        return type(self).prediction is not LossTerm.prediction

    @property
    def has_critic(self) -> bool:
        return type(self).critic_loss is not LossTerm.critic_loss


def declaration_of(term: nn.Module) -> LossTerm:
    """A module that does not extend `LossTerm` can declare one thing only: a child module called `learned`."""
    if isinstance(term, LossTerm):
        return term
    declared = LossTerm()
    declared.learned = dict(term.named_children()).get("learned")
    return declared

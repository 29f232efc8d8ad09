"""The one place where a network or a block declares what it can do beyond mapping an image to an image."""

from dataclasses import dataclass

from torch import nn


@dataclass(frozen=True, kw_only=True)
class Capabilities:
    """Set it as a class attribute: `capabilities = Capabilities(shares_context=True)`."""

    # The tensors that `detailed(hazy, clear, teacher)` returns beside `output`, for losses to read in training.
    provides: tuple[str, ...] = ()
    # `detailed` is given a frozen copy of the starting weights as its `teacher`.
    needs_teacher: bool = False
    # The network is trained and scored with the clear image as its input.
    reconstructs: bool = False
    # The network extends this class, so `init_from` accepts that class's weights as a part of its own.
    starts_from: type[nn.Module] | None = None
    # Its whole-image statistics go through `layers.whole_image`, so the tiles of a large image can share them.
    shares_context: bool = False
    # `field(hazy)` gives its whole effect as six maps of gains and offsets, which apply at any resolution.
    predicts_field: bool = False
    # Dense 3x3 convolutions take most of its time. On a CPU in fp32, they train faster with channels first.
    has_dense_convs: bool = False
    # Why it cannot be exported to ONNX.
    cannot_export: str | None = None
    # A block that works in chunks says how many maps of its output's size it holds, for the choice of tiles.
    live_maps: int | None = None


def capabilities_of(module: nn.Module) -> Capabilities:
    """What `module` declares. `provides`, `needs_teacher` and `shares_context` also count as plain attributes.

    They count only with values of the right type, so a layer that happens to have such a name declares nothing.
    """
    if isinstance(declared := getattr(module, "capabilities", None), Capabilities):
        return declared
    provides = getattr(module, "provides", ())
    is_names = isinstance(provides, tuple | list | set) and all(isinstance(name, str) for name in provides)
    return Capabilities(
        provides=tuple(provides) if is_names and callable(getattr(type(module), "detailed", None)) else (),
        needs_teacher=getattr(module, "needs_teacher", False) is True,
        shares_context=getattr(module, "shares_context", False) is True,
    )

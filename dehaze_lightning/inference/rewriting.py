"""Replacing nodes of an ONNX graph that OpenCV's DNN module mishandles with others that compute the same.

OpenCV 4 needs a graph of a fixed size anyway, so what only it mishandles is replaced only where the shapes are known.
"""

import numpy as np
import torch
from onnxscript import ir
from torch.nn import functional as F

Shape = tuple[int, ...]


def suit_opencv(graph: ir.Graph) -> None:
    for_fixed_sizes = {
        "Unsqueeze": _reshape_instead,
        **dict.fromkeys(("ReduceMean", "ReduceSum", "ReduceMax", "ReduceMin"), _reduce_in_turn),
        "AveragePool": _count_padding,
        "Resize": _multiply_instead,
    }
    for node in list(graph):
        if node.op_type == "Add":
            _subtract_instead(graph, node)
        elif node.op_type in for_fixed_sizes:
            before, after = _fixed_shape(node.inputs[0]), _fixed_shape(node.outputs[0])
            if before is not None and after is not None:
                for_fixed_sizes[node.op_type](graph, node, before, after)


def _fixed_shape(value: ir.Value | None) -> Shape | None:
    return value.shape.numpy() if value is not None and value.shape is not None and value.shape.is_static() else None


def _constant(graph: ir.Graph, name: str, array: np.ndarray) -> ir.Value:
    tensor = ir.tensor(np.ascontiguousarray(array), name=name)
    graph.register_initializer(value := ir.val(name, tensor.dtype, array.shape, const_value=tensor))
    return value


def _follow_with(
    graph: ir.Graph, node: ir.Node, operator: str, operand: np.ndarray | None = None, **settings: int | Shape
) -> ir.Node:
    """Pass the node's result through one more operator, before anything else uses it."""
    result = node.outputs[0]
    operands = [] if operand is None else [_constant(graph, f"{node.name}_operand", operand)]
    follower = ir.node(operator, [None, *operands], settings, name=f"{node.name}_{operator}")
    output = follower.outputs[0]
    output.name, output.type, output.shape, result.shape = follower.name, result.type, result.shape, None
    result.replace_all_uses_with(output)
    follower.replace_input_with(0, result)
    graph.insert_after(node, follower)
    return follower


def _reshape_instead(graph: ir.Graph, node: ir.Node, before: Shape, after: Shape) -> None:
    """OpenCV 4 refuses an Unsqueeze that adds several axes."""
    node.op_type = "Reshape"
    node.replace_input_with(1, _constant(graph, f"{node.name}_shape", np.array(after, np.int64)))


def _reduce_in_turn(graph: ir.Graph, node: ir.Node, before: Shape, after: Shape) -> None:
    """OpenCV 4 gets a reduction over three axes wrong, in silence. So they are taken one at a time, from the last."""
    axes = node.inputs[1].const_value if len(node.inputs) > 1 and node.inputs[1] is not None else None
    if axes is None or axes.size < 3:
        return
    last, *others = np.sort(axes.numpy() % len(before))[::-1, None]
    node.replace_input_with(1, _constant(graph, f"{node.name}_axis", last))
    for axis in others:
        node = _follow_with(graph, node, node.op_type, axis, keepdims=int(len(after) == len(before)))


def _count_padding(graph: ir.Graph, node: ir.Node, before: Shape, after: Shape) -> None:
    """OpenCV 4 counts the padding in an average even when told not to. So it is counted, and then made up for."""
    settings = node.attributes
    pads, kernel, strides = (tuple(settings.get_ints(name, ())) for name in ("pads", "kernel_shape", "strides"))
    if settings.get_int("count_include_pad") or not any(pads) or len(kernel) != 2:
        return
    inside = F.avg_pool2d(
        torch.ones(1, 1, *before[2:]), kernel, strides or 1, pads[:2], bool(settings.get_int("ceil_mode"))
    )
    for axis in (2, 3):  # one line is enough along an axis that has no padding
        inside = inside if pads[axis - 2] else inside.narrow(axis, 0, 1)
    settings.add(ir.AttrInt64("count_include_pad", 1))
    _follow_with(graph, node, "Mul", inside.reciprocal().numpy())


def _multiply_instead(graph: ir.Graph, node: ir.Node, before: Shape, after: Shape) -> None:
    """OpenCV 4 refuses a cubic Resize, which is a product with a matrix for each axis."""
    manner = [node.attributes.get_string(name) for name in ("mode", "coordinate_transformation_mode")]
    if manner != ["cubic", "align_corners"] or node.attributes.get_int("antialias"):
        return
    node.op_type = "Identity"
    node.attributes.clear()
    node.resize_inputs(1)
    for old, new in ((before[3], after[3]), (before[2], after[2])):
        matrix = F.interpolate(torch.eye(old)[None, None], (old, new), mode="bicubic", align_corners=True)
        node = _follow_with(graph, node, "MatMul", matrix[0, 0].numpy())
        node = _follow_with(graph, node, "Transpose", perm=(0, 1, 3, 2))


def _subtract_instead(graph: ir.Graph, node: ir.Node) -> None:
    """OpenCV 5 merges a sum into the convolution before it, and then fails if one term has to be broadcast."""
    first, second = node.inputs
    if first is None or second is None or first.shape == second.shape:
        return
    if any((source := term.producer()) is not None and source.op_type == "Conv" for term in (first, second)):
        negated = ir.node("Neg", [second])
        negated.outputs[0].name = f"{node.name}_negated"
        graph.insert_before(node, negated)
        node.op_type = "Sub"
        node.replace_input_with(1, negated.outputs[0])

"""Replacing nodes of an ONNX graph that OpenCV's DNN module mishandles with others that compute the same."""

import numpy as np
from onnxscript import ir


def suit_opencv(graph: ir.Graph) -> None:
    for node in list(graph):
        if node.op_type == "Unsqueeze":
            _reshape_instead(graph, node)
        elif node.op_type == "Add":
            _subtract_instead(graph, node)


def _reshape_instead(graph: ir.Graph, node: ir.Node) -> None:
    """OpenCV 4 refuses an Unsqueeze that adds several axes."""
    if (shape := node.outputs[0].shape) is not None and shape.is_static():
        sides = ir.tensor(np.array(shape.numpy(), np.int64), name=f"{node.name}_shape")
        graph.register_initializer(target := ir.val(sides.name, sides.dtype, [shape.rank()], const_value=sides))
        node.op_type = "Reshape"
        node.replace_input_with(1, target)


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

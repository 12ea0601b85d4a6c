"""Quantising each frame once.

A quantised convolution over time joins its history to the new frame and quantises them all. The
history was the new frame a few hops ago, so the integers from then can be remembered instead.
"""

import numpy as np

from se_core.compiler.graph import ID, Delays, Graph, Node, Tensor, is_variable
from se_core.compiler.operators.quantisation import TO_INTEGER


def keep_histories_as_integers(graph: Graph) -> None:
    origins, ages = np.arange(graph.size, dtype=ID), np.zeros(graph.size, int)
    origins[graph.delays.ids], ages[graph.delays.ids] = graph.delays.origins, graph.delays.ages
    for node in [node for node in graph.nodes if node.formula == TO_INTEGER and node.size]:
        x, *settings = node.operands
        mixes_ages = is_variable(x) and ages[x].min() == 0 < ages[x].max()
        if mixes_ages and not any(map(np.ptp, settings)):
            split_off_past(graph, node, origins[x], ages[x])
    forget_unread_state(graph)


def split_off_past(graph: Graph, node: Node, origins: Tensor, ages: Tensor) -> None:
    """Replace `node` by one for its present elements and a state for the others, if possible.

    Each element of its input is what `origins` was `ages` hops ago.
    """
    is_past = ages > 0
    box = np.ix_(*map(np.unique, np.nonzero(~is_past)))
    if is_past[box].any() or not np.isin(origins[is_past], origins[box]).all():
        return
    operands = [operand[box] for operand in node.operands]
    present = Node(node.first, operands[0].shape, node.formula, operands)
    past = Node(present.first + present.size, (node.size - present.size,), None, [])

    index = graph.nodes.index(node)
    graph.nodes[index : index + 1] = [present, past]
    new_ids = np.arange(graph.size, dtype=ID)
    new_ids[node.ids[box]], new_ids[node.ids[is_past]] = present.ids, past.ids
    for user in graph.nodes[index:]:
        user.operands = [new_ids[x] if is_variable(x) else x for x in user.operands]

    integer_of = np.zeros(graph.size, ID)
    integer_of[origins[box]] = present.ids
    graph.delays = Delays(
        np.concatenate([graph.delays.ids, past.ids]),
        np.concatenate([graph.delays.origins, integer_of[origins[is_past]]]),
        np.concatenate([graph.delays.ages, ages[is_past]]),
    )


def forget_unread_state(graph: Graph) -> None:
    is_read = np.zeros(graph.size, bool)
    for node in graph.nodes:
        for operand in filter(is_variable, node.operands):
            is_read[operand] = True
    delays, kept = graph.delays, is_read[graph.delays.ids]
    graph.delays = Delays(delays.ids[kept], delays.origins[kept], delays.ages[kept])

"""Quantising each frame once.

A quantised convolution over time joins its history to the new frame and quantises them all. The
history was the new frame a few hops ago, so the integers from then can be remembered instead.
"""

import numpy as np

from se_core.compiler.graph import ID, Delays, Graph, Node, Tensor, is_variable
from se_core.compiler.operators.quantisation import TO_INTEGER


def keep_histories_as_integers(graph: Graph) -> None:
    # For every id: it is what `origins` was `ages` hops ago, which is itself now unless a state.
    origins = np.arange(graph.size, dtype=ID)
    origins[graph.delays.ids] = graph.delays.origins
    ages = np.zeros(graph.size, int)
    ages[graph.delays.ids] = graph.delays.ages

    quantisers = [node for node in graph.nodes if node.formula == TO_INTEGER and node.size]
    for node in quantisers:
        x, *settings = node.operands
        mixes_ages = is_variable(x) and ages[x].min() == 0 < ages[x].max()
        has_one_grid = all(np.ptp(setting) == 0 for setting in settings)
        if mixes_ages and has_one_grid:
            split_off_past(graph, node, origins[x], ages[x])
    forget_unread_state(graph)


def split_off_past(graph: Graph, node: Node, origins: Tensor, ages: Tensor) -> None:
    """Replace `node` by one for its present elements and a state for the others, if possible.

    Each element of its input is what `origins` was `ages` hops ago.
    """
    is_past = ages > 0
    # The present must be a block of the tensor, such as its last frame, and hold all that the
    # past once was.
    box = np.ix_(*(np.unique(indices) for indices in np.nonzero(~is_past)))
    if is_past[box].any() or not np.isin(origins[is_past], origins[box]).all():
        return
    operands = [operand[box] for operand in node.operands]
    present = Node(node.first, operands[0].shape, node.formula, operands)
    past = Node(present.first + present.size, (node.size - present.size,), None, [])

    # The two share out the ids of `node`, so its users must be given the new numbers.
    index = graph.nodes.index(node)
    graph.nodes[index : index + 1] = [present, past]
    new_ids = np.arange(graph.size, dtype=ID)
    new_ids[node.ids[box]] = present.ids
    new_ids[node.ids[is_past]] = past.ids
    for user in graph.nodes[index:]:
        user.operands = [new_ids[x] if is_variable(x) else x for x in user.operands]

    integer_of = np.zeros(graph.size, ID)  # for the id of a float, that of its integer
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

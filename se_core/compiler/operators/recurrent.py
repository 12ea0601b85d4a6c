"""GRU and LSTM, unrolled along the sequence.

The two directions of a bidirectional layer run as one cell of twice the size with block-diagonal
weights. That halves the number of steps and lets small cells fill a vector.
"""

import numpy as np

from se_core.compiler.graph import MULTIPLY, MULTIPLY_ADD, Tensor
from se_core.compiler.operators.call import Call, Operator, UnsupportedForm
from se_core.compiler.operators.dot import dot

SEQUENCE, INPUT_WEIGHTS, HIDDEN_WEIGHTS, BIASES, LENGTHS, HIDDEN, CELL, PEEPHOLES = range(8)
TIME_STEPS = {"forward": [1], "reverse": [-1], "bidirectional": [1, -1]}
# A small step is quickest as one kernel. In a large one, all the sums would not fit the registers.
LARGEST_SINGLE_KERNEL = 64


class Layer:
    """The parts that GRU and LSTM share. Here, `hidden` counts the units of all directions."""

    def __init__(self, call: Call, gates: int) -> None:
        call.require_default("clip")
        call.require_default("layout", 0)
        if LENGTHS in call.inputs or PEEPHOLES in call.inputs:
            raise UnsupportedForm("sequence lengths or peepholes")
        self.call, self.graph, self.gates = call, call.graph, gates
        self.time_steps = TIME_STEPS[call.attribute("direction", "forward")]
        self.directions, _, self.units = call.inputs[HIDDEN_WEIGHTS].shape
        activations = [b"Sigmoid"] + [b"Tanh"] * (gates - 2)
        call.require_default("activations", activations * self.directions)
        self.batch = call.inputs[SEQUENCE].shape[1]

        biases = np.zeros((self.directions, 2 * gates * self.units))
        if BIASES in call.inputs:
            biases = call.constant(BIASES)
        biases = biases.reshape(self.directions, 2, gates, self.units).transpose(1, 2, 0, 3)
        self.input_biases, self.hidden_biases = biases.reshape(2, gates, -1)  # (gates, hidden)
        self.hidden_weights = self.block_diagonal(call.constant(HIDDEN_WEIGHTS))

    def block_diagonal(self, weights: Tensor) -> Tensor:
        """(directions, gates * units, n) to (gates, hidden, directions * n)."""
        weights = weights.reshape(self.directions, self.gates, self.units, -1)
        blocks: Tensor = np.einsum("dgun,de->gduen", weights, np.eye(self.directions))
        return blocks.reshape(self.gates, self.directions * self.units, -1)

    def from_inputs(self, biases: Tensor) -> Tensor:
        """Each gate's share from the input, for all steps: (steps, gates, batch, hidden)."""
        sequence = self.graph.variable(self.call.inputs[SEQUENCE])
        both_ways = np.concatenate([sequence[::step] for step in self.time_steps], axis=-1)
        x = both_ways[..., None, :]  # (steps, batch, 1, directions * inputs)
        weights = self.block_diagonal(self.call.constant(INPUT_WEIGHTS))
        shares = [dot(self.graph, x, weights[gate], biases[gate]) for gate in range(self.gates)]
        return np.stack(shares, axis=1)

    def from_hidden(self, gate: int, hidden: Tensor, start: Tensor) -> Tensor:
        """`start` plus the gate's share from `hidden` (batch, hidden)."""
        total = dot(self.graph, hidden[:, None], self.hidden_weights[gate], start)
        if total.size > LARGEST_SINGLE_KERNEL:
            self.graph.kept_apart.append(total)
        return total

    def initial(self, position: int) -> Tensor:
        """(batch, hidden)."""
        state = self.call.inputs.get(position, np.zeros((self.directions, self.batch, self.units)))
        return self.graph.variable(state).swapaxes(0, 1).reshape(self.batch, -1)

    def by_direction(self, state: Tensor) -> Tensor:
        """(..., batch, hidden) to (..., directions, batch, units)."""
        return state.reshape(*state.shape[:-1], self.directions, self.units).swapaxes(-2, -3)

    def sequence(self, states: list[Tensor]) -> Tensor:
        """The state after each step, with every direction back in the input's order."""
        stacked = self.by_direction(np.stack(states))
        return np.stack([stacked[::step, i] for i, step in enumerate(self.time_steps)], axis=1)


def gru(call: Call) -> list[Tensor]:
    graph, layer = call.graph, Layer(call, gates=3)
    reset_last = call.attribute("linear_before_reset", 0)
    biases = layer.input_biases + layer.hidden_biases
    if reset_last:  # then the reset gate scales the candidate's second bias too
        biases[2] = layer.input_biases[2]

    hidden, states = layer.initial(HIDDEN), []
    for shares in layer.from_inputs(biases):
        update = graph.compute("v_sigmoid({0})", layer.from_hidden(0, hidden, shares[0]))
        reset = graph.compute("v_sigmoid({0})", layer.from_hidden(1, hidden, shares[1]))
        if reset_last:
            recalled = layer.from_hidden(2, hidden, layer.hidden_biases[2])
            candidate = graph.compute(MULTIPLY_ADD, shares[2], reset, recalled)
        else:
            candidate = layer.from_hidden(2, graph.compute(MULTIPLY, reset, hidden), shares[2])
        candidate = graph.compute("v_tanh({0})", candidate)
        hidden = graph.compute("{0} + {1} * ({2} - {0})", candidate, update, hidden)
        states.append(hidden)
    return [layer.sequence(states), layer.by_direction(hidden)]


def lstm(call: Call) -> list[Tensor]:
    call.require_default("input_forget", 0)
    graph, layer = call.graph, Layer(call, gates=4)
    hidden, cell, states = layer.initial(HIDDEN), layer.initial(CELL), []
    for shares in layer.from_inputs(layer.input_biases + layer.hidden_biases):
        admit, reveal, keep, candidate = (
            layer.from_hidden(gate, hidden, share) for gate, share in enumerate(shares)
        )
        cell = graph.compute(
            "v_sigmoid({0}) * {1} + v_sigmoid({2}) * v_tanh({3})", keep, cell, admit, candidate
        )
        hidden = graph.compute("v_sigmoid({0}) * v_tanh({1})", reveal, cell)
        states.append(hidden)
    return [layer.sequence(states), layer.by_direction(hidden), layer.by_direction(cell)]


OPERATORS: dict[str, Operator] = {"GRU": gru, "LSTM": lstm}

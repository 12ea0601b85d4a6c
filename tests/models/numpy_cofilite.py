"""CoFi-Lite once more, in NumPy loops straight from its formulas. Arrays are (C, frames, bands)."""

import numpy as np


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def erb_matrix():
    erbs = np.linspace(*(21.4 * np.log10(1 + 0.00437 * np.array([2000, 8000]))), 65)
    centres = np.round((10 ** (erbs / 21.4) - 1) / 0.00437 / 31.25)
    return np.stack([np.interp(np.arange(64, 257), centres, row) for row in np.eye(65)])


def sfe(x):
    padded = np.pad(x, ((0, 0), (0, 0), (1, 1)))
    return np.stack([channel[:, j : j + x.shape[2]] for channel in padded for j in range(3)])


class Reference:
    def __init__(self, model):
        self.w = {name: value.double().numpy() for name, value in model.state_dict().items()}

    def linear(self, at, x):
        return x @ self.w[f"{at}.weight"].T + self.w[f"{at}.bias"]

    def gru(self, at, x):
        """x is (frames, ..., features)."""
        w_in, w_h, b_in, b_h = (
            self.w[f"{at}.cell.{name}_l0"]
            for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
        )
        h, states = np.zeros((*x.shape[1:-1], w_h.shape[1])), []
        for frame in x:
            xr, xz, xn = np.split(frame @ w_in.T + b_in, 3, -1)
            hr, hz, hn = np.split(h @ w_h.T + b_h, 3, -1)
            z = sigmoid(xz + hz)
            h = (1 - z) * np.tanh(xn + sigmoid(xr + hr) * hn) + z * h
            states.append(h)
        return np.stack(states)

    def pointwise(self, at, x):
        weight, bias = self.w[f"{at}.weight"][:, :, 0, 0], self.w[f"{at}.bias"]
        return np.einsum("oc,ctf->otf", weight, x) + bias[:, None, None]

    def batch_norm(self, at, x):
        mean, var, gain, bias = (
            self.w[f"{at}.{name}"][:, None, None]
            for name in ("running_mean", "running_var", "weight", "bias")
        )
        return (x - mean) / np.sqrt(var + 1e-5) * gain + bias

    def norm_aprelu(self, at, x):
        x, at = self.batch_norm(f"{at}.norm", x), f"{at}.activation"
        prelu = np.maximum(x, 0) + self.w[f"{at}.prelu.weight"][:, None, None] * np.minimum(x, 0)
        return self.w[f"{at}.gain"] * x + self.w[f"{at}.bias"] + prelu

    def depthwise(self, at, x, up):
        kernel, (channels, frames, bands) = self.w[f"{at}.weight"][:, 0], x.shape
        depth, width = kernel.shape[1:]
        y = np.zeros((channels, frames, 2 * bands - 1 if up else (bands + 1) // 2))
        for t, narrow, i, j in np.ndindex(frames, min(bands, y.shape[2]), depth, width):
            wide, then = 2 * narrow + j - width // 2, t - i if up else t + i - depth + 1
            if then >= 0 and 0 <= wide < max(bands, y.shape[2]):
                y[:, t, wide if up else narrow] += (
                    kernel[:, i, j] * x[:, then, narrow if up else wide]
                )
        return y + self.w[f"{at}.bias"][:, None, None]

    def block(self, at, x, up=False):
        x = self.norm_aprelu(f"{at}.expand.1", self.pointwise(f"{at}.expand.0", x))
        x = self.norm_aprelu(f"{at}.activate", self.depthwise(f"{at}.depthwise.conv", x, up))
        x = self.batch_norm(f"{at}.project.1", self.pointwise(f"{at}.project.0", x))
        gate = self.linear(f"{at}.attend.linear", self.gru(f"{at}.attend.gru", (x**2).mean(2).T))
        return x * sigmoid(gate).T[:, :, None]

    def layer_norm(self, at, x):
        axes = tuple(range(1, x.ndim))
        x = (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-8)
        return x * self.w[f"{at}.weight"] + self.w[f"{at}.bias"]

    def inter_rnn(self, at, x):
        y = self.linear(f"{at}.linear", self.gru(f"{at}.gru", x.transpose(1, 2, 0)))
        return x + self.layer_norm(f"{at}.norm", y.transpose(0, 2, 1)).transpose(1, 0, 2)

    def fuse(self, coarse, fine):
        flat = np.hstack([np.hstack(list(path)) for path in (coarse, fine)])
        x = self.layer_norm("fusion.norm", self.linear("fusion.compress", flat))
        halves = np.split(np.where(x > 0, x, np.exp(x) - 1), 2, 1)
        x = np.hstack([self.gru(f"fusion.gru.groups.{i}", half) for i, half in enumerate(halves)])
        updates = np.split(self.linear("fusion.restore", x), [len(coarse) * 17], 1)
        return [
            path + np.stack(np.split(update, len(path), 1))
            for path, update in zip((coarse, fine), updates, strict=True)
        ]

    def __call__(self, spectrum):
        """Complex (frames, 257) in and out."""
        erb, size = erb_matrix(), np.sqrt(np.abs(spectrum) ** 2 + 1e-12)
        merged = np.hstack([size[:, :64], size[:, 64:] @ erb.T])
        low = (spectrum / size**0.7)[:, :65]

        c1 = self.block("coarse.encoder.0", sfe(np.log10(merged)[None]))
        c2 = self.block("coarse.encoder.1", c1)
        c3 = self.block("coarse.encoder.2", c2)
        f1 = self.block(
            "fine.encoder.0", sfe(np.stack([np.log10(size[:, :65]), low.real, low.imag]))
        )
        coarse, fine = self.fuse(
            self.inter_rnn("coarse.encoder_rnn", c3), self.inter_rnn("fine.encoder_rnn", f1)
        )
        coarse = self.inter_rnn("coarse.decoder_rnn", coarse)
        for number, skip in enumerate([c3, c2, c1]):
            coarse = self.block(f"coarse.decoder.{number}", coarse + skip, up=True)
        fine = self.block("fine.decoder.0", self.inter_rnn("fine.decoder_rnn", fine) + f1, up=True)

        mask = sigmoid(coarse[0])
        mask = np.hstack([mask[:, :64], mask[:, 64:] @ erb])
        mask[:, :65] *= sigmoid(fine[0])
        return spectrum * mask

"""Side branches of general tensor ops, which a random model adds to its values and its loss.

They keep a value's shape and have their own random numbers, so the rest of a seed's model does not
depend on them.
"""

from dataclasses import dataclass
from random import Random


@dataclass
class Branches:
    case: object
    ops: object
    random: Random
    names: int = 0

    def name(self):
        self.names += 1
        return f"branch{self.names}"

    def linear(self, x, size, has_bias=True):
        return self.ops.linear(x, size, self.name(), False, has_bias)

    def of_features(self, x, mask):
        """`x` is [batch, features], or with a mask [batch, positions, features]."""
        if self.random.random() < 0.4:
            return x
        if mask is not None and self.random.random() < 0.5:
            branch = self.along_positions(x, mask)
        else:
            branch = self.along_features(self.linear(x, self.random.choice([4, 7, 10])))
        return x + 0.5 * self.linear(self.ops.tanh(branch), x.shape[-1])

    def along_features(self, x):
        ops, width = self.ops, x.shape[-1]
        kinds = ["sin", "cumsum", "sort", "top", "pick", "strides", "rms_norm", "pairs"]
        match self.random.choice(kinds):
            case "sin":
                return ops.sin(x)
            case "cumsum":
                return ops.cumsum(x, -1)
            case "sort":
                return ops.sort(x, -1)
            case "top":
                values, places = ops.top(x, 2)
                other = self.linear(x, width)
                return ops.add_along(other, places, values * ops.take_along(other, places, -1))
            case "pick":
                return ops.pick(x, self.random.choices(range(width), k=5))
            case "strides":
                return x[..., : width - 1 : 2] * x[..., 1::2]
            case "rms_norm":
                return ops.rms_norm(x, self.name())
        matrices = ops.reshape(self.linear(x, 3 * width), [0] * (len(x.shape) - 1) + [3, width])
        return ops.einsum("...ij,...j->...i", ops.tanh(matrices), x)

    def along_positions(self, x, mask):
        """Padding comes last, so a running sum does not carry it to a position that counts."""
        ops, heads = self.ops, self.random.randint(1, 3)
        if self.random.random() < 0.3:
            return ops.cumsum(self.linear(x, 5), 1)
        q, k, v = (
            ops.reshape(self.linear(x, 2 * heads, part != "k"), [0, 0, heads, 2]) for part in "qkv"
        )
        if self.random.random() < 0.5:
            scores = ops.einsum("bqhd,bkhd->bhqk", q, k)
        else:
            scores = ops.permute(q, [0, 2, 1, 3]) @ ops.permute(k, [0, 2, 3, 1])
        weights = ops.softmax(ops.where(mask[:, None, None, :], scores, -1e9), -1)
        seen = ops.permute(weights @ ops.permute(v, [0, 2, 1, 3]), [0, 2, 1, 3])
        return ops.reshape(seen, [0, 0, 2 * heads])

    def of_images(self, x):
        if self.random.random() < 0.4:
            return x
        ops, stride, groups = self.ops, self.random.randint(1, 2), self.random.randint(1, 2)
        larger = ops.group_norm(ops.transposed_conv(x, 4, stride, self.name()), groups, self.name())
        back = ops.transposed_conv(ops.tanh(larger), x.shape[1], 1, self.name())
        return x + 0.5 * back[:, :, ::stride, ::stride]

    def in_batch_loss(self, x):
        """A loss that relates the samples of `x`, which is [batch, features]."""
        ops = self.ops
        queries, keys = ops.tanh(self.linear(x, 4)), ops.tanh(self.linear(x, 4))
        scores = ops.einsum("ad,bd->ab", queries, keys)
        match self.random.choice(["negatives", "negatives", "mixture", "neighbours", "running"]):
            case "negatives":
                return ops.mean(ops.cross_entropies(scores, ops.sample_numbers(x)))
            case "mixture":
                others = ops.softmax(scores, -1) @ keys
            case "neighbours":
                others = ops.roll(keys, 1, 0)
            case "running":
                others = ops.tanh(ops.cumsum(keys, 0))
        return ops.mean((self.linear(queries * others, 1) - ops.input("target")) ** 2)

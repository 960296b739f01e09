"""Bits-back coding with one particle, on float32 fields, as plain PyTorch around constriction."""

import numpy as np
import torch
from constriction import stream
from minimal import affine

BLOCK = 256
BIT, GROUP = stream.model.Bernoulli(perfect=False), stream.model.Categorical(perfect=False)


def push(coder, field, states, n_labels=1):
    if n_labels > 1:
        symbols, shares = states.reshape(-1, n_labels).argmax(1), field.reshape(-1, n_labels).softmax(1)
        coder.encode_reverse(symbols.int().numpy(), GROUP, shares.numpy())
    else:
        coder.encode_reverse(states.int().numpy().ravel(), BIT, field.sigmoid().numpy().ravel())


def pop(coder, field, n_labels=1):
    if n_labels > 1:
        symbols = torch.from_numpy(coder.decode(GROUP, field.reshape(-1, n_labels).softmax(1).numpy()))
        return torch.nn.functional.one_hot(symbols.long(), n_labels).reshape(field.shape).float()
    return torch.from_numpy(coder.decode(BIT, field.sigmoid().numpy().ravel())).reshape(field.shape).float()


def compress(stack, X):
    n_borrowed = BLOCK * sum(len(bias) for _, bias in stack.up) // 16
    coder = stream.stack.AnsCoder(np.random.default_rng(0).integers(1, 2**32, n_borrowed, np.uint32))
    for first in range(0, X.shape[0], BLOCK):
        states = [stack.visible.encode(X[first : first + BLOCK])[0]]
        for layer in stack.up:
            states.append(pop(coder, affine(states[-1], *layer)))
        for depth, layer in enumerate(stack.down):
            push(coder, affine(states[depth + 1], *layer), states[depth], 1 if depth else stack.visible.table.n_labels)
        push(coder, stack.prior.expand_as(states[-1]), states[-1])
    return coder.get_compressed()


def decompress(stack, words, n_rows):
    coder, blocks = stream.stack.AnsCoder(words), []
    for first in reversed(range(0, n_rows, BLOCK)):
        states = [pop(coder, stack.prior.expand(min(BLOCK, n_rows - first), -1))]
        for depth, layer in reversed(list(enumerate(stack.down))):
            states.insert(0, pop(coder, affine(states[0], *layer), 1 if depth else stack.visible.table.n_labels))
        for depth, layer in reversed(list(enumerate(stack.up))):
            push(coder, affine(states[depth], *layer), states[depth + 1])
        blocks.append(stack.visible.decode(states[0]))
    return np.concat(blocks[::-1])

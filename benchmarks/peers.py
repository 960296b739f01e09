"""The same jobs in other libraries, in float32, each written the fastest way that we know."""

import warnings
from importlib.util import find_spec
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import torch
from sklearn.neural_network import BernoulliRBM, MLPClassifier

if HAS_RBMS := find_spec("rbms") is not None:
    torch.jit.script = torch.jit._script.script  # rbms needs it, and PyTorch 2.16 no longer exports it
    from rbms.bernoulli_bernoulli.classes import BBRBM
    from rbms.partition_function.ais import compute_partition_function_ais

BATCH = 100
torch.set_grad_enabled(False)
torch.set_flush_denormal(True)


def sklearn_gibbs(model, start, n_sweeps):
    peer = BernoulliRBM(random_state=0)
    peer.components_ = np.asfortranarray(model.components_)
    peer.intercept_visible_, peer.intercept_hidden_ = model.biases_

    def run():
        visible = start
        for _ in range(n_sweeps):
            visible = peer.gibbs(visible.astype(np.float32))

    return run


def as_rbms(model):
    return BBRBM(*(torch.tensor(array, device=model.device) for array in (*model.weights_, *model.biases_)))


def rbms_gibbs(model, start, n_sweeps):
    peer = as_rbms(model)
    chains = peer.init_chains(len(start), start_v=torch.tensor(start, device=model.device))
    return lambda: peer.sample_state(chains, n_sweeps)["visible"].sum().item()


def rbms_ais(model, n_chains, n_temperatures):
    peer = as_rbms(model)
    return lambda: compute_partition_function_ais(n_chains, n_temperatures + 1, peer)


def sklearn_fit(rows, n_epochs, rate, n_hidden=500, batch_size=BATCH):
    peer = BernoulliRBM(n_hidden, batch_size=batch_size, learning_rate=rate, n_iter=n_epochs, random_state=0).fit(rows)
    return [peer.components_.T], [peer.intercept_visible_, peer.intercept_hidden_]


def rbms_fit(rows, n_epochs, rate, device="cpu"):
    """Centred PCD-1 through its own methods. Its train() would also write to disk at each update."""
    rows = torch.as_tensor(rows, device=device)
    peer = BBRBM.init_parameters(500, SimpleNamespace(data=rows), device, torch.float32)
    peer.init_grad()
    chains, optimizer = peer.init_chains(BATCH), torch.optim.SGD(peer.parameters(), rate, maximize=True)
    for _ in range(n_epochs):
        for indices in torch.randperm(len(rows), device=device).split(BATCH):
            chains = peer.sample_state(chains, 1)
            peer.compute_gradient(peer.init_chains(BATCH, start_v=rows[indices]), chains)
            optimizer.step()
    return [peer.weight_matrix.cpu().numpy()], [peer.vbias.cpu().numpy(), peer.hbias.cpu().numpy()]


def wake_sleep_gradients(ops, parameters, rows, n_particles, draw):
    """The delta rules by hand, for either library. A row's particles share its first field."""
    prior, *rest = parameters
    layers = list(zip(rest[::2], rest[1::2], strict=True))
    down, up = layers[: len(layers) // 2], layers[len(layers) // 2 :]

    states, q_fields = [rows[:, None, :]], []
    for weights, bias in up:
        q_fields.append(states[-1] @ weights + bias)
        states.append(draw(ops.sigmoid(q_fields[-1]), (len(rows), n_particles, len(bias))))
    p_fields = [above @ weights + bias for above, (weights, bias) in zip(states[1:], down, strict=True)] + [prior]

    def log_probability(fields, targets):
        return sum((s * f - ops.softplus(f)).sum(-1) for f, s in zip(fields, targets, strict=True))

    def delta_rule(inputs, errors):
        if inputs.shape[1] < errors.shape[1]:
            errors = errors.sum(1)
        inputs, errors = inputs.reshape(-1, inputs.shape[-1]), errors.reshape(-1, errors.shape[-1])
        return [inputs.T @ errors, errors.sum(0)]

    share = 1 / len(rows)
    if n_particles > 1:
        share *= ops.softmax(log_probability(p_fields, states) - log_probability(q_fields, states[1:]), 1)[..., None]
    errors = [share * (s - ops.sigmoid(f)) for s, f in zip(states, p_fields, strict=True)]
    gradients = [errors[-1].sum((0, 1))]
    for above, error in zip(states[1:], errors, strict=False):
        gradients += delta_rule(above, error)

    dream = [draw(ops.sigmoid(prior), (len(rows), 1, len(prior)))]
    for weights, bias in reversed(down):
        dream.insert(0, draw(ops.sigmoid(dream[0] @ weights + bias), (len(rows), 1, len(bias))))
    for depth, ((below, above), (weights, bias)) in enumerate(zip(pairwise(dream), up, strict=True)):
        gradient = delta_rule(below, (above - ops.sigmoid(below @ weights + bias)) / len(rows))
        if n_particles > 1:
            awake = delta_rule(states[depth], share * (states[depth + 1] - ops.sigmoid(q_fields[depth])))
            gradient = [a + b for a, b in zip(gradient, awake, strict=True)]
        gradients += gradient
    return gradients


def helmholtz_parameters(model):
    down = zip((weights.T for weights in model.weights_), model.biases_, strict=False)
    up = zip(model.recognition_weights_, model.recognition_biases_, strict=True)
    return [np.array(array, order="C") for layer in (model.biases_[-1:], *down, *up) for array in layer]


def torch_wake_sleep(model, rows, n_particles, rate):
    parameters = [torch.from_numpy(array) for array in helmholtz_parameters(model)]
    optimizer = torch.optim.Adam(parameters, rate, maximize=True, fused=True)
    ops = SimpleNamespace(sigmoid=torch.sigmoid, softplus=torch.nn.functional.softplus, softmax=torch.softmax)

    def draw(mean, shape):
        return torch.rand(shape).lt_(mean)

    def run():
        for batch in torch.from_numpy(rows).split(BATCH):
            gradients = wake_sleep_gradients(ops, parameters, batch, n_particles, draw)
            for parameter, gradient in zip(parameters, gradients, strict=True):
                parameter.grad = gradient
            optimizer.step()
        return parameters

    return run


def sklearn_mlp(rows, labels, sizes):
    with warnings.catch_warnings(action="ignore"):  # that one epoch does not converge
        return MLPClassifier(sizes, activation="logistic", batch_size=BATCH, max_iter=1).fit(rows, labels)


def torch_mlp(rows, labels, sizes, device="cpu"):
    shapes = pairwise([rows.shape[1], *sizes, 10])
    layers = [module for shape in shapes for module in (torch.nn.Linear(*shape), torch.nn.Sigmoid())]
    network, rows, labels = (
        torch.nn.Sequential(*layers[:-1]).to(device),
        *(torch.tensor(x, device=device) for x in (rows, labels)),
    )
    optimizer = torch.optim.Adam(network.parameters(), fused=True)

    @torch.enable_grad()
    def run():
        for batch in torch.randperm(len(rows), device=device).split(BATCH):
            optimizer.zero_grad()
            loss = torch.nn.functional.cross_entropy(network(rows[batch]), labels[batch])
            loss.backward()
            optimizer.step()
        return loss.item()

    return run

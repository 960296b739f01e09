"""The settings of each row of docs/results.md. All were chosen on validation data."""

from typing import Any, NamedTuple

from beliefnet import DBN, RBM, DBNClassifier, HelmholtzMachine, JointDBNClassifier

TWENTY = "nltcs", "plants", "jester", "baudio", "bnetflix", "accidents", "kosarek", "book"
UCI = "adult", "connect4", "dna", "mushrooms", "nips", "ocr_letters"
TABLES = [*(f"twenty_{name}" for name in TWENTY), *(f"uci_{name}" for name in UCI)]


class Record(NamedTuple):
    data: str
    model: Any
    then: tuple[dict[str, Any], ...] = ()  # changes of settings, each followed by a warm start
    scoring: dict[str, Any] = {}  # noqa: RUF012
    n_labels: int | None = None  # the other rows go without


DIGIT_STACK = DBN((500, 500, 2000), n_iter=50, fine_tune_iter=0, tempering=False, visible="bernoulli")

LONG_ANNEALING = {"n_temperatures": 64_000}
TUNED = {
    "twenty_plants": DBN(
        (300, 600),
        n_iter=100,
        fine_tune_iter=150,
        fine_tune_rate=2e-3,
        gibbs_steps=15,
        n_particles=10,
        weight_decay=3e-5,
        l1_penalty=3e-5,
        tempering=False,
    ),
    "twenty_book": HelmholtzMachine((32,), n_iter=60, l1_penalty=4e-4, lateral=True, pretrain=False),
    "uci_ocr_letters": HelmholtzMachine((256, 128, 32), n_iter=200, pretrain_iter=30, l1_penalty=2e-5, lateral=True),
}

RECORDS = {
    **{f"tuned_{data}": Record(data, model, scoring=LONG_ANNEALING) for data, model in TUNED.items()},
    "mnist_rbm": Record(
        "binarized_mnist",
        RBM(500, n_iter=250, gibbs_steps=20, learning_rate=3e-3, weight_decay=3e-4, tempering=False),
        then=(
            {"n_iter": 60, "gibbs_steps": 50, "learning_rate": 1e-3, "weight_decay": 2e-4},
            {"n_iter": 70, "gibbs_steps": 60, "learning_rate": 1.2e-3, "weight_decay": 1.5e-4, "l1_penalty": 3e-5},
        ),
    ),
    "mnist_dbn": Record(
        "binarized_mnist",
        DBN((500, 2000), n_iter=50, fine_tune_iter=0, gibbs_steps=5, weight_decay=2e-4, tempering=False),
        then=(
            {
                "fine_tune_iter": 80,
                "fine_tune_rate": 1.5e-3,
                "weight_decay": 5e-5,
                "l1_penalty": 2e-5,
                "gibbs_steps": 10,
            },
            {"fine_tune_iter": 60, "fine_tune_rate": 8e-4, "n_particles": 10, "gibbs_steps": 20},
            {
                "fine_tune_iter": 50,
                "fine_tune_rate": 1e-3,
                "n_particles": 5,
                "gibbs_steps": 15,
                "weight_decay": 8e-5,
                "l1_penalty": 5e-5,
            },
            {"fine_tune_iter": 40, "fine_tune_rate": 5e-4, "n_particles": 15, "gibbs_steps": 25},
        ),
        scoring={"n_particles": 2000},
    ),
    "mnist_wake_sleep": Record(
        "binarized_mnist",
        HelmholtzMachine(
            (200, 200, 200), n_particles=1, n_iter=500, pretrain_iter=20, learning_rate=3e-3, l1_penalty=5e-5
        ),
        scoring={"n_particles": 2000},
    ),
    "mnist_reweighted": Record(
        "binarized_mnist",
        HelmholtzMachine((200, 200, 200), n_iter=200, pretrain_iter=30, learning_rate=5e-3, l1_penalty=3e-5),
        scoring={"n_particles": 2000},
    ),
    "mnist_deep": Record(
        "binarized_mnist",
        HelmholtzMachine(
            (400, 300, 200, 100, 10), n_particles=5, n_iter=150, pretrain_iter=40, learning_rate=3e-3, l1_penalty=3e-5
        ),
        then=({"n_particles": 25, "n_iter": 50, "learning_rate": 1.5e-3},),
        scoring={"n_particles": 5000},
    ),
    "mnist_linked": Record(
        "binarized_mnist",
        HelmholtzMachine(
            (300, 200, 100),
            lateral=True,
            n_particles=5,
            n_iter=150,
            pretrain_iter=30,
            learning_rate=4e-3,
            l1_penalty=5e-5,
        ),
        then=(
            {"n_particles": 25, "n_iter": 50, "learning_rate": 2e-3},
            {"n_particles": 100, "n_iter": 12, "learning_rate": 8e-4},
        ),
        scoring={"n_particles": 5000},
    ),
    "digits_perceptron": Record(
        "mnist",
        DBNClassifier(pretrain=DIGIT_STACK, n_iter=100, learning_rate=2e-3, label_smoothing=0.1, early_stopping=False),
    ),
    "digits_1000_labels": Record(
        "mnist",
        DBNClassifier(pretrain=DIGIT_STACK, learning_rate=1e-3, dropout=0.3, input_dropout=0.3, label_smoothing=0.1),
        n_labels=1000,
    ),
    "digits_joint": Record(
        "mnist",
        JointDBNClassifier(
            (500, 500, 2000),
            n_iter=50,
            fine_tune_iter=50,
            fine_tune_rate=1e-3,
            n_particles=1,
            weight_decay=5e-5,
            tempering=False,
        ),
        then=({"label_emphasis": 500, "fine_tune_iter": 25},),
    ),
    **{
        f"default_{kind}_{data}": Record(data, model())
        for data in (*TABLES, "binarized_mnist")
        for kind, model in {"rbm": RBM, "dbn": DBN, "helmholtz": HelmholtzMachine}.items()
    },
    **{
        f"classic_helmholtz_{data}": Record(data, HelmholtzMachine(lateral=False))
        for data in (*TABLES, "binarized_mnist")
    },
}

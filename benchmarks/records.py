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

RECORDS = {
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
    ),
    **{
        f"default_{kind}_{data}": Record(data, model())
        for data in (*TABLES, "binarized_mnist")
        for kind, model in {"rbm": RBM, "dbn": DBN, "helmholtz": HelmholtzMachine}.items()
    },
}

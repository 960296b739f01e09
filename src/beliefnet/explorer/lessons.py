"""The words of each view: its equation, the symbols in that, and a question to answer before looking."""

from typing import NamedTuple


class Lesson(NamedTuple):
    title: str
    setting: str
    equation: str
    symbols: str
    question: str
    choices: tuple[str, ...]
    right: int
    reason: str


LESSONS = (
    Lesson(
        "Explaining away",
        "A stochastic neuron adds up its inputs, and turns on by chance. Three of them make a Bayesian network.",
        r"P(s = 1) = \sigma\Big(b + \sum_j w_j x_j\Big), \qquad \sigma(z) = \frac{1}{1 + e^{-z}}",
        r"$s$ is the neuron's state and $b$ its bias. $x_j$ is the state of parent $j$, and $w_j$ the weight of its "
        r"link. The sum is the *field*, which $\sigma$ turns into a probability.",
        "The grass is wet. Then you learn that the sprinkler was on. Does rain become",
        ("more likely", "less likely", "just as likely"),
        1,
        "The sprinkler explains the wet grass, so there is less need for rain. Causes that share an effect compete, "
        "which makes inference in a directed network hard.",
    ),
    Lesson(
        "Wake and sleep",
        "The rows are pictures of bars that all lie one way. Each step is one wake phase and one sleep phase.",
        r"\Delta w = \eta\, x\,(s - p), \qquad C = \mathbb{E}_q\big[-\log_2 p(h) - \log_2 p(v \mid h)\big] - H(q)",
        r"A weight $w$ moves at the rate $\eta$, by its input $x$ times a unit's state $s$ less its "
        r"predicted probability $p$. $C$ is the description length of a row $v$ with causes $h$ from the recognition "
        r"model $q$, whose entropy $H(q)$ is the bits given back.",
        "Sent as it is, a picture takes 16 bits. After training, its description length is about",
        ("16 bits", "12 bits", "5 bits"),
        2,
        "One bit says which way the bars lie, and about four say which are there. The network has found "
        "that code by itself, without any labels.",
    ),
    Lesson(
        "A DBN's shape",
        "A deep belief network is an RBM on top of directed layers.",
        r"p(v, h_1, \dots, h_L) = p_{\text{RBM}}(h_{L-1}, h_L)\; p(h_{L-2} \mid h_{L-1}) \cdots p(v \mid h_1)",
        r"$v$ is the visible layer and $h_1$ to $h_L$ are the hidden ones. Each factor has a link between every pair "
        r"of units in its two layers.",
        "You double the size of every layer. The number of links grows",
        ("twofold", "fourfold", "eightfold"),
        1,
        "Two adjacent layers of m and n units have m times n links, and no link skips a layer.",
    ),
    Lesson(
        "Samples settle",
        "This DBN is small enough to sum over all its states, so we can hold its samples against the truth.",
        r"p(v) = \sum_{h} p(v, h), \qquad \text{error} \approx \sqrt{p(v)\,(1 - p(v)) / N}",
        r"$v$ is a visible state, $h$ runs over every state of the hidden layers, and $N$ is the number of samples.",
        "With 100 times as many samples, the error shrinks about",
        ("10-fold", "100-fold", "not at all"),
        0,
        "The error falls with the square root of the number of samples. Each further digit costs a hundred times more.",
    ),
    Lesson(
        "The second RBM",
        "In a greedy stack, the second RBM never sees the rows. Its data are the hidden states that they cause.",
        r"Q(h) = \frac{1}{N} \sum_{n} p(h \mid v_n)",
        r"$v_n$ is one of the $N$ rows, and $p(h \mid v_n)$ the first RBM's posterior over its hidden states $h$. "
        r"$Q$ is what the second RBM models. Any gain over the first RBM's own prior raises a bound on the likelihood.",
        "The first RBM's weights are all zero. What is there for the second to learn?",
        ("nothing but coin flips", "the rows themselves", "the opposite of the rows"),
        0,
        "Without weights the hidden states ignore the rows. As the weights grow, the rows' structure moves up into "
        "the hidden states, where a second RBM can model it better than the first one's prior does.",
    ),
    Lesson(
        "The upward pass",
        "Used as an MLP, the network passes probabilities upward once, through the same weights.",
        r"q(h_j = 1 \mid v) = \sigma(c_j + w_j v), \qquad p(h \mid v) = \frac{p(h)\, p(v \mid h)}{p(v)}",
        r"$v$ is the effect and $h_j$ a cause, with bias $c_j$ and weight $w_j$. The pass $q$ judges each cause on its "
        r"own. The posterior $p(h \mid v)$ judges them together.",
        "With large weights, either of two rare causes is enough for an effect,"
        " and the effect is seen. The upward pass believes in",
        ("one cause or the other", "neither", "both causes"),
        2,
        "Each cause sees strong evidence, and cannot see that the other explains it away. The exact posterior picks "
        "one or the other. Training the recognition weights, or fine-tuning, makes up for some of this.",
    ),
)

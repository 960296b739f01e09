"""Write api.md from the docstrings: python docs/api.py."""

import inspect
import re
from operator import attrgetter
from pathlib import Path

import beliefnet
from beliefnet import checks, plots, report, sequences

CLASSES = """RBM DBN HelmholtzMachine DBNClassifier DBNRegressor GenerativeClassifier JointDBNClassifier BayesNet
    OutlierDetector Evaluation DescriptionLength ModelFileError UnseenLabelWarning"""
BUILDING_BLOCKS = {
    "training": """fit Recipe Stage Data Loader Loader.from_table Loader.with_table Loader.layout Loader.batches
        Callbacks Record Record.network Result Chains Chains.start Chains.advance Optimizer Optimizer.follow
        Optimizer.step""",
    "models": """Architecture Network Network.recognize Network.descend Network.log_joint_terms Prior BoltzmannPrior
        IndependentPrior Units ScalarUnits""",
    "backends": "Factors seeded_noise",
}
INTRODUCTION = """# API reference

`python docs/api.py` writes this page from the docstrings. The estimators also have scikit-learn's `get_params` and
`set_params`; the generative ones have its `fit_transform`, `get_feature_names_out` and `set_output`."""


def signature(name, function):
    given = [each for each in inspect.signature(function).parameters.values() if each.name not in ("self", "cls")]
    text = str(inspect.Signature([each.replace(annotation=each.empty) for each in given]))
    return f"`{name}{re.sub(r'<.*?>(?=[,)])', '...', text)}`"  # a default that is an object would show its address


def one_line(text):
    return " ".join(text.split())


def as_markdown(docstring):
    """A NumPy-style section becomes a table."""
    paragraphs = []
    for paragraph in inspect.cleandoc(docstring).split("\n\n"):
        if section := re.fullmatch(r"(\w+)s\n-+\n(.*)", paragraph, re.DOTALL):
            entries = re.findall(r"^(\S[^:\n]*?)(?: : (.*))?$((?:\n .*)*)", section[2], re.MULTILINE)
            rows = [f"| `{name}` | {kind} | {one_line(text)} |" for name, kind, text in entries]
            paragraph = "\n".join([f"| {section[1]} | Type | Meaning |", "|---|---|---|", *rows])
        paragraphs.append(paragraph)
    return "\n\n".join(paragraphs)


def entry(name, member):
    title = f"`{name}`" if not callable(member) else signature(name, member)
    return f"- **{title}**  \n  {one_line(inspect.getdoc(member))}"


def class_section(kind, homes):
    """`homes` has the class under which each member was first described."""
    described, shared = [], {}
    for name in (name for name in dir(kind) if not name.startswith(("_", "set_"))):
        member = getattr(kind, name)
        source = member.fget if isinstance(member, property) else getattr(member, "__func__", member)
        if not (inspect.isfunction(source) and source.__module__.startswith("beliefnet")):
            continue
        if (home := homes.setdefault(source, kind.__name__)) != kind.__name__:
            shared.setdefault(home, []).append(f"`{name}`")
        elif source.__doc__ or not isinstance(member, property):  # else it is among the attributes
            described.append(entry(name, member))
    start = [signature(kind.__name__, kind)] if hasattr(kind, "fit") else []
    inherited = [f"As in `{home}`: {', '.join(names)}." for home, names in shared.items()]
    return [f"## {kind.__name__}", *start, as_markdown(kind.__doc__), "\n".join(described), *inherited]


def page():
    homes = {}
    classes = [part for name in CLASSES.split() for part in class_section(getattr(beliefnet, name), homes)]
    classes += class_section(checks.Finding, homes)
    functions = {"load": beliefnet.load, "read_table": beliefnet.read_table, "report.as_html": report.as_html}
    functions |= {f"checks.{name}": getattr(checks, name) for name in checks.__all__ if name.islower()}
    functions |= {f"plots.{name}": getattr(plots, name) for name in plots.__all__}
    functions |= {f"sequences.{name}": getattr(sequences, name) for name in sequences.__all__}
    parts = INTRODUCTION, *classes, "## Functions", "\n".join(entry(*pair) for pair in functions.items())
    for package, names in BUILDING_BLOCKS.items():
        entries = (entry(name, attrgetter(f"{package}.{name}")(beliefnet)) for name in names.split())
        parts += f"## beliefnet.{package}", "See [Extending](extending.md) for examples.", "\n".join(entries)
    return "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    Path(__file__).with_suffix(".md").write_text(page(), encoding="utf-8")

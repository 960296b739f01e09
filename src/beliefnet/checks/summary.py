"""What the findings come to."""

from beliefnet.checks.findings import Finding
from beliefnet.checks.study import Study
from beliefnet.wording import plural


def headline(findings: dict[str, Finding]) -> str:
    """The first finding is the one that says whether the model does its job."""
    verdicts = [finding.verdict for finding in findings.values()]
    if "fault" in verdicts:
        return f"Take care: {plural(verdicts.count('fault'), 'check finds', 'checks find')} a fault."
    if verdicts[0] != "fine":
        return "The checks cannot say whether the model can be used. That needs enough new rows."
    if "not checked" in verdicts:
        return f"No fault was found, but {plural(verdicts.count('not checked'), 'check')} could not be made."
    return "It passes every check on these rows."


def premise(study: Study) -> str | None:
    """What the verdicts take on trust. A model cannot know a part of its training table without giving rows away."""
    if study.given is None or study.doubt or (study.learned and not study.training_doubt):
        return None
    return (
        "The verdicts hold only if the model never saw these rows: a part of its training table would flatter it. "
        "To have that checked, give the whole of that table too (X_train, or --training)."
    )


def checks_by_verdict(findings: dict[str, Finding]) -> dict[str, list[str]]:
    """Their names in words, with the worst verdict first."""
    names = {
        verdict: [name.replace("_", " ") for name, finding in findings.items() if finding.verdict == verdict]
        for verdict in ("fault", "not checked", "fine")
    }
    return {verdict: found for verdict, found in names.items() if found}

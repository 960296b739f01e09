"""The notebook that `beliefnet explore` serves: it joins the controls, the views and the lessons."""

from typing import Any

import marimo

app = marimo.App(width="medium", app_title="beliefnet explorer")


@app.cell
def _() -> Any:
    import marimo as mo

    from beliefnet.explorer import views
    from beliefnet.explorer.lessons import LESSONS

    return LESSONS, mo, views


@app.cell
def _(LESSONS: Any, mo: Any) -> Any:
    tabs = mo.ui.tabs({f"{number + 1}. {lesson.title}": "" for number, lesson in enumerate(LESSONS)})
    mo.vstack([mo.md("# How belief networks work"), tabs])
    return (tabs,)


@app.cell
def _(LESSONS: Any, mo: Any, tabs: Any, views: Any) -> Any:
    def _slider(label: str, value: float, *span: float, **options: object) -> object:
        return mo.ui.slider(*span, value=value, label=label, show_value=True, debounce=True, **options)

    _number = int(tabs.value[0]) - 1
    _layers = ("visible units", 6, 2), ("hidden layer 1", 4, 1), ("hidden layer 2", 4, 1), ("hidden layer 3", 3, 0)
    draw, _controls = [
        (
            views.explaining_away,
            [
                _slider("weight w of each cause", 5, 0, 10, 0.5),
                _slider("bias b", -3, -6, 2, 0.5),
                mo.ui.switch(label="see the sprinkler on"),
            ],
        ),
        (views.wake_and_sleep, [_slider("steps", 0, steps=[0, 1, 2, 3, 5, 10, 30, 100, 300, 1000, 3000])]),
        (views.shape, [_slider(label, size, least, 8) for label, size, least in _layers]),
        (views.settling, [_slider("samples", 10, steps=[10, 30, 100, 300, 1000, 10_000, 100_000])]),
        (views.second_rbm, [_slider("size of the first RBM's weights", 2, 0, 6, 0.5)]),
        (views.upward_pass, [_slider("weight w of each cause", 2, 0, 12, 1)]),
    ][_number]
    lesson, controls = LESSONS[_number], mo.ui.array(_controls)
    guess = mo.ui.radio(lesson.choices, inline=True)
    return controls, draw, guess, lesson


@app.cell
def _(guess: Any, lesson: Any, mo: Any) -> Any:
    _question = [mo.md(f"**Predict.** {lesson.question}"), guess]
    if guess.value is not None:
        _verdict = "Yes" if guess.value == lesson.choices[lesson.right] else "No"
        _question.append(mo.md(f"**{_verdict}: {lesson.choices[lesson.right]}.** {lesson.reason}"))
    _words = [mo.md(text) for text in (lesson.setting, f"$${lesson.equation}$$", lesson.symbols)]
    mo.vstack([*_words, mo.callout(mo.vstack(_question), "info")])


@app.cell
def _(controls: Any, mo: Any) -> Any:
    mo.hstack(list(controls), justify="start", gap=2, wrap=True)


@app.cell
def _(controls: Any, draw: Any, mo: Any) -> Any:
    _view = draw(*controls.value)
    mo.vstack([mo.md(f"**Result.** {_view.text}"), mo.as_html(_view.figure)])
